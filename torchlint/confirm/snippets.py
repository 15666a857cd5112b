"""Confirms findings by running each flagged statement alone."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchlint import rules
from torchlint.confirm.child.snippets.job import Snippet, SnippetJob, SnippetOutcome
from torchlint.confirm.claims import Claim, claim_for
from torchlint.confirm.ledger import Ledger
from torchlint.confirm.lifting.lifter import CannotLift, Lifter
from torchlint.confirm.lifting.scripts import as_script
from torchlint.confirm.results import Confirmation, ConfirmResults, FixCheck
from torchlint.confirm.snippet_process import run_snippets
from torchlint.confirm.verdicts import NOT_A_COST, judge, probes_for
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.findings import Finding
from torchlint.settings import Resolver, Settings
from torchlint.syntax.stack import on_large_stack

_MOST_ASSUMPTIONS = 6
_TRACE_INSTEAD = "Trace the program: add `-- python train.py`."


@dataclass(frozen=True, slots=True)
class _Lifted:
    claim: Claim
    snippet: Snippet


def confirm_by_snippets(
    reports: Sequence[FileReport], resolver: Resolver, device: str, timeout: float
) -> ConfirmResults:
    findings = [finding for report in reports for finding in report.findings]
    prepared = [
        each for report in reports for each in on_large_stack(partial(_lift, report, resolver.for_file(report.path)))
    ]
    lifted = {number: each for number, each in enumerate(prepared) if isinstance(each, _Lifted)}
    probes = probes_for(each.claim for each in lifted.values())
    job = SnippetJob(device, os.getpid(), probes, {number: each.snippet for number, each in lifted.items()})
    used, outcomes = run_snippets(job, timeout)

    results = ConfirmResults(used or ("cuda" if device == "cuda" else "simulated"), [], {}, from_snippets=True)
    for number, (finding, each) in enumerate(zip(findings, prepared, strict=True)):
        if isinstance(each, _Lifted):
            results.findings.append((finding, _confirm(each.claim, outcomes[number], results.device)))
            results.lines |= _own_lines(finding, each.claim, outcomes[number])
        else:
            results.findings.append((finding, each))
    return results


def _lift(report: FileReport, settings: Settings) -> list[_Lifted | Confirmation]:
    """For each finding, its snippet, or else why it has none."""
    if not any(rules.exists(finding.code) for finding in report.findings):
        return [NOT_A_COST] * len(report.findings)
    text, findings = as_script(report.code, report.findings)
    lifter = Lifter(text, settings.options, settings.relative(str(report.path)))
    return [_lift_one(lifter, finding, os.path.realpath(report.path)) for finding in findings]


def _lift_one(lifter: Lifter, finding: Finding, filename: str) -> _Lifted | Confirmation:
    if not rules.exists(finding.code):
        return NOT_A_COST
    if needs := rules.criterion(finding.code).needs:
        return Confirmation(Verdict.INCONCLUSIVE, f"A snippet cannot show {needs}. {_TRACE_INSTEAD}")
    claim = claim_for(replace(finding, end_location=finding.first_end_location), filename, lifter.source)
    try:
        return _Lifted(claim, lifter.lift(claim, finding.fix.edits if finding.fix else ()))
    except CannotLift as why:
        return Confirmation(Verdict.INCONCLUSIVE, f"It cannot be lifted, since {why}. {_TRACE_INSTEAD}")


def _confirm(claim: Claim, outcome: SnippetOutcome, device: str) -> Confirmation:
    if outcome.trace is None:
        return Confirmation(Verdict.INCONCLUSIVE, f"Its snippet did not run: {outcome.failure}. {_TRACE_INSTEAD}")
    ledger = Ledger(outcome.trace)
    # Made-up inputs can show that a cost exists, but not that the real ones avoid it.
    doubt = "the real inputs may differ" if outcome.assumptions else ""
    found = judge(claim, ledger.evidence(claim, outcome.trace.visits[0]), device, doubt)
    if found.verdict is Verdict.NOT_REACHED:
        return Confirmation(Verdict.INCONCLUSIVE, f"Its snippet ended before reaching it. {_TRACE_INSTEAD}")
    fix = outcome.fix
    check = FixCheck(fix.agrees, fix.reason, ledger.total, Ledger(fix.trace).total, fix.timings) if fix else None
    return replace(found, reason=f"{found.reason} {_assumed(outcome.assumptions)}", fix=check)


def _assumed(assumptions: Sequence[str]) -> str:
    if not assumptions:
        return "Assumed: only that the statement is reached."
    more = len(assumptions) - _MOST_ASSUMPTIONS
    # The inputs that were reached last are those of the flagged statement.
    return f"Assumed: {'; '.join(assumptions[-_MOST_ASSUMPTIONS:])}{f'; and {more} more' if more > 0 else ''}."


def _own_lines(finding: Finding, claim: Claim, outcome: SnippetOutcome) -> dict[tuple[str, int], Counts]:
    """Only the finding's own rows, since other snippets run the rows before it too."""
    shift = finding.location.row - claim.span.start.row
    lines = Ledger(outcome.trace).lines if outcome.trace else {}
    rows = range(claim.watch.first_row, claim.watch.last_row + 1)
    return {(finding.filename, row + shift): counts for (_, row), counts in lines.items() if row in rows}
