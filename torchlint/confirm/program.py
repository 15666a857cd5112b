"""Confirms findings by tracing the user's own program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchlint import rules
from torchlint.catalogue import UNREADABLE
from torchlint.confirm import caveats, gaps, remedies
from torchlint.confirm.child.protocol import REPORTED, ProjectFrame, TracedWait, TracePlan
from torchlint.confirm.claims import Claim, claim_for
from torchlint.confirm.ledger import Ledger, is_about
from torchlint.confirm.overheads import PROBES, overheads
from torchlint.confirm.remedies import Remedy
from torchlint.confirm.results import Confirmation, ConfirmResults
from torchlint.confirm.step_costs import OUTSIDE, CodeLine, step_costs_of
from torchlint.confirm.syntax import Syntax
from torchlint.confirm.tracing import trace_command
from torchlint.confirm.verdicts import NOT_A_COST, judge, probes_for, saw_device
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts, Probe
from torchlint.evidence.criteria import Verdict
from torchlint.files.code import with_line_feeds
from torchlint.findings import Finding
from torchlint.knowledge.ops import Cause
from torchlint.syntax.stack import on_large_stack
from torchlint.wording import plural

_IN_NOTEBOOK = Confirmation(Verdict.INCONCLUSIVE, "A notebook's cells are not traced. Give no command to lift them.")
_UNEXPECTED = Remedy(
    "CUDA reports a sync that torchlint does not know: look for another op, or run it less often", False
)


def confirm_by_tracing(
    reports: Sequence[FileReport],
    command: Sequence[str],
    roots: Iterable[Path],
    device: str,
    timeout: float,
    most_steps: int | None = None,
) -> ConfirmResults:
    """`roots` hold the project's own code, besides the files of `reports`."""
    claims = dict(_claims(reports))
    own = {*map(os.path.realpath, roots), *(claim.watch.filename for claim in claims.values())}
    watches, probes = (
        tuple(claim.watch for claim in claims.values()),
        (*probes_for(claims.values()), *PROBES, Probe.STEPS),
    )
    run = trace_command(command, TracePlan(device, os.getpid(), tuple(own), watches, probes, most_steps), timeout)

    device = run.trace.device or ("cuda" if device == "cuda" else "simulated")
    ledger, judged = Ledger(run.trace), {}
    seen = {remedies.library_remedy(wait) for trace in run.processes for wait in trace.waits}
    unfit = caveats.doubt_of_refutation(run, ledger.total)
    for index, (finding, claim) in enumerate(claims.items()):
        doubt = caveats.doubt(run, index)
        if Remedy(remedies.PUT_OFF.get(finding.advice, "")) in seen:
            doubt = doubt or "the library made such a read later, which a trace cannot tie to one call"
        found = judge(claim, ledger.evidence(claim, run.trace.visits[index]), device, doubt, unfit)
        judged[finding] = _stopped(found, claim, most_steps) if most_steps and run.trace.stopped else found
    findings = [
        (finding, judged.get(finding, _IN_NOTEBOOK if rules.exists(finding.code) else NOT_A_COST))
        for report in reports
        for finding in report.findings
    ]
    # The tracer knows real paths, and findings carry the names that the user gave.
    names = {os.path.realpath(report.path): str(report.path) for report in reports}
    lines = {(names.get(filename, filename), row): counts for (filename, row), counts in ledger.lines.items()}

    def place(frame: ProjectFrame | None) -> CodeLine:
        return CodeLine(names.get(frame.filename, frame.filename), frame.row) if frame else OUTSIDE

    confirmed = {finding: claim for finding, claim in claims.items() if judged[finding].verdict is Verdict.CONFIRMED}
    step_costs = step_costs_of(
        [trace.phases for trace in run.processes], place, partial(_remedy, confirmed, ledger.lines)
    )
    results = ConfirmResults(device, findings, lines, fault=caveats.fault(run), step_costs=step_costs)
    results.overheads = overheads(run.trace, ledger, step_costs, confirmed, place)
    of_tracer = list(caveats.gaps(run, ledger.total, results))
    linted = {
        os.path.realpath(report.path) for report in reports if all(each.code != UNREADABLE for each in report.findings)
    }
    unreached = [
        CodeLine(claim.watch.filename, claim.span.start.row)
        for finding, claim in claims.items()
        if claim.criterion.removes and not judged[finding].hits
    ]
    of_steps = on_large_stack(lambda: list(gaps.of_steps(run, linted, unreached))) if saw_device(ledger.total) else []
    # Without a budget, a fraction of a sync is not worth a note.
    noted = (gap.text for gap in (*of_tracer, *of_steps) if gap.most >= step_costs.syncs + 1)
    notes = dict.fromkeys((*caveats.notes(run, ledger.total, results), *noted))
    return replace(results, notes=list(notes), gaps=of_tracer + of_steps)


def _claims(reports: Sequence[FileReport]) -> Iterator[tuple[Finding, Claim]]:
    for report in reports:
        testable = [finding for finding in report.findings if rules.exists(finding.code) and finding.cell is None]
        if testable:
            source, filename = Syntax(with_line_feeds(report.code.text())), os.path.realpath(report.path)
            yield from ((finding, claim_for(finding, filename, source)) for finding in testable)


def _stopped(found: Confirmation, claim: Claim, steps: int) -> Confirmation:
    """Some costs show only later, as workers that start again do in the second epoch."""
    if found.verdict is Verdict.NOT_REACHED:
        return replace(found, reason=f"It did not run in {plural(steps, 'step')}.")
    if found.verdict is Verdict.REFUTED and claim.criterion.needs:
        reason = f"{found.reason[:-1]}, but the program was ended after {plural(steps, 'step')}."
        return replace(found, verdict=Verdict.INCONCLUSIVE, reason=reason)
    return found


def _remedy(confirmed: dict[Finding, Claim], lines: dict[tuple[str, int], Counts], wait: TracedWait) -> Remedy:
    """A sync of a backward pass goes with that of its forward op."""
    if wait.cause == REPORTED:
        return remedies.library_remedy(wait) or _UNEXPECTED
    wait = wait.origin or wait
    flagged = [
        finding
        for finding, claim in confirmed.items()
        if Cause(wait.cause) in claim.criterion.removes and finding.advice and wait.at and is_about(wait.at, claim)
    ]
    counts = lines.get((wait.at.filename, wait.at.row), Counts()) if wait.at else Counts()
    # The innermost is the last to start, and of those the first to end.
    flagged.sort(key=lambda finding: (confirmed[finding].span.end, finding.code))
    innermost = max(flagged, key=lambda finding: confirmed[finding].span.start, default=None)
    return remedies.remedy_for(wait, counts, innermost.advice if innermost else "")
