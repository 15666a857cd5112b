"""Code as one parsed program, so that facts flow across a notebook's cells, and the way back to those cells."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, replace

from torchlint.files.code import Code, Unreadable, location_of, with_line_feeds
from torchlint.files.limits import MAX_SIZE, check_limits, too_large
from torchlint.files.magics import Masked, mask
from torchlint.files.marimo import MarimoScript, as_script
from torchlint.findings import Edit, Finding, Fix, Location
from torchlint.syntax.parsing import parse

# Indentation counts from a form feed, which ends what was a prompt.
_STARTS_INDENTED = re.compile(r"(?:[ \t\f]*(?:#[^\n]*)?\n)*(?: *\f)?[ \t]+[^\s#]")
_NEW_STATEMENT = re.compile(r"[\n;]|:=")


@dataclass(frozen=True, slots=True)
class _Cell:
    """A cell takes a row before its own and one after them, so that each place in the program is in one cell."""

    number: int
    offset: int
    """The program's row just before the cell's first."""
    end: Location
    masked: Masked

    def locate(self, location: Location) -> Location:
        return max(Location(1, 1), min(Location(location.row - self.offset, location.column), self.end))


class Program:
    """Raises `Unreadable` for a script that does not parse. In a notebook that costs only the cell."""

    def __init__(self, code: Code) -> None:
        self.broken_cells: dict[int, Unreadable] = {}
        self._cells: list[_Cell] = []
        self._marimo: MarimoScript | None = None
        if code.size > MAX_SIZE:
            raise too_large(MAX_SIZE)
        if code.is_notebook:
            text = self._join(code)
        else:
            check_limits(text := with_line_feeds(code.text()))
            if (script := as_script(text)) is not None:
                text, self._marimo = script.text, script
        self.source = parse(text)
        self.source.cells = [(cell.offset, cell.number) for cell in self._cells]

    def place(self, finding: Finding) -> Finding | None:
        """A finding in the program as one in its cell. None on a magic's line, which is passed over."""
        if self._marimo and finding.fix and not _suits(finding.fix, self._marimo):
            return replace(finding, fix=None)
        if not self._cells:
            return finding
        cell = self._cell_at(finding.location)
        location = cell.locate(finding.location)
        if location.row in cell.masked.rows:
            return None
        fix = finding.fix and self._place_fix(finding.fix)
        return replace(
            finding, cell=cell.number, location=location, end_location=cell.locate(finding.end_location), fix=fix
        )

    def _join(self, code: Code) -> str:
        pieces, offset = [], 1
        for number, written in enumerate(map(with_line_feeds, code.cells), 1):
            cell = _Cell(number, offset, location_of(written, len(written)), mask(written))
            if not cell.masked.text.strip():
                continue
            # IPython runs a cell that is indented as a whole.
            header = "if True:" if _STARTS_INDENTED.match(cell.masked.text) else ""
            piece = f"{header}\n{cell.masked.text}\n"
            try:
                check_limits(piece)
                parse(piece)
            except Unreadable as error:
                self.broken_cells[number] = Unreadable(str(error), replace(cell, offset=1).locate(error.location))
                continue
            self._cells.append(cell)
            pieces.append(piece + "\n")
            offset += piece.count("\n") + 1
        return "".join(pieces)

    def _cell_at(self, location: Location) -> _Cell:
        return self._cells[max(bisect_right(self._cells, location.row, key=lambda cell: cell.offset) - 1, 0)]

    def _place_fix(self, fix: Fix) -> Fix | None:
        edits = [self._place_edit(edit) for edit in fix.edits]
        return replace(fix, edits=tuple(filter(None, edits))) if all(edits) else None

    def _place_edit(self, edit: Edit) -> Edit | None:
        """None for an edit that reaches into another cell or into a magic, or changes lines that need prompts."""
        cell = self._cell_at(edit.location)
        if cell is not self._cell_at(edit.end_location):
            return None
        if cell.masked.has_prompts and ("\n" in edit.content or edit.location.row != edit.end_location.row):
            return None
        top = Location(cell.offset + cell.masked.first_row, 1)
        start, end = max(edit.location, top), max(edit.end_location, top)
        first, last = start.row - cell.offset, end.row - cell.offset
        if cell.masked.rows.intersection(range(first, last + (end.column > 1))):
            return None
        content = edit.content
        if last > cell.end.row and content:
            # The cell's last line has no line end of its own, and gains none.
            content = "\n" * (first > cell.end.row) + content.removesuffix("\n")
        return Edit(content, cell.locate(start), cell.locate(end), cell.number)


def _suits(fix: Fix, notebook: MarimoScript) -> bool:
    """marimo refuses a name that two cells bind, and runs no code between cells, so a fix may add no statement.

    Its proof holds only if the cells run as they were read.
    """
    return notebook.is_in_order and all(
        edit.location.row == edit.end_location.row and not _NEW_STATEMENT.search(edit.content) for edit in fix.edits
    )
