"""The order of a tensor's elements in memory, on which `view` counts."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name

_REORDERS = ("permute", "transpose", "swapaxes", "swapdims", "movedim", "t", "T", "mT", "rearrange", "channels_last")


def is_order_needed(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether a `view` may rely on the node being contiguous.

    A pointwise result takes the order of its first dense operand, so a permuted tensor beside it would then decide.
    """
    views = (call for call in facts.calls_in(facts.site(node).scope) if call.name in ("view", "view_as"))
    behind = (ancestry(facts, call.receiver) for call in views if call.receiver is not None)
    return any(node in parts and any(_reorders(part) for part in parts) for parts in behind)


def _reorders(node: cst.CSTNode) -> bool:
    return type(node) in (cst.Call, cst.Attribute) and last_name(node) in _REORDERS
