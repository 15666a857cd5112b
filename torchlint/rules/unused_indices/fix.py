"""TL401: `max(x, dim)[0]` to `amax`, and `[1]` to `argmax`."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import drop_trailer, rename
from torchlint.fixing.editing.text import quoted
from torchlint.fixing.proofs.ancestry import alternatives, ancestry
from torchlint.fixing.proofs.autograd import enables_grad, needs_no_grad
from torchlint.fixing.proofs.callers import class_members
from torchlint.fixing.proofs.edits import is_edited_afterwards, is_result_edited
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor, last_layers, may_be_something_else
from torchlint.fixing.proofs.numbers import is_int
from torchlint.fixing.proofs.tensors import exact_dtype, may_be_mask
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.effects.pairs import Half, used_half
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind

_KEYWORDS = frozenset({"input", "dim", "axis", "keepdim", "keepdims"})
_GIVE_FLOATS = ("Linear", "Conv", "Softmax", "LogSoftmax")


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    half = used_half(facts, call) if call else None
    if call is None or half is None or call.subject is None:
        return None
    of_call = _assumed_of_call(facts, call, call.subject)
    of_half = (_assumed_of_values if half.is_values else _assumed_of_indices)(facts, call, call.subject, half)
    better = f"a{call.op}" if half.is_values else f"arg{call.op}"
    renamed, picked = rename(facts, call.node, better), _without_pair(facts, call, half)
    if of_call is None or of_half is None or renamed is None or picked is None:
        return None
    return rewrite(
        f"Use `{better}`", [*renamed, *picked], [*of_call, *of_half], survives=Capture.ANY, on=[call.subject]
    )


def _assumed_of_call(facts: Facts, call: Call, subject: cst.BaseExpression) -> list[str] | None:
    """On an ndarray `a.max(1)[0]` is one element, and `torch.max(a, b)[0]` is a row of an elementwise maximum."""
    dim = call.argument(1, "dim", "axis")
    if dim is None or call.unpacks_args or call.unpacks_keywords or not call.keywords.keys() <= _KEYWORDS:
        return None
    kinds = {facts.value(source).kind for source in sources(facts, dim)}
    if not kinds <= {Kind.NUMBER, Kind.UNKNOWN}:
        return None
    assumed = []
    if len(call.node.args) + (call.receiver is not None) == 2 and not call.keywords and not is_int(facts, dim):
        if kinds != {Kind.NUMBER} and facts.value(dim).kind is not Kind.NUMBER:
            return None
        assumed.append(f"{quoted(facts, dim, 'the argument')} is a dimension")
    if call.receiver is None or is_tensor(facts, subject):
        return assumed
    # NumPy and pandas spell these `axis` and `keepdims`. xarray has `dim` too, and gives it a name.
    is_spelled_for_torch = "keepdim" in call.keywords or ("dim" in call.keywords and kinds == {Kind.NUMBER})
    if may_be_something_else(facts, subject) or not (is_spelled_for_torch or is_likely_tensor(facts, subject)):
        return None
    if not is_spelled_for_torch or call.op in class_members(facts):
        assumed.append(f"{quoted(facts, subject, 'the receiver')} is a tensor")
    return assumed


def _assumed_of_values(facts: Facts, call: Call, subject: cst.BaseExpression, half: Half) -> list[str] | None:
    reader = consuming_call(facts, half.node)
    if needs_no_grad(facts, subject) or (reader is not None and reader.op in ("detach", "item", "tolist")):
        return []
    if enables_grad(facts, call.site.scope):
        return None
    # For its backward, `amax` saves its input and its result, and `max` only the indices.
    if _is_activation(facts, subject) and heat(facts, call.node).is_hot:
        return None  # Each step would cost more.
    if is_result_edited(facts, call.node) or is_edited_afterwards(facts, subject, call.node):
        return None
    return ["tied elements may share the gradient", "other code edits neither the input nor the result in place"]


def _is_activation(facts: Facts, node: cst.BaseExpression) -> bool:
    return any(call.runs_model for part in ancestry(facts, node) if (call := facts.call(part)) is not None)


def _assumed_of_indices(facts: Facts, call: Call, subject: cst.BaseExpression, half: Half) -> list[str] | None:
    if any(may_be_mask(facts, source) for source in alternatives(facts, subject)):
        return None
    if all(_is_never_bool(facts, source) for source in sources(facts, subject)):
        return []
    return [f"{quoted(facts, subject, 'the tensor')} is not of dtype bool"]


def _is_never_bool(facts: Facts, node: cst.BaseExpression) -> bool:
    value, call = facts.value(node), facts.call(node)
    if call is not None and call.op in (
        *ops.PRODUCTS - {"outer", "kron", "einsum"},
        "softmax",
        "log_softmax",
        "linear",
    ):
        return True
    if type(node) is cst.BinaryOperation and type(node.operator) in (cst.MatrixMultiply, cst.Divide, cst.Subtract):
        return True
    if call is not None and call.runs_model:
        names = last_layers(facts, call.node.func)
        return bool(names) and all(name.startswith(_GIVE_FLOATS) for name in names or ())
    if call is not None and ops.RESULTS.get(call.op) is ops.Returns.FLOAT:
        return True
    return is_tensor(facts, node) and (value.dtype == dtypes.DEFAULT or exact_dtype(facts, node) not in (None, "bool"))


def _without_pair(facts: Facts, call: Call, half: Half) -> list[Replacement] | None:
    if isinstance(half.node, cst.BaseExpression):
        is_read = type(facts.tree.parent(half.node)) not in (cst.AssignTarget, cst.AugAssign, cst.Del)
        return drop_trailer(facts, half.node, call.node) if is_read else None
    pair = half.node.targets[0].target if type(half.node) is cst.Assign else None
    if not isinstance(pair, (cst.Tuple, cst.List)):
        return None
    dropped = pair.elements[half.is_values].value
    if type(dropped) is not cst.Name or is_live_after(facts, half.node, dropped.value):
        return None
    return [Replacement(facts.source.positions.outer_span(pair), facts.source.code(half.holder))]
