"""Code as one parsed program, so that facts flow across a notebook's cells, and the way back to those cells."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, replace

from torchlint.findings import Edit, Finding, Fix, Location
from torchlint.source.code import Code, Unreadable, location_of, with_line_feeds
from torchlint.source.limits import MAX_SIZE, check_limits, too_large
from torchlint.source.magics import mask
from torchlint.source.parsing import parse

_STARTS_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]+[^\s#]")


@dataclass(frozen=True, slots=True)
class _Cell:
    """A cell takes a row before its own and one after them, so that each place in the program is in one cell."""

    number: int
    offset: int
    """The program's row just before the cell's first."""
    end: Location
    masked: frozenset[int]

    def locate(self, location: Location) -> Location:
        return max(Location(1, 1), min(Location(location.row - self.offset, location.column), self.end))


class Program:
    """Raises `Unreadable` for a script that does not parse. In a notebook that costs only the cell."""

    def __init__(self, code: Code) -> None:
        self.broken_cells: dict[int, Unreadable] = {}
        self._cells: list[_Cell] = []
        if code.size > MAX_SIZE:
            raise too_large(MAX_SIZE)
        if code.is_notebook:
            text = self._join(code)
        else:
            check_limits(text := with_line_feeds(code.text()))
        self.source = parse(text)

    def place(self, finding: Finding) -> Finding | None:
        """A finding in the program as one in its cell. None on a magic's line, which is passed over."""
        if not self._cells:
            return finding
        cell = self._cell_at(finding.location)
        location = cell.locate(finding.location)
        if location.row in cell.masked:
            return None
        fix = finding.fix and self._place_fix(finding.fix)
        return replace(
            finding, cell=cell.number, location=location, end_location=cell.locate(finding.end_location), fix=fix
        )

    def _join(self, code: Code) -> str:
        pieces, offset = [], 1
        for number, written in enumerate(map(with_line_feeds, code.cells), 1):
            text, masked = mask(written)
            if not text.strip():
                continue
            # IPython runs a cell that is indented as a whole.
            header = "if True:\n" if _STARTS_INDENTED.match(text) else "\n"
            piece = header + text + "\n\n"
            try:
                check_limits(piece)
                parse(header + text + "\n")
            except Unreadable as error:
                where = _Cell(number, 1, location_of(written, len(written)), masked).locate(error.location)
                self.broken_cells[number] = Unreadable(str(error), where)
                continue
            self._cells.append(_Cell(number, offset, location_of(written, len(written)), masked))
            pieces.append(piece)
            offset += piece.count("\n")
        return "".join(pieces)

    def _cell_at(self, location: Location) -> _Cell:
        return self._cells[max(bisect_right(self._cells, location.row, key=lambda cell: cell.offset) - 1, 0)]

    def _place_fix(self, fix: Fix) -> Fix | None:
        edits = [self._place_edit(edit) for edit in fix.edits]
        return replace(fix, edits=tuple(filter(None, edits))) if all(edits) else None

    def _place_edit(self, edit: Edit) -> Edit | None:
        """None for an edit that reaches into another cell, or into a magic."""
        cell = self._cell_at(edit.location)
        if cell is not self._cell_at(edit.end_location):
            return None
        first, last = edit.location.row - cell.offset, edit.end_location.row - cell.offset
        if cell.masked.intersection(range(first, last + (edit.end_location.column > 1))):
            return None
        content = edit.content
        if last > cell.end.row:
            # The cell's last line has no line end of its own, and gains none.
            content = content.removesuffix("\n")
            if first > cell.end.row:
                content = "\n" + content
        elif first == 0 and cell.masked:
            # A cell magic has to stay on the first line.
            return None
        return Edit(content, cell.locate(edit.location), cell.locate(edit.end_location), cell.number)
