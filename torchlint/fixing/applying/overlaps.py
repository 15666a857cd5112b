"""Which parts of a text the fixes of one pass have taken."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import NamedTuple


class _Stretch(NamedTuple):
    start: int
    end: int
    group: str


class Claims:
    """A fix claims the stretch from its first edit to its last, ends included, and shares it only with its group.

    Any other fix there could choose the same new name, or rely on a line or a variable that this one changes.
    """

    def __init__(self, length: int) -> None:
        self._stretches: list[_Stretch] = []
        """Disjoint and in order. Those of one group that meet are merged."""
        # Slot 2i is the point before character i, and slot 2i + 1 is that character.
        self._replaced = bytearray(2 * length + 1)
        self._inserted = bytearray(2 * length + 1)

    def allows(self, spans: list[tuple[int, int]], group: str) -> bool:
        """`spans` are the offsets of one fix's edits, in order."""
        if not all(group and self._stretches[at].group == group for at in self._met(spans)):
            return False
        return not any(self._collides(start, end) for start, end in spans)

    def take(self, spans: list[tuple[int, int]], group: str) -> None:
        met, first, last = self._met(spans), spans[0][0], spans[-1][1]
        if met:
            first, last = min(first, self._stretches[met[0]].start), max(last, self._stretches[met[-1]].end)
        self._stretches[met.start : met.stop] = [_Stretch(first, last, group)]
        for start, end in spans:
            if start == end:
                self._inserted[2 * start] = 1
            else:
                self._replaced[2 * start + 1 : 2 * end] = b"\1" * (2 * (end - start) - 1)

    def _met(self, spans: list[tuple[int, int]]) -> range:
        return range(
            bisect_left(self._stretches, spans[0][0], key=lambda stretch: stretch.end),
            bisect_right(self._stretches, spans[-1][1], key=lambda stretch: stretch.start),
        )

    def _collides(self, start: int, end: int) -> bool:
        """Edits may touch, and may insert at the same point."""
        if start == end:
            return bool(self._replaced[2 * start])
        return any(slots.find(1, 2 * start + 1, 2 * end) >= 0 for slots in (self._replaced, self._inserted))
