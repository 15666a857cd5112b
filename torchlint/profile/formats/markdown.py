"""For a pull request or a job's summary. What matters most comes first."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.output import markup
from torchlint.output.terminal import View
from torchlint.plan import markdown
from torchlint.profile.formats.tables import Row, Table, tables
from torchlint.profile.report import Report


def render(report: Report, view: View) -> Iterator[str]:
    view = view.from_root()
    if report.op is None:
        yield from (*markdown.answer(report.plan), *markdown.what_to_change(report.plan, view))
    yield from markdown.notes(report.notes)
    for table in tables(report, view):
        yield from (f"#### {markup.prose(table.title)}", "")
        yield from _table(table)


def _table(table: Table) -> Iterator[str]:
    rows = [[*map(markup.text, table.header), "notes"], *(_cells(row, table.alignments) for row in table.rows)]
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    header, *body = ([row[column] for column in used] for row in rows)
    return markup.table(header, body, "".join(f"{table.alignments}<<"[column] for column in used))


def _cells(row: Row, alignments: str) -> list[str]:
    """Numbers are aligned right. The other cells hold names and code."""
    sides = zip(row.cells, f"{alignments}<", strict=True)
    cells = [markup.text(cell) if side == ">" else markup.code(cell) for cell, side in sides]
    return [*cells, "<br>".join(map(markup.prose, row.notes))]
