"""For people: each finding with its verdict, then what a step costs and what to change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.confirm.costs import costs
from torchlint.confirm.formats import by_step
from torchlint.confirm.results import Confirmation, ConfirmResults, FixCheck
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.files.code import LINE_END
from torchlint.output.full import render_finding
from torchlint.output.terminal import BLUE, BOLD, CYAN, GREEN, RED, YELLOW, View, printable
from torchlint.wording import plural

_COLOURS = {Verdict.CONFIRMED: RED, Verdict.REFUTED: GREEN, Verdict.NOT_REACHED: CYAN, Verdict.INCONCLUSIVE: YELLOW}
_DEVICES = {"cuda": "CUDA", "simulated": "a simulated CUDA device (counts, not GPU times)"}


def render(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    yield from _findings(results, reports, view)
    if not results.from_snippets:
        yield from by_step.background(results, view)
    # The budget names its own at the end.
    for note in (each for each in results.notes if each not in results.open_gaps):
        yield f"{view.paint('note:', YELLOW)} {printable(note)}"
    verdicts = Counter(confirmation.verdict for _, confirmation in results.findings)
    tally = ", ".join(f"{verdicts[each]:,} {_verdict(each, results)}" for each in Verdict if verdicts[each])
    ran = "Ran snippets" if results.from_snippets else "Traced"
    yield f"{ran} on {_DEVICES[results.device]}. {plural(len(results.findings), 'finding')}{tally and ': '}{tally}."
    if not results.from_snippets:
        yield ""
        yield from by_step.answer(results, view)


def _findings(results: ConfirmResults, reports: Sequence[FileReport], view: View) -> Iterator[str]:
    cells = {str(report.path): [LINE_END.split(cell) for cell in report.code.cells] or [[]] for report in reports}
    unseen = []
    for finding, confirmation in results.findings:
        name = view.name(Path(finding.filename))
        if not results.from_snippets and not confirmation.hits and confirmation.counts == Counts():
            unseen.append(f"{view.heading(name, finding)} {next(_confirmation(confirmation, results, view))}")
            continue
        yield from render_finding(name, finding, cells[finding.filename][(finding.cell or 1) - 1], view)
        margin = " " * (len(str(finding.end_location.row)) + 1)
        yield from (f"{margin} {view.paint('=', BLUE)} {line}" for line in _confirmation(confirmation, results, view))
        yield ""
    if unseen:
        yield from (*unseen, "")


def _verdict(verdict: Verdict, results: ConfirmResults) -> str:
    is_assumed = results.from_snippets and verdict is not Verdict.INCONCLUSIVE
    return verdict.value + " on assumed inputs" * is_assumed


def _confirmation(confirmation: Confirmation, results: ConfirmResults, view: View) -> Iterator[str]:
    verdict = view.paint(_verdict(confirmation.verdict, results) + ":", _COLOURS[confirmation.verdict])
    yield f"{verdict} {printable(confirmation.reason)}"
    if confirmation.verdict is Verdict.CONFIRMED:
        yield f"{view.paint('cost:', BOLD)} {costs(confirmation.counts)}."
    if confirmation.fix:
        yield f"{view.paint('with the fix:', BOLD)} {printable(_fix(confirmation.fix))}"


def _fix(check: FixCheck) -> str:
    times = [f" in {timing.median * 1e6:,.0f} ± {timing.spread * 1e6:,.0f} µs" for timing in check.timings] or ["", ""]
    return f"{check.reason} Before: {costs(check.before)}{times[0]}. After: {costs(check.after)}{times[1]}."
