"""An editor's buffer, and the way between its positions and torchlint's.

pygls has such a class, but it also ends lines at form feeds and U+2028, so its copy drifts from the editor's.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from lsprotocol import types

from torchlint.files.code import LINE_END, split_lines
from torchlint.findings import Edit, Location

_BOM = "\ufeff"
# For each position encoding, a codec that writes no mark, and the bytes in one of its units.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Buffer:
    """One version of a script, or of a notebook's cell."""

    uri: str
    version: int
    language: str
    content: str
    encoding: str
    """What the `character` of a position counts."""

    @property
    def source(self) -> str:
        """The content as Python reads it. Some editors send the byte order mark, and count it in positions."""
        return self.content.removeprefix(_BOM)

    def changed(self, changes: Iterable[types.TextDocumentContentChangeEvent], version: int) -> Buffer:
        text = replace(self, version=version)
        for change in changes:
            content = change.text
            if isinstance(change, types.TextDocumentContentChangePartial):
                start, end = text._offset(change.range.start), text._offset(change.range.end)
                content = text.content[:start] + change.text + text.content[end:]
            text = replace(text, content=content)
        return text

    def line(self, row: int) -> str:
        """A row of the source, counted from 1, without its end."""
        line = self._line(row - 1)
        return line.removeprefix(_BOM) if row == 1 else line

    def location(self, position: types.Position) -> Location:
        return Location(position.line + 1, max(self._characters(position) - self._mark(position.line), 0) + 1)

    def range(self, start: Location, end: Location) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def edit(self, edit: Edit) -> types.TextEdit:
        """New lines end as the edited one does. A last line with no end takes that of the one before it."""
        index = min(edit.location.row, len(self._lines) - 1) - 1
        ending = self._lines[index][len(self._line(index)) :] if index >= 0 else "\n"
        return types.TextEdit(self.range(edit.location, edit.end_location), edit.content.replace("\n", ending))

    def edit_to(self, source: str) -> types.TextEdit:
        """One edit, from the first line that differs to the last, so that the cursor and marks outside it stay."""
        old, new = split_lines(self.source), split_lines(source)
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        replaced = self.range(Location(head + 1, 1), Location(len(old) - tail + 1, 1))
        return types.TextEdit(replaced, "".join(new[head : len(new) - tail]))

    @cached_property
    def _lines(self) -> list[str]:
        """The lines with their ends. The last has none, so it may be empty."""
        lines = split_lines(self.content)
        return lines if lines and not LINE_END.match(lines[-1][-1]) else [*lines, ""]

    def _line(self, index: int) -> str:
        return self._lines[index].rstrip("\r\n") if index < len(self._lines) else ""

    def _mark(self, index: int) -> int:
        return int(index == 0 and self.content.startswith(_BOM))

    def _units(self, characters: str) -> int:
        codec, size = _CODECS[self.encoding]
        return len(characters.encode(codec, "surrogatepass")) // size

    def _characters(self, position: types.Position) -> int:
        """How many characters of its line lie before a position. One past the line's end stands for that end."""
        line = self._line(position.line)[: position.character]
        if line.isascii():
            return len(line)
        return bisect_left(range(len(line)), position.character, key=lambda count: self._units(line[:count]))

    def _offset(self, position: types.Position) -> int:
        return sum(map(len, self._lines[: position.line])) + self._characters(position)

    def _position(self, location: Location) -> types.Position:
        index, last = location.row - 1, len(self._lines) - 1
        if index > last:
            return types.Position(last, self._units(self._line(last)))
        return types.Position(index, self._units(self._line(index)[: location.column - 1 + self._mark(index)]))


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
