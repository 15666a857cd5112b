"""For people: the flagged code with its span marked, why it is hot, and what to write."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.files.code import LINE_END
from torchlint.findings import Finding
from torchlint.output.terminal import BLUE, BOLD, SEVERITY_COLOURS, View, printable

_MOST_ROWS = 4
_MOST_COLUMNS = 160
_COLUMNS_BEFORE = 40


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    for report in reports:
        cells = [LINE_END.split(cell) for cell in report.code.cells]
        for finding in report.findings:
            yield from render_finding(
                view.name(report.path), finding, cells[(finding.cell or 1) - 1] if cells else [], view
            )
            yield ""


def render_finding(name: str, finding: Finding, lines: Sequence[str], view: View) -> Iterator[str]:
    """`lines` are those of the finding's file or cell, without their ends."""
    severity = view.paint(f"[{finding.severity.value}]", SEVERITY_COLOURS[finding.severity])
    summary = view.paint(printable(finding.summary) + ".", BOLD)
    yield from view.fitted(f"{view.heading(name, finding)} {severity} {summary}", "    ")

    first, last = finding.location.row, min(finding.end_location.row, len(lines))
    rows = range(first, min(last, first + _MOST_ROWS - 1) + 1)
    margin = " " * (len(str(rows.stop - 1)) + 1)
    bar = view.paint(margin + " |", BLUE)
    # Room is left for the bar, and for the dots at both ends.
    columns = view.width - len(margin) - len(" | ......") if view.width else _MOST_COLUMNS
    for row in rows:
        text, marks = _marked(lines[row - 1], finding, row, columns)
        yield f"{view.paint(f'{row:{len(margin)}} |', BLUE)} {text}".rstrip()
        if row == first:
            yield f"{bar} {view.paint(marks, SEVERITY_COLOURS[finding.severity])}"
    if rows and last not in rows:
        yield f"{bar} ..."

    notes = {"why": finding.heat, "help": finding.advice}
    if finding.fix:
        notes[f"{finding.fix.applicability.value} fix"] = finding.fix.message.removesuffix(".")
    for label, note in notes.items():
        if note:
            yield from render_note(f"{view.paint(label + ':', BOLD)} {printable(note)}.", margin, view)


def render_note(text: str, margin: str, view: View) -> list[str]:
    return view.fitted(f"{margin} {view.paint('=', BLUE)} {text}", margin + "     ")


def _marked(line: str, finding: Finding, row: int, columns: int) -> tuple[str, str]:
    """The line as it is shown, cut to the finding if it is very long, and the carets to go under it."""
    start = finding.location.column - 1 if row == finding.location.row else 0
    end = finding.end_location.column - 1 if row == finding.end_location.row else len(line)
    left = max(start - _COLUMNS_BEFORE, 0) if len(line) > columns else 0
    right = left + columns
    before = "..." * (left > 0) + _shown(line[left:start])
    flagged = _shown(line[start : min(end, right)])
    after = _shown(line[end:right]) + "..." * (len(line) > right)
    return before + flagged + after, " " * _width(before) + "^" * max(_width(flagged), 1)


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _width(text: str) -> int:
    """In a terminal's cells: wide characters take two, and combining marks none."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
