"""For a terminal. What matters most comes last, where it stays in view."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.output.terminal import View
from torchlint.plan import text
from torchlint.profile.formats.tables import Table, tables
from torchlint.profile.report import Report


def render(report: Report, view: View) -> Iterator[str]:
    for table in tables(report, view):
        yield from (*_table(table, view), "")
    for note in report.notes:
        yield from text.note(note, view)
    if report.op is None:
        plan = report.plan
        yield from [""] * bool(report.notes)
        yield from text.render(plan, view)
        if report.is_worth_starting and (start := text.start(plan, view)):
            yield from ("", *start)
    elif report.ops and not report.has_gpu:
        yield from text.note("This trace has no GPU times. On a GPU, other lines may lead to the op too.", view)


def _table(table: Table, view: View) -> Iterator[str]:
    yield from text.heading(f"{table.title}:", view)
    header, *rows = text.table([table.header, *(row.cells for row in table.rows)], table.alignments)
    yield from header
    for row, lines in zip(table.rows, rows, strict=True):
        yield from lines
        for note in row.notes:
            yield from text.paragraph(note, " " * 10, " " * 12)
