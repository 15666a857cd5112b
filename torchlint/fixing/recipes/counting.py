"""A tensor built from a `range` becomes `torch.arange`, with the move that follows it."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import called, replace, written
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.tensors import is_one_import
from torchlint.fixing.recipes.destinations import destination, dtype_code
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.effects.transfers import data_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import shape_key

_WIDE = ("int32", "int64", "float32", "float64")
"""In other dtypes `arange` rounds or wraps in its own way."""


def to_arange(facts: Facts, call: Call, move: Call | None = None) -> Rewrite | None:
    """For `tensor(range(n), device=d)`, and for `tensor(range(n))` or a legacy type with its `move`."""
    counted, torch = _range_in(facts, data_of(call)), spell(facts, call.node, "torch")
    if counted is None or torch is None or call.receiver is not None or len(call.args) > 1 or call.unpacks_keywords:
        return None
    if not call.keywords.keys() <= {"dtype", "device"} or ("device" in call.keywords) == (move is not None):
        return None
    options = {name: str(written(facts, given)) for name, given in call.keywords.items()}
    is_legacy, dtype = call.op in dtypes.LEGACY_TYPES, facts.value(call.node).dtype
    if (is_legacy or "dtype" in options) and dtype not in _WIDE:
        return None
    if is_legacy and dtype is not None:
        if not is_one_import(facts, call.node.func):
            return None
        options |= {} if dtype == "int64" else {"dtype": dtype_code(dtype, torch.name)}
    target = destination(facts, move) if move is not None else None
    if move is not None and (target is None or target.dtype is not None):
        return None
    options |= {"device": target.device} if target else {}
    bounds = (written(facts, bound) for bound in counted.args)
    made = called(f"{torch.name}.arange", *bounds, *(f"{name}={code}" for name, code in options.items()))
    assumed = [*(target.assumed if target else ())]
    if not _is_filled(facts, counted):
        assumed.append("the range is not empty")
    edits = [*torch.imports, replace(facts, (move or call).node, made)]
    return rewrite("Use `arange`", edits, assumed, "factory", survives=Capture.SCRIPT, drops_upload=True)


def _range_in(facts: Facts, data: cst.BaseExpression | None) -> Call | None:
    """The call in `range(n)`, `list(range(n))` or `[i for i in range(n)]`."""
    if type(data) is cst.ListComp:
        clause = data.for_in
        is_plain = not clause.ifs and clause.inner_for_in is None and shape_key(data.elt) == shape_key(clause.target)
        return _range_in(facts, clause.iter) if is_plain else None
    call = facts.call(data)
    if call is None or call.unpacks_args or not call.args:
        return None
    if call.qualified in ("builtins.list", "builtins.tuple"):
        return _range_in(facts, call.args[0])
    return call if call.qualified == "builtins.range" else None


def _is_filled(facts: Facts, counted: Call) -> bool:
    """An empty one gives floats, and one that runs backwards makes `arange` raise."""
    bounds = [constant(facts, bound) if type(bound) is cst.Integer else None for bound in counted.args]
    whole = [bound for bound in bounds if type(bound) is int]
    return len(whole) == len(bounds) <= 3 and 0 not in whole[2:] and bool(range(*whole))
