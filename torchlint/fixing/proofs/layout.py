"""The order of a tensor's elements in memory, on which `view` counts."""

from __future__ import annotations

from enum import IntEnum, auto

import libcst as cst

from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.queries import query
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.bindings.sources import argument_for
from torchlint.semantic.bindings.variables import owner, readers
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name

_REORDERS = ("permute", "transpose", "swapaxes", "swapdims", "movedim", "t", "T", "mT", "rearrange", "channels_last")
_COPY_AS_NEEDED = ("contiguous", "matmul", "einsum", "linear")
_VIEW_IF_POSSIBLE = ("reshape", "flatten", "rearrange")
_HAND_ON = (cst.BinaryOperation, cst.UnaryOperation, cst.Subscript, cst.IfExp, cst.Element, cst.Tuple)


class Layout(IntEnum):
    """What the users of a tensor ask of its strides."""

    FREE = auto()
    UNSEEN = auto()
    """It reaches code that is not followed."""
    SAME = auto()
    """It reaches a `view`."""


def is_order_needed(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether a `view` may rely on the node being contiguous.

    A pointwise result takes the order of its first dense operand, so a permuted tensor beside it would then decide.
    """
    views = (call for call in facts.calls_in(facts.site(node).scope) if call.name in ("view", "view_as"))
    behind = (ancestry(facts, call.receiver) for call in views if call.receiver is not None)
    return any(node in parts and any(_reorders(part) for part in parts) for parts in behind)


def is_seen_reordered(facts: Facts, node: cst.BaseExpression) -> bool:
    return any(map(_reorders, ancestry(facts, node)))


def _reorders(node: cst.CSTNode) -> bool:
    return type(node) in (cst.Call, cst.Attribute) and last_name(node) in _REORDERS


@query(Layout.FREE)
def layout_needed(facts: Facts, node: cst.CSTNode) -> Layout:
    """What its users ask of a tensor's strides. Views, elementwise ops and dropout all hand those on."""
    return max((layout_needed_by(facts, use) for use in takers(facts, node)), default=Layout.FREE)


def layout_needed_by(facts: Facts, use: cst.CSTNode | None) -> Layout:
    parent = use and facts.tree.parent(use)
    if use is None or parent is None:
        return Layout.SAME
    if type(parent) is cst.Assign and any(type(each.target) is not cst.Subscript for each in parent.targets):
        return layout_needed(facts, use)
    if type(parent) in (cst.Assign, cst.AugAssign, cst.AssignTarget):
        return Layout.FREE
    if type(parent) is cst.Return:
        callers = facts.callers(owner(facts, use))
        return max([Layout.UNSEEN, *(layout_needed(facts, call.node) for call in callers)])
    if type(parent) not in (cst.Attribute, cst.Arg):
        return layout_needed(facts, parent) if type(parent) in _HAND_ON else Layout.UNSEEN
    call = facts.call(facts.tree.parent(parent))
    if call is None or call.name in _COPY_AS_NEEDED or facts.value(call.node.func).text == "Linear":
        return Layout.FREE if call else layout_needed(facts, parent)
    if call.name in _VIEW_IF_POSSIBLE:
        return Layout.SAME if layout_needed(facts, call.node) is Layout.SAME else Layout.FREE
    if call.name in ("view", "view_as", "as_strided"):
        return Layout.SAME
    given = (it.name for to in call.callees for it in to.parameters() if argument_for(call, to, it) is use)
    inside = [layout_needed_by(facts, read) for name in given for read in readers(facts, name)]
    return max([Layout.FREE if call.op else Layout.UNSEEN, layout_needed(facts, call.node), *inside])
