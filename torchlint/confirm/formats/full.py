"""For people: each finding with its verdict, then what a step costs and what to change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchlint.confirm.costs import DEVICE_NAMES, costs
from torchlint.confirm.formats import by_step
from torchlint.confirm.results import Confirmation, ConfirmResults, FixCheck
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.files.code import LINE_END
from torchlint.output.full import render_finding, render_note
from torchlint.output.terminal import BOLD, CYAN, GREEN, RED, YELLOW, View, printable
from torchlint.plan import text
from torchlint.wording import plural

_COLOURS = {Verdict.CONFIRMED: RED, Verdict.REFUTED: GREEN, Verdict.NOT_REACHED: CYAN, Verdict.INCONCLUSIVE: YELLOW}
_MOST_UNSEEN = 5


def render(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    view = replace(view, width=text.WIDTH)
    yield from _findings(results, reports, view)
    if not results.from_snippets:
        yield from by_step.background(results, view)
    # The budget names its own at the end.
    for note in (each for each in results.notes if each not in results.open_gaps):
        yield from text.note(note, view)
    yield from text.paragraph(tally(results))
    if not results.from_snippets:
        yield ""
        yield from by_step.answer(results, view)


def tally(results: ConfirmResults) -> str:
    verdicts = Counter(confirmation.verdict for _, confirmation in results.findings)
    counts = ", ".join(f"{verdicts[each]:,} {_verdict(each, results)}" for each in Verdict if verdicts[each])
    ran = "Ran snippets" if results.from_snippets else "Traced"
    device = DEVICE_NAMES[results.device] + " (counts, not GPU times)" * (results.device != "cuda")
    return f"{ran} on {device}. {plural(len(results.findings), 'finding')}{counts and ': '}{counts}."


def _findings(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    cells = {str(report.path): [LINE_END.split(cell) for cell in report.code.cells] or [[]] for report in reports}
    unseen: dict[str, list[str]] = defaultdict(list)
    for finding, confirmation in results.findings:
        name = view.name(Path(finding.filename))
        if not results.from_snippets and not confirmation.hits and confirmation.counts == Counts():
            # Those that were not reached are only counted.
            if confirmation.verdict is not Verdict.NOT_REACHED:
                unseen[next(verdict_lines(confirmation, results, view))].append(view.heading(name, finding))
            continue
        yield from render_finding(name, finding, cells[finding.filename][(finding.cell or 1) - 1], view)
        margin = " " * (len(str(finding.end_location.row)) + 1)
        for line in verdict_lines(confirmation, results, view):
            yield from render_note(line, margin, view)
        yield ""
    for verdict, headings in unseen.items():
        more = f" and {len(headings) - _MOST_UNSEEN:,} more" if len(headings) > _MOST_UNSEEN else ""
        yield from (*view.fitted(f"{', '.join(headings[:_MOST_UNSEEN])}{more} {verdict}", "    "), "")


def _verdict(verdict: Verdict, results: ConfirmResults) -> str:
    is_assumed = results.from_snippets and verdict is not Verdict.INCONCLUSIVE
    return verdict.value + " on assumed inputs" * is_assumed


def verdict_lines(confirmation: Confirmation, results: ConfirmResults, view: View) -> Iterator[str]:
    verdict = view.paint(_verdict(confirmation.verdict, results) + ":", _COLOURS[confirmation.verdict])
    yield f"{verdict} {printable(confirmation.reason)}"
    if confirmation.verdict is Verdict.CONFIRMED:
        yield f"{view.paint('cost:', BOLD)} {costs(confirmation.counts)}."
    if confirmation.fix:
        yield f"{view.paint('with the fix:', BOLD)} {printable(_fix(confirmation.fix))}"


def _fix(check: FixCheck) -> str:
    times = [f" in {timing.median * 1e6:,.0f} ± {timing.spread * 1e6:,.0f} µs" for timing in check.timings] or ["", ""]
    return f"{check.reason} Before: {costs(check.before)}{times[0]}. After: {costs(check.after)}{times[1]}."
