"""A plan for the terminal, and the tables that go with it. All of it fits `WIDTH` columns."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from torchlint.output.terminal import BOLD, YELLOW, View, cells, printable, wrapped
from torchlint.plan.model import Change, CodePlace, Line, Plan
from torchlint.wording import percent, plural

WIDTH = 100
NUMBERED = 3
"""How many changes a plan puts forward."""
_BAR = 30
_INDENT = "   "
_MOST_IN_CELL = 44
_LEAST_LAST = 24
_MOST_CANDIDATES = 4


def paragraph(text: str, first: str = "", later: str = _INDENT) -> list[str]:
    return wrapped(printable(text), WIDTH, first, later)


def heading(text: str, view: View) -> list[str]:
    return [view.paint(line, BOLD) for line in paragraph(text, later="")]


def led(lead: str, style: str, text: str, view: View) -> list[str]:
    """A paragraph whose first words stand out."""
    first, *rest = paragraph(lead + text)
    return [view.paint(lead, style) + first.removeprefix(lead), *rest]


def note(text: str, view: View) -> list[str]:
    return led("note:", YELLOW, f" {text}", view)


def name_of(place: CodePlace, view: View) -> str:
    """`file:row` where the row is certain, since terminals make that a link."""
    if not place.filename:
        return f"({place.function or 'unknown place'})"
    file = view.name(Path(place.filename))
    if place.row:
        return f"{file}:{place.row}"
    return f"{file} ({place.function}{f' at {place.near}' if place.near and place.function != '<module>' else ''})"


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[list[str]]:
    """The lines of each row. `alignments` are for all cells but the last, which is code and is shortened to fit.

    A cell that is too long for its column, as a deep path is, stays whole and pushes the rest to another line.
    """
    rows = [list(map(printable, row)) for row in rows]
    columns = [[cells(row[index]) for row in rows] for index in range(len(alignments))]
    widths = [max((size for size in column if size <= _MOST_IN_CELL), default=0) for column in columns]
    found = []
    for *texts, last in rows:
        aligned = zip(texts, alignments, widths, strict=True)
        start = _INDENT + "".join(f"{_padded(text, align, width)}  " for text, align, width in aligned if text or width)
        under = _INDENT * 2 + " " * widths[0]
        if cells(start) + min(cells(last), _LEAST_LAST) <= WIDTH:
            found.append([_cut(start + last)])
        else:
            found.append([*paragraph(start, later=under), *([_cut(under + last)] if last else [])])
    return found


def table_lines(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    return [line for lines in table(rows, alignments) for line in lines]


def _padded(text: str, alignment: str, width: int) -> str:
    padding = " " * (width - cells(text))
    return padding + text if alignment == ">" else text + padding


def _cut(line: str) -> str:
    line = line.rstrip()
    if cells(line) <= WIDTH:
        return line
    return line[: bisect_right(list(accumulate(map(cells, line))), WIDTH - 3)] + "..."


def details(line: Line) -> Iterator[str]:
    """What stands under a line: where else it may be, its notes, and its rule with the fix."""
    candidates = line.place.candidates
    for index, (row, code) in enumerate(candidates[:_MOST_CANDIDATES]):
        yield f"{'or' if index else 'perhaps'} line {row}: {code}"
    if len(candidates) > _MOST_CANDIDATES:
        yield f"or {plural(len(candidates) - _MOST_CANDIDATES, 'less likely line')}"
    yield from line.notes
    if finding := line.finding:
        fix = finding.fix
        yield f"{finding.code} {finding.name}" + (f", {fix.applicability.value} fix: {fix.message}" if fix else "")
        if fix and fix.assumptions:
            yield f"assumes: {'; '.join(fix.assumptions)}"


def lines_of(lines: Sequence[Line], view: View) -> list[list[str]]:
    """The text of each line, aligned with the others."""
    rows = [(line.amount, name_of(line.place, view), line.cause, line.place.code) for line in lines]
    under = _INDENT * 2 + " " * max((len(line.amount) for line in lines), default=0)
    return [
        [*row, *(text for detail in details(line) for text in paragraph(detail, under, under + "  "))]
        for line, row in zip(lines, table(rows, "><<"), strict=True)
    ]


def numbered(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if change.is_possible][:NUMBERED]


def changes_of(changes: Sequence[Change], view: View, first: Sequence[Change] = ()) -> Iterator[str]:
    """Those that are `first` get numbers."""
    texts = iter(lines_of([line for change in changes for line in change.lines], view))
    for change in changes:
        mark = f"{first.index(change) + 1}." if change in first else "-"
        for text in paragraph(f"{change.advice} ({change.saving}).", f"{mark:3}"):
            yield view.paint(text, BOLD) if change in first else text
        for _ in change.lines:
            yield from next(texts)


def render(plan: Plan, view: View) -> Iterator[str]:
    yield from heading(plan.answer, view)
    yield from paragraph(plan.basis, later="")
    if plan.shares:
        rows = [(each.label, _bar(each.fraction), percent(each.fraction), each.amount) for each in plan.shares]
        yield from ("", *table_lines(rows, "<<>"))
    if plan.changes:
        yield from ("", *changes_of(plan.changes, view, numbered(plan.changes)))


def start(plan: Plan, view: View) -> list[str]:
    """Names the first change again, since a long plan scrolls it out of sight."""
    first = next(iter(numbered(plan.changes)), None)
    if first is None or len(plan.changes) == 1:
        return []
    places = list(dict.fromkeys(line.place for line in first.lines))
    places = places if places and places[0].filename else []
    where = f", at {name_of(places[0], view)}" if places else ""
    more = f" and {plural(len(places) - 1, 'more place')}" if len(places) > 1 else ""
    return heading(f"Start with change 1{where}{more}: {first.saving}.", view)


def _bar(fraction: float) -> str:
    return ("#" * round(fraction * _BAR)).ljust(_BAR, ".")
