"""Whether the iterations of a nest are independent, judged by the index expressions of what they read and write.

Whole-tensor code runs each statement for all iterations before the next. That keeps the result if two references that
may touch the same element, one of them a write, can do so only within one iteration of every loop around both.
"""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.proofs.memory import may_share
from torchlint.fixing.vectoriser.axes import Axis, Quantity, Refusal
from torchlint.fixing.vectoriser.batched import Batched
from torchlint.knowledge import ops
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import path

# Every pair is compared, so this keeps the cost linear in the size of a loop.
_MAX_REFERENCES = 100


class Counter(NamedTuple):
    """A loop's counter times a positive `scale`, plus an offset."""

    axis: Axis
    offset: Quantity
    scale: int = 1

    @property
    def bounds(self) -> tuple[Quantity, Quantity, int]:
        """The arguments of the `range` of its values."""
        axis, scale = self.axis, self.scale
        return axis.start * scale + self.offset, axis.stop * scale + self.offset, axis.step * scale


class Slice(NamedTuple):
    """A slice that is the same in every iteration."""

    code: str


AxisIndex = Counter | Quantity | Slice | Batched
"""A `Batched` is an index that is read from another tensor."""


class TensorAccess(NamedTuple):
    tensor: cst.BaseExpression
    """A variable or an attribute."""
    indices: tuple[AxisIndex, ...] = ()


class Reference(NamedTuple):
    access: TensorAccess
    loops: tuple[Axis, ...]
    is_write: bool


def check_independence(facts: Facts, references: list[Reference]) -> None:
    if len(references) > _MAX_REFERENCES:
        raise Refusal("the loop is too long to be compared with itself")
    for write in (reference for reference in references if reference.is_write):
        if _overlaps_itself(facts, write.access.tensor):
            raise Refusal("elements of the target share memory")
        for other in references:
            if other is not write and _may_conflict(facts, write, other):
                raise Refusal("an iteration may depend on another")


def _may_conflict(facts: Facts, write: Reference, other: Reference) -> bool:
    if path(write.access.tensor) != path(other.access.tensor):
        return may_share(facts, write.access.tensor, other.access.tensor)
    pairs = list(zip(write.access.indices, other.access.indices, strict=False))
    if any(_are_apart(ours, theirs) for ours, theirs in pairs):
        return False
    pinned = {ours.axis for ours, theirs in pairs if isinstance(ours, Counter) and _distance(ours, theirs) == 0}
    return any(axis in other.loops and axis not in pinned for axis in write.loops)


def _distance(ours: AxisIndex, theirs: AxisIndex) -> int | None:
    """How far apart two indices are in every iteration, if they move together."""
    if (
        isinstance(ours, Counter)
        and isinstance(theirs, Counter)
        and (ours.axis, ours.scale) == (theirs.axis, theirs.scale)
    ):
        return (ours.offset.proved - theirs.offset.proved).value
    return None


def _are_apart(ours: AxisIndex, theirs: AxisIndex) -> bool:
    """Whether the two never meet, in any iterations: as 0 and 1, or as `2 * i` and `2 * i + 1`."""
    if isinstance(ours, Counter):
        return (_distance(ours, theirs) or 0) % ours.bounds[2] != 0
    if not (isinstance(ours, Quantity) and isinstance(theirs, Quantity)):
        return False
    first, second = ours.proved.value, theirs.proved.value
    # An index from the end may be any index from the start.
    return first is not None and second is not None and first != second and (first < 0) == (second < 0)


def _overlaps_itself(facts: Facts, tensor: cst.BaseExpression) -> bool:
    calls = (facts.call(part) for source in sources(facts, tensor) for part in facts.tree.under(source))
    return any(call is not None and call.op in ops.OVERLAPS for call in calls)
