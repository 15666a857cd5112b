"""Confirms findings by tracing the user's own program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchlint import rules
from torchlint.confirm.child.protocol import Plan
from torchlint.confirm.claims import Claim, claim_for
from torchlint.confirm.ledger import Ledger
from torchlint.confirm.results import Confirmation, Results
from torchlint.confirm.syntax import Syntax
from torchlint.confirm.tracing import Run, trace_command
from torchlint.confirm.verdicts import NOT_A_COST, expected_of_cuda, judge, probes_for, saw_device
from torchlint.driver.report import FileReport
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.files.code import with_line_feeds
from torchlint.findings import Finding
from torchlint.wording import plural

_IN_NOTEBOOK = Confirmation(Verdict.INCONCLUSIVE, "A notebook's cells are not traced. Give no command to lift them.")
_MOST_NAMED = 3


def confirm_by_tracing(
    reports: Sequence[FileReport], command: Sequence[str], roots: Iterable[Path], device: str, timeout: float
) -> Results:
    """`roots` hold the project's own code, besides the files of `reports`."""
    claims = dict(_claims(reports))
    own = {*map(os.path.realpath, roots), *(claim.watch.filename for claim in claims.values())}
    watches = tuple(claim.watch for claim in claims.values())
    run = trace_command(command, Plan(device, os.getpid(), tuple(own), watches, probes_for(claims.values())), timeout)

    device = run.trace.device or ("cuda" if device == "cuda" else "simulated")
    ledger = Ledger(run.trace)
    judged = {
        finding: judge(claim, ledger.evidence(claim, run.trace.visits[index]), device, _doubt(run, index))
        for index, (finding, claim) in enumerate(claims.items())
    }
    findings = [
        (finding, judged.get(finding, _IN_NOTEBOOK if rules.exists(finding.code) else NOT_A_COST))
        for report in reports
        for finding in report.findings
    ]
    # The tracer knows real paths, and findings carry the names that the user gave.
    names = {os.path.realpath(report.path): str(report.path) for report in reports}
    lines = {(names.get(filename, filename), row): counts for (filename, row), counts in ledger.lines.items()}
    results = Results(device, findings, lines, fault=run.ending.fault)
    return replace(results, notes=list(_notes(run, ledger.total, results)))


def _claims(reports: Sequence[FileReport]) -> Iterator[tuple[Finding, Claim]]:
    for report in reports:
        testable = [finding for finding in report.findings if rules.exists(finding.code) and finding.cell is None]
        if testable:
            source, filename = Syntax(with_line_feeds(report.code.text())), os.path.realpath(report.path)
            yield from ((finding, claim_for(finding, filename, source)) for finding in testable)


def _doubt(run: Run, watch: int) -> str:
    if run.ending.fault:
        return f"the program {run.ending.fault}"
    if not run.processes:
        return "the tracer never started"
    if run.trace.blind:
        return "a debugger or a coverage tool took over the line tracer"
    return "a process that ran it was killed before its last report" if watch in run.cut_short else ""


def _notes(run: Run, total: Counts, results: Results) -> Iterator[str]:
    if run.ending.fault:
        yield f"The program {run.ending.fault}. The counts cover what had run by then."
    if not run.processes:
        yield "The tracer never started: the command must run Python 3.10 or newer, without -I, -E or -S."
    elif not run.trace.device:
        yield "The tracer saw no device op at all: the program never imported torch."
    elif not saw_device(total):
        yield "The tracer saw no device op at all. Check that the program was told to use CUDA."
    elif not results.costly_lines():
        yield "No device work came from the project's files. The program may be running an installed copy of them."
    if total.compiles:
        yield "torch.compile was switched off, so the counts are those of eager mode."
    if mixed := [place for place, counts in results.lines.items() if counts.mixed]:
        yield f"CUDA would reject a tensor on the wrong side at {_places(mixed)}, unless the simulation lost track."
    if results.device == "cuda":
        disputed = [place for place, counts in results.lines.items() if _is_disputed(counts)]
        if disputed:
            yield f"CUDA's own report of syncs disagrees with the tracer at {_places(disputed)}."


def _is_disputed(counts: Counts) -> bool:
    """Only whether a line syncs: one `print` of a tensor is one sync to the tracer, and several to CUDA."""
    return not counts.syncs if counts.cuda_syncs else bool(expected_of_cuda(counts))


def _places(places: list[tuple[str, int]]) -> str:
    named = ", ".join(f"{Path(filename).name}:{row}" for filename, row in sorted(places)[:_MOST_NAMED])
    return named + (f" and {plural(len(places) - _MOST_NAMED, 'more line')}" if len(places) > _MOST_NAMED else "")
