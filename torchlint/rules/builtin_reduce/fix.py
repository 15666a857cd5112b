"""TL202: the tensor's own method, in place of a builtin that walks it."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.text import Text, binary, called, quoted, replace, written
from torchlint.fixing.proofs.callers import assumed_to_raise_nothing
from torchlint.fixing.proofs.edits import is_edited_afterwards
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.sizes import rank
from torchlint.fixing.proofs.tensors import exact_dtype, exact_rank, may_be_empty, visible_dtypes
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.queries import query
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.syncs import is_truth_tested
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name, path

_NARROW_INTEGERS = {"uint8", "int8", "int16", "int32"}

_Reduced = tuple[Text, list[str]] | None
"""The new code and what it assumes."""


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or call.unpacks_keywords or not is_likely_tensor(facts, tensor := call.args[0]):
        return None
    reduce = {"sum": _sum, "any": _truth, "all": _truth}.get(call.name, _ordered)
    reduced = reduce(facts, call, tensor) if is_builtin(facts, node, call.name, "bool", "list") else None
    if reduced is None:
        return None
    text, assumed = reduced
    if call.name != "sum" and rank(facts, tensor) != 1:
        fits = assumed_to_raise_nothing(facts, node, "it has rows, of one element each")
        if fits is None:
            return None
        assumed += fits
    if not is_tensor(facts, tensor):
        assumed.append(f"{quoted(facts, tensor, 'the argument')} is a tensor")
    return rewrite(
        "Use the tensor's method", [replace(facts, call.node, text)], assumed, survives=Capture.COMPILE, on=[tensor]
    )


def _sum(facts: Facts, call: Call, tensor: cst.BaseExpression) -> _Reduced:
    if may_be_empty(facts, tensor):
        return None  # The builtin gives the int 0.
    own, dtype = written(facts, tensor), ""
    if visible_dtypes(facts, tensor) & _NARROW_INTEGERS:  # The method would widen them.
        exact, torch = exact_dtype(facts, tensor), spell(facts, tensor, "torch")
        if path(tensor) is not None and len(visible_dtypes(facts, tensor)) == 1:
            dtype = f", dtype={own}.dtype"
        elif exact is not None and torch is not None and not torch.imports:
            dtype = f", dtype={torch.name}.{exact}"
        else:
            return None
    total = own.then(".sum()" if exact_rank(facts, tensor) == 1 and not dtype else f".sum(0{dtype})")
    start = call.argument(1, "start")
    if start is not None:
        if not is_pure(facts, start) or not is_pure(facts, tensor):
            return None
        total = binary(written(facts, start), "+", total)
    return total, ["the tensor is not empty", "the sum may round differently"]


def _truth(facts: Facts, call: Call, tensor: cst.BaseExpression) -> _Reduced:
    result = written(facts, tensor).then(f".{call.name}()")
    parent = facts.tree.parent(call.node)
    is_tested = is_truth_tested(facts, call.node) and type(parent) is not cst.BooleanOperation
    return result if is_tested else called("bool", result), []


def _ordered(facts: Facts, call: Call, tensor: cst.BaseExpression) -> _Reduced:
    """`max`, `min` and `sorted` give views of the tensor, and pass over a NaN."""
    if not call.keywords.keys() <= {"reverse"} or is_edited_afterwards(facts, call.node):
        return None
    if any(_mentions_nan(facts, owner(facts, node)) for node in (tensor, *sources(facts, tensor))):
        return None
    own, assumed = written(facts, tensor), ["no element is NaN", "any of tied elements may get the gradient"]
    if call.name != "sorted":
        # The rows of an (n, 1) tensor keep their dimension.
        return own.then(f".{call.name}()" if rank(facts, tensor) == 1 else f".a{call.name}(0)"), assumed
    reverse = call.keywords.get("reverse")
    if reverse is not None and facts.value(reverse).dtype != "bool":
        return None
    order = "" if reverse is None else f", descending={written(facts, reverse)}"
    return called("list", own.then(f".sort(dim=0{order}).values")), assumed


@query()
def _mentions_nan(facts: Facts, scope: Scope) -> bool:
    return any(
        last_name(node) in ("nan", "isnan") or (type(node) is cst.SimpleString and node.raw_value.lower() == "nan")
        for node in facts.tree.under(scope.node)
    )
