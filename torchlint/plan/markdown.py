"""A plan for a pull request or a job's summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from torchlint.output import markup
from torchlint.output.terminal import View
from torchlint.plan.model import Change, Line, Plan
from torchlint.plan.text import details, name_of, numbered
from torchlint.wording import percent, plural


def answer(plan: Plan) -> Iterator[str]:
    yield from (f"### {markup.prose(plan.answer)}", "", markup.prose(plan.basis), "")
    if plan.shares:
        rows = [(markup.text(each.label), percent(each.fraction), markup.text(each.amount)) for each in plan.shares]
        yield from markup.table(("Part", "Share", "Amount"), rows, "<>")


def what_to_change(plan: Plan, view: View) -> Iterator[str]:
    if first := numbered(plan.changes):
        yield from ("#### What to change", "", *changes_of(first, view))
    if rest := [change for change in plan.changes if change not in first]:
        yield from markup.folded(plural(len(rest), "more change" if first else "change"), changes_of(rest, view, "-"))


def changes_of(changes: Sequence[Change], view: View, mark: str = "1.") -> Iterator[str]:
    for change in changes:
        doubt = "" if change.is_possible else " This cost may have to stay."
        yield f"{mark} {markup.prose(f'{change.advice} ({change.saving}).')}{doubt}"
        yield from (" " * (len(mark) + 1) + text for text in lines_of(change.lines, view))
    yield ""


def lines_of(lines: Iterable[Line], view: View) -> Iterator[str]:
    for line in lines:
        cost = markup.prose(", ".join(filter(None, (line.amount, line.cause))))
        yield "- " + ": ".join(
            filter(None, (markup.code(name_of(line.place, view)), cost, markup.code(line.place.code)))
        )
        yield from (f"  - {markup.prose(detail)}" for detail in details(line))


def notes(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        yield from (f"**Note:** {markup.prose(text)}", "")
