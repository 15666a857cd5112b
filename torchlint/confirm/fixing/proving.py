"""From the linter's reports to the fixes that a run bears out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint import rules
from torchlint.confirm.child.protocol import TracePlan
from torchlint.confirm.child.trial.exchange import Result, Sketch
from torchlint.confirm.fixing.baseline import Baseline, ProgramFailed
from torchlint.confirm.fixing.outcome import Judgement, Outcome, Status, Totals
from torchlint.confirm.fixing.runs import PRINTED, Program, Stopped, Trial
from torchlint.confirm.fixing.search import Search
from torchlint.confirm.fixing.versions import File, Variant
from torchlint.driver.report import FileReport
from torchlint.errors import UsageError
from torchlint.evidence.counts import Probe
from torchlint.fixing.applying.passes import BadFix
from torchlint.output.terminal import View
from torchlint.wording import plural

_IN_NOTEBOOK = Judgement(Status.NOT_REACHED, "A notebook's cells are not traced.")
_RESULTS = {
    Result.LOSS: "losses",
    Result.OUTPUT: "models' outputs",
    Result.GRADIENTS: "gradients",
    Result.PARAMETERS: "parameters",
}


class Request(NamedTuple):
    command: Sequence[str]
    roots: Sequence[Path]
    """The folders that hold the project's own code."""
    device: str
    timeout: float
    """For each run."""
    most_steps: int | None
    allows_new_stream: bool


def prove_fixes(reports: Sequence[FileReport], request: Request, view: View, tell: Callable[[str], None]) -> Outcome:
    """The reports are those of `--diff --unsafe-fixes`. It writes no file."""
    jobs = {os.path.realpath(report.path): (report.job, report.findings) for report in reports if report.job}
    files = [File(job, findings) for job, findings in jobs.values() if not job.code.is_notebook]
    outcome = Outcome([(each, _IN_NOTEBOOK) for _, found in jobs.values() for each in found if each.fix and each.cell])
    outcome.without_fix = sum(each.fix is None for report in reports for each in report.findings)
    if not files:
        return outcome
    program = None
    try:
        every = Variant.of(files, lambda key: True).fixes
        fixes = [*every, *(fix for file in files for fix in file.offered)]
        probes = {Probe.STEPS, *(probe for fix in fixes for probe in rules.criterion(fix.key.code).probes)}
        own = {*map(os.path.realpath, request.roots), *(file.real_path for file in files)}
        plan = TracePlan(request.device, os.getpid(), tuple(own), (), tuple(sorted(probes)), request.most_steps)
        tell(f"To try {plural(len(every), 'fix')}, the program will run several times.")
        tell("Each run writes the program's own files, such as checkpoints. Your source is left until the end.")
        program = Program(request.command, plan, request.timeout, tell)
        baseline = Baseline(files, fixes, program, view)
        search = Search(files, program, baseline, request.allows_new_stream, view)
        _conclude(outcome, baseline, search, search.run())
        outcome.notes += _notes(baseline, program)
    except ProgramFailed as failure:
        outcome.fault, outcome.errors = str(failure), failure.errors
    except Stopped as stopped:
        outcome.fault = f"The program {stopped}."
    except KeyboardInterrupt:
        outcome.fault = "torchlint was interrupted."
    except BadFix as error:
        raise UsageError(f"{error}, so no file was changed. This is a bug in torchlint.") from error
    outcome.runs = program.runs if program else 0
    return outcome


def _conclude(outcome: Outcome, baseline: Baseline, search: Search, kept: Trial | None) -> None:
    judged = [(fix.finding, judgement) for fix, judgement in search.judged.values()]
    outcome.fixes = sorted(outcome.fixes + judged, key=lambda each: (each[0].filename, each[0].location))
    outcome.device, outcome.doubt = baseline.trial.run.trace.device, baseline.doubt
    outcome.before, outcome.after = _totals(baseline.trial), _totals(kept or baseline.trial)
    if kept is not None:
        streams = baseline.streams(kept) & baseline.reference.streams
        outcome.compared = [words for result, words in _RESULTS.items() if result.value in streams]
        outcome.compared += ["the values of changed lines"] * bool(streams & kept.observed.keys())
        outcome.compared += ["printed lines"] * any(record.stream in streams for record in kept.values[PRINTED])
        outcome.is_exact = not baseline.reference.differences(kept.values, streams)[1]
        outcome.versions = [version for version in kept.variant.versions if version.fixes]


def _notes(baseline: Baseline, program: Program) -> Iterator[str]:
    run = baseline.trial.run
    if not baseline.used_device:
        yield "The tracer saw no GPU op at all. Check that the program was told to use CUDA."
    if run.untraced:
        yield "A Python process of the program was not traced, and ran no fix."
    if baseline.trial.ledger.total.compiles:
        yield "torch.compile was switched off, so the fixes ran in eager mode."
    if program.runs in program.spoilt:
        yield "The last run gave other results than yours. Do not use a checkpoint that it wrote."


def _totals(trial: Trial) -> Totals:
    losses = (record for records in trial.values.values() for record in records[::-1] if record.stream == Result.LOSS)
    loss = None
    match next((record.parts for record in losses), None):
        case [Sketch(numbers=[float(number)], is_finite=True)]:
            loss = number
    return Totals(trial.syncs_per_step, trial.ledger.total.syncs, trial.ledger.total.ops, loss)
