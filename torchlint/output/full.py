"""For people: the flagged code with its span marked, why it is hot, and what to write. `info` gets one line."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from torchlint.driver.report import FileReport
from torchlint.files.code import LINE_END
from torchlint.findings import Finding, Severity
from torchlint.output.concise import one_line
from torchlint.output.starts import places_to_start
from torchlint.output.terminal import BLUE, BOLD, SEVERITY_COLOURS, View, cells, printable

_MOST_ROWS = 4
_MOST_COLUMNS = 160
_COLUMNS_BEFORE = 40
_DOTS = "..."


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    """What matters most comes last, where a terminal leaves it in view."""
    brief, blocks = [], []
    for report in reports:
        name, texts = view.name(report.path), [LINE_END.split(cell) for cell in report.code.cells] or [[]]
        for finding in report.findings:
            if finding.severity is Severity.INFO and not view.verbose:
                brief += view.fitted(one_line(name, finding, view), "    ")
            else:
                blocks += [*render_finding(name, finding, texts[(finding.cell or 1) - 1], view), ""]
    yield from (*brief, "") if brief else ()
    yield from blocks
    if starts := places_to_start(reports, view):
        yield view.paint("Start with:", BOLD)
        for place, what in starts:
            yield from view.fitted(printable(f"  {place}  {what}"), "    ")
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
    columns = view.width - len(margin) - len(" | ") if view.width else _MOST_COLUMNS
    for row in rows:
        text, marks = _marked(lines[row - 1], finding, row, columns)
        yield f"{view.paint(f'{row:{len(margin)}} |', BLUE)} {text}".rstrip()
        if row == first:
            yield f"{bar} {view.paint(marks, SEVERITY_COLOURS[finding.severity])}"
    if rows and last not in rows:
        yield f"{bar} ..."

    notes = [("why", finding.heat), ("help", finding.advice)]
    if fix := finding.fix:
        notes += [(f"{fix.applicability.value} fix", fix.message), *(("assumes", each) for each in fix.assumptions)]
    for label, note in notes:
        if note:
            yield from render_note(f"{view.paint(label + ':', BOLD)} {printable(note)}.", margin, view)


def render_note(text: str, margin: str, view: View) -> list[str]:
    return view.fitted(f"{margin} {view.paint('=', BLUE)} {text}", margin + "     ")


def _marked(line: str, finding: Finding, row: int, columns: int) -> tuple[str, str]:
    """The line in so many of a terminal's cells, cut to the finding if need be, and the carets to go under it."""
    start = finding.location.column - 1 if row == finding.location.row else 0
    end = finding.end_location.column - 1 if row == finding.end_location.row else len(line)
    # No more than this can be shown, however long the line is.
    before, flagged, after = line[max(start - columns, 0) : start], line[start:end][:columns], line[end:][:columns]
    before, flagged, after = _shown(before), _shown(flagged), _shown(after)
    if len(line) > columns or cells(before + flagged + after) > columns:
        if row == finding.location.row and cells(before) > min(_COLUMNS_BEFORE, columns // 2):
            before = _DOTS + _within(before[::-1], min(_COLUMNS_BEFORE, columns // 2))[::-1]
        room = columns - cells(before)
        if cells(flagged + after) > room:
            kept = _within(flagged + after, room - len(_DOTS))
            flagged, after = kept[: len(flagged)], kept[len(flagged) :] + _DOTS
    return before + flagged + after, " " * cells(before) + "^" * max(cells(flagged), 1)


def _within(text: str, room: int) -> str:
    """As much of its start as fits."""
    return text[: bisect_right(list(accumulate(map(cells, text))), room)]


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))
