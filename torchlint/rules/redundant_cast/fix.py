"""TL402: drops a cast that changes nothing, shortens a chain, and does a repeated cast once."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, drop_step, drop_trailer
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.edits import is_edited_afterwards, is_result_edited
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.memory import kept
from torchlint.fixing.proofs.surroundings import is_seen_anywhere
from torchlint.fixing.proofs.tensors import exact_dtype, visible_dtypes
from torchlint.fixing.recipes.destinations import cast_dtype
from torchlint.fixing.recipes.hoisting import hoist, reuse
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.rules.redundant_cast.casts import Reason, pure_cast, redundancy
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path, shape_key
from torchlint.values import Kind


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    found = redundancy(facts, call) if call else None
    if call is None or found is None or call.receiver is None:
        return None
    if found.reason is Reason.NO_OP:
        return _drop(facts, call, call.receiver)
    if found.reason is Reason.INVARIANT:
        return hoist(facts, call)
    if found.other is None:
        return None
    if found.reason is Reason.REPEATED:
        return reuse(facts, found.other, call)
    return _shorten(facts, found.other, call) if found.reason is Reason.CHAIN else _fold(facts, call, found.other)


def _drop(facts: Facts, cast: Call, receiver: cst.BaseExpression) -> Rewrite | None:
    if not all(is_pure(facts, argument.value) for argument in cast.node.args):
        return None
    assumed = []
    if not _is_proved_idle(facts, cast, receiver):
        is_default = facts.value(receiver).dtype == dtypes.DEFAULT and _is_settled(facts, receiver)
        if not is_default or is_seen_anywhere(facts, Switch.SETS_DEFAULT_DTYPE):
            return None
        assumed.append("the default dtype is float32")
    if type(facts.tree.parent(cast.node)) is cst.Expr:
        return None  # Its author expects it to work in place, which is a bug to be seen, not hidden.
    # Of nested casts, each might remove a pair of parentheses on the strength of the other's. A name needs none.
    group = "idle casts" if type(receiver) is cst.Name else ""
    return rewrite("Remove the cast", drop_step(facts, cast.node, receiver), assumed, group, survives=Capture.ANY)


def _is_proved_idle(facts: Facts, cast: Call, receiver: cst.BaseExpression) -> bool:
    asked, before, own = pure_cast(facts, cast.node), facts.call(receiver), path(receiver)
    argument = cast.node.args[0].value if cast.node.args else None
    if argument is not None and own is not None and path(argument) in (own, f"{own}.dtype"):
        return True
    earlier = [shape_key(given.value) for given in before.node.args] if before and before.op == cast.op else None
    if argument is not None and earlier == [shape_key(argument)]:
        return True
    dtype = exact_dtype(facts, cast.node)
    if asked is None or asked.like is not None or dtype is None or dtype != exact_dtype(facts, receiver):
        return False
    return (before is not None and before.op == cast.op and argument is None) or _is_settled(facts, cast.node)


def _is_settled(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether its dtype hangs on no variable that holds one. The cast may be for that setting's other values."""
    parts = (part for part in ancestry(facts, node) if type(part) in (cst.Name, cst.Attribute))
    named = (part for part in parts if facts.value(part).kind is Kind.DTYPE)
    return all(facts.value(getattr(part, "value", None)).kind is Kind.IMPORT for part in named)


def _shorten(facts: Facts, first: Call, last: Call) -> Rewrite | None:
    tensor = first.receiver
    if tensor is None or not all(is_pure(facts, argument.value) for argument in first.node.args):
        return None
    source, middle, target = (exact_dtype(facts, node) for node in (tensor, first.node, last.node))
    if middle is None or target is None or _visibly_changes_values(visible_dtypes(facts, tensor), middle, target):
        return None
    edits = drop_trailer(facts, first.node, tensor)
    if not _is_settled(facts, last.node):
        return None
    if source not in (None, target) and _is_exact(source, middle, target, needs_no_grad(facts, tensor)):
        return rewrite("Cast straight to the last dtype", edits, survives=Capture.ANY)
    assumed = [f"{middle} holds every value"]
    if source in (None, target):
        # One cast alone gives back the tensor itself, where the two made a copy.
        if is_result_edited(facts, last.node) or is_edited_afterwards(facts, tensor, last.node):
            return None
        if source == target and last.node in kept(facts, owner(facts, last.node)):
            return None
        assumed.append("the result need not be a copy")
    return rewrite("Cast straight to the last dtype", edits, assumed, survives=Capture.ANY)


def _visibly_changes_values(sources: set[str | None], middle: str, target: str) -> bool:
    """Whether the detour does more than round: it decides on which integer a value lands."""
    if middle in dtypes.FLOATS and target not in dtypes.FLOATS:
        return "float64" in sources and middle != "float64"
    # An integer wraps into a narrow type, where a float that is out of its range gives anything.
    is_integer = bool(sources) and not any(map(dtypes.is_floating, sources))
    return middle in dtypes.INTEGERS and target in dtypes.SHORT_INTEGERS and not is_integer


def _is_exact(source: str | None, middle: str, target: str, has_no_grad: bool) -> bool:
    if not dtypes.is_lossless(source, middle):
        return False
    if source in dtypes.FLOATS:  # The gradient takes the chain backwards, and float64 would be rounded twice.
        return target in dtypes.FLOATS and (has_no_grad or target != "float64")
    return middle not in dtypes.FLOATS or target not in dtypes.INTEGERS or dtypes.is_lossless(source, target)


def _fold(facts: Facts, cast: Call, consumer: Call) -> Rewrite | None:
    torch = spell(facts, cast.node, "torch")
    dtype = cast_dtype(facts, cast, torch.name) if torch else None
    if torch is None or dtype is None or cast.receiver is None or consumer.unpacks_args or consumer.unpacks_keywords:
        return None
    if "out" in consumer.keywords or len(consumer.operands) > (3 if consumer.op == "sum" else 2):
        return None
    edits: list[Replacement] = [*torch.imports, *drop_trailer(facts, cast.node, cast.receiver)]
    edits += add_arguments(facts, consumer.node, [f"dtype={dtype}"])
    return rewrite(
        f"Pass `dtype=` to `{consumer.op}`",
        edits,
        ["the result may round differently"],
        survives=Capture.COMPILE | Capture.SCRIPT,
    )
