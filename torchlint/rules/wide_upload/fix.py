"""TL306: the move goes in front of the cast."""

from __future__ import annotations

from itertools import takewhile

import libcst as cst

from torchlint.fixing.editing.calls import drop_trailer
from torchlint.fixing.editing.text import called, replace, written
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.tensors import is_dtype
from torchlint.fixing.recipes.destinations import destination
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.effects.transfers import data_of, uploaded
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name
from torchlint.values import Kind

_ASSUMED = ("the data are bytes", "the GPU may round differently")
_ARITHMETIC = ("div", "div_", "mul", "mul_", "sub", "sub_", "add", "add_")


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or uploaded(facts, call) is None:
        return None
    if not all(is_pure(facts, given.value) for given in call.node.args[call.receiver is None :]):
        return None
    edits = (
        _cast_afterwards(facts, call) if "dtype" in call.keywords or len(call.args) > 1 else _move_first(facts, call)
    )
    return rewrite("Upload the bytes first", edits, _ASSUMED, survives=Capture.ANY) if edits else None


def _cast_afterwards(facts: Facts, call: Call) -> list[Replacement]:
    """The edits that cast after the upload, in `x.to(device, dtype)` and `torch.tensor(x, dtype=, device=)`."""
    dtype = call.keywords.get("dtype") or (call.args[1] if call.op == "to" else None)
    if dtype is None or call.op not in ("to", *ops.FROM_DATA) or not is_dtype(facts, dtype):
        return []
    if "requires_grad" in call.keywords or (
        call.receiver is None and facts.value(data_of(call)).kind is not Kind.ARRAY
    ):
        return []
    if call.receiver is not None and facts.value(call.receiver).dtype not in (None, "uint8"):
        return []
    others = (facts.source.code(given).rstrip(", \n") for given in call.node.args if given.value is not dtype)
    cast = ".float()" if facts.value(call.node).dtype == "float32" else f".to({written(facts, dtype)})"
    return [replace(facts, call.node, called(facts.source.code(call.node.func), *others).then(cast))]


def _move_first(facts: Facts, move: Call) -> list[Replacement]:
    """The edits that move the narrow tensor first, in `(x.float() / 255).permute(...).to(device)`."""
    target, node, narrow = destination(facts, move), move.receiver, None
    while node is not None and (before := _step_before(facts, node)) is not None:
        node = before
        narrow = node if is_likely_tensor(facts, node) else narrow
        if facts.value(node).dtype == "uint8":
            break
    if target is None or target.dtype is not None or move.receiver is None or narrow is None:
        return []
    if dtypes.is_floating(facts.value(narrow).dtype) or not _is_widened(facts, narrow, move):
        return []
    positions = facts.source.positions
    trailer = facts.source.text[positions.span(move.node.func).end - len(move.name) : positions.span(move.node).end]
    moved = replace(facts, narrow, written(facts, narrow).then(f".{trailer}"))
    return [moved, *drop_trailer(facts, move.node, move.receiver)]


def _is_widened(facts: Facts, narrow: cst.BaseExpression, move: Call) -> bool:
    """Whether the step that makes floats is among those that now follow the move."""
    steps = takewhile(lambda outer: outer is not move.node, facts.tree.ancestors(narrow))
    is_cast = (
        type(getattr(step, "operator", None)) is cst.Divide or last_name(step) in ("float", "div") for step in steps
    )
    return any(is_cast) and not any(last_name(step) in ("float", "astype") for step in chain(facts, narrow))


def _step_before(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """The tensor of which the node is a cast, a view or a multiple."""
    call = facts.call(node)
    if type(node) is cst.BinaryOperation:
        return node.left if facts.value(node.right).kind is Kind.NUMBER else None
    if call is None or not all(facts.value(given.value).kind is Kind.NUMBER for given in call.node.args):
        return None
    is_view = call.op in ops.VIEWS - ops.OVERLAPS or call.op == "contiguous"
    return call.receiver if is_view or call.op in ("float", *_ARITHMETIC) else None
