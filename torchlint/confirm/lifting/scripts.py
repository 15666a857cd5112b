"""A notebook as the one script that the analysis saw, so that its cells can be lifted like any other code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from torchlint.files.code import Code, with_line_feeds
from torchlint.findings import Edit, Finding, Location
from torchlint.syntax.program import Program

Placed = TypeVar("Placed", Finding, Edit)


def as_script(code: Code, findings: Sequence[Finding]) -> tuple[str, list[Finding]]:
    """The text with line feeds, and the findings with their places in it."""
    if not code.is_notebook:
        return with_line_feeds(code.text()), list(findings)
    program = Program(code)
    offsets = _cell_offsets(program, findings[0])

    def moved(part: Placed) -> Placed:
        offset = offsets.get(part.cell, 0)
        start, end = (Location(row + offset, column) for row, column in (part.location, part.end_location))
        return replace(part, location=start, end_location=end, cell=None)

    fixes = (finding.fix and replace(finding.fix, edits=tuple(map(moved, finding.fix.edits))) for finding in findings)
    return program.source.text, [replace(moved(finding), fix=fix) for finding, fix in zip(findings, fixes, strict=True)]


def _cell_offsets(program: Program, probe: Finding) -> dict[int | None, int]:
    """How far down each cell lies, found by asking where each row of code would be reported."""
    offsets: dict[int | None, int] = {}
    for row, line in enumerate(program.source.text.split("\n"), 1):
        where = Location(row, 1)
        if line.strip() and (placed := program.place(replace(probe, location=where, end_location=where, fix=None))):
            offsets[placed.cell] = row - placed.location.row
    return offsets
