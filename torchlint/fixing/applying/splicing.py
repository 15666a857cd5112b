"""Putting edits into the original text, so that every character outside them stays."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from torchlint.files.code import LINE_END, Code
from torchlint.findings import Edit, Finding, Location
from torchlint.fixing.applying.overlaps import Claims

_IMPORT = re.compile(r"\s*(?:import|from)\s")


def adds_import(edit: Edit) -> bool:
    return edit.location == edit.end_location and bool(_IMPORT.match(edit.content))


class Splice:
    """The fixes of one pass. One that meets the claim of an earlier one waits for the next pass."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._cells = [_CellText(text) for text in code.cells]
        self._edits: dict[Edit, None] = {}

    def add(self, edits: Iterable[Edit], group: str = "") -> bool:
        """Takes all of a fix's edits, or none."""
        edits = list(edits)
        if all(edit in self._edits for edit in edits):
            return True
        wanted = []
        by_cell: dict[int | None, list[Edit]] = defaultdict(list)
        for edit in edits:
            if not adds_import(edit):
                by_cell[edit.cell].append(edit)
            elif edit not in self._edits:
                wanted.append(self._spans([edit]))
        wanted += map(self._spans, by_cell.values())
        if not all(claims.allows(spans, group) for claims, spans in wanted):
            return False
        for claims, spans in wanted:
            claims.take(spans, group)
        self._edits.update(dict.fromkeys(edits))
        return True

    def result(self) -> Code:
        by_cell: dict[int, list[Edit]] = defaultdict(list)
        for edit in self._edits:
            by_cell[edit.cell or 1].append(edit)
        cells = (cell.edited(by_cell[number]) for number, cell in enumerate(self._cells, 1))
        return Code(tuple(cells), self._code.is_notebook)

    def _spans(self, edits: list[Edit]) -> tuple[Claims, list[tuple[int, int]]]:
        cell = self._cells[(edits[0].cell or 1) - 1]
        return cell.claims, sorted((cell.offset(edit.location), cell.offset(edit.end_location)) for edit in edits)


def splice(code: Code, findings: Iterable[Finding]) -> tuple[Code, list[Finding]]:
    """The code with as many of the fixes as fit together, and the findings whose fixes those are."""
    edits = Splice(code)
    applied = [finding for finding in findings if finding.fix and edits.add(finding.fix.edits, finding.fix.group)]
    return edits.result(), applied


class _CellText:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def claims(self) -> Claims:
        return Claims(len(self.text))

    @cached_property
    def _line_ends(self) -> list[re.Match[str]]:
        return list(LINE_END.finditer(self.text))

    def offset(self, location: Location) -> int:
        if location.row > len(self._line_ends) + 1:
            return len(self.text)
        start = self._line_ends[location.row - 2].end() if location.row > 1 else 0
        return min(start + location.column - 1, len(self.text))

    def edited(self, edits: list[Edit]) -> str:
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.location, edit.end_location)):
            start, end = self.offset(edit.location), self.offset(edit.end_location)
            pieces += [self.text[done:start], edit.content.replace("\n", self._line_end(edit.location.row))]
            done = max(done, end)
        return "".join([*pieces, self.text[done:]])

    def _line_end(self, row: int) -> str:
        """How this row ends, since a file may mix its line ends. A last row with none takes the one before it."""
        return self._line_ends[min(row, len(self._line_ends)) - 1][0] if self._line_ends else "\n"
