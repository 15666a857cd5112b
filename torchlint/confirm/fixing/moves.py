"""Where the text of a file went, over several passes of edits."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from torchlint.confirm.syntax import Extent, Point, Syntax
from torchlint.files.code import with_line_feeds
from torchlint.findings import Location


class Stretch(NamedTuple):
    """Offsets into a text whose lines end in line feeds."""

    start: int
    end: int

    def meets(self, other: Stretch) -> bool:
        return self.start <= other.end and other.start <= self.end


class Source:
    """A script's text, with the three ways of naming a place in it."""

    def __init__(self, text: str) -> None:
        self.text = with_line_feeds(text)
        self._starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax(self.text)

    def offset(self, location: Location) -> int:
        return min(self._starts[min(location.row, len(self._starts)) - 1] + location.column - 1, len(self.text))

    def location(self, offset: int) -> Location:
        row = bisect_right(self._starts, offset)
        return Location(row, offset - self._starts[row - 1] + 1)

    def point(self, offset: int) -> Point:
        return self.syntax.point(self.location(offset))

    def stretch(self, extent: Extent) -> Stretch:
        return Stretch(*(self.offset(self.syntax.location(point)) for point in extent))

    def rows(self, stretch: Stretch) -> range:
        """Those in which it has more than white space."""
        part = self.text[stretch.start : stretch.end]
        if not part.strip():
            return range(0)
        first, last = stretch.end - len(part.lstrip()), stretch.start + len(part.rstrip()) - 1
        return range(self.location(first).row, self.location(last).row + 1)


_Pass = tuple[tuple[Stretch, Stretch], ...]
"""What each edit removed and what it put there, in order."""


@dataclass(frozen=True, slots=True)
class Moves:
    _passes: tuple[_Pass, ...] = ()

    def then(self, edits: Iterable[tuple[Stretch, str]]) -> Moves:
        pairs, shift = [], 0
        for old, text in sorted(edits, key=lambda edit: edit[0]):
            pairs.append((old, Stretch(old.start + shift, old.start + shift + len(text))))
            shift += len(text) - (old.end - old.start)
        return Moves((*self._passes, tuple(pairs)))

    def reversed(self) -> Moves:
        return Moves(tuple(tuple((new, old) for old, new in pairs) for pairs in self._passes[::-1]))

    def character(self, offset: int) -> tuple[int, bool]:
        """Where a character, or else its replacement, is now, and whether it is still there."""
        survives = True
        for pairs in self._passes:
            old, new = next((pair for pair in pairs[::-1] if pair[0].start <= offset), (Stretch(0, 0), Stretch(0, 0)))
            survives &= offset >= old.end
            offset = new.end + offset - old.end if offset >= old.end else new.start
        return offset, survives

    def stretch(self, stretch: Stretch) -> Stretch:
        """With what was inserted at either end, and with the whole of each replacement that it met."""
        start, end = stretch
        for pairs in self._passes:
            start, end = _start(pairs, start), _end(pairs, end)
        return Stretch(start, end)


def _start(pairs: _Pass, offset: int) -> int:
    shift = 0
    for old, new in pairs:
        if offset <= old.start:
            break
        if offset < old.end:
            return new.start
        shift = new.end - old.end
    return offset + shift


def _end(pairs: _Pass, offset: int) -> int:
    moved = offset
    for old, new in pairs:
        if old.start < offset or old.end == offset:
            moved = new.end + max(offset - old.end, 0)
    return moved
