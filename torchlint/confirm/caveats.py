"""What went wrong in a traced run, or was left out of it."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from torchlint.confirm.child.protocol import Clock, Trace
from torchlint.confirm.gaps import model_work, places
from torchlint.confirm.results import ConfirmResults, Gap
from torchlint.confirm.tracing import Run
from torchlint.confirm.verdicts import expected_of_cuda, saw_device
from torchlint.evidence.counts import Counts

_HOW_TO_ENTER = "Python 3.10 or newer, without -I, -E or -S, and a launcher must add to PYTHONPATH, not replace it"
_LONGEST_COMMAND = 60


def fault(run: Run) -> str:
    """How the program failed, as a predicate."""
    return run.ending.fault or next((f"had {_failure(trace)}" for trace in run.failed if trace.runs_project), "")


def doubt(run: Run, watch: int) -> str:
    """A clause that says why the run may have missed a cost of the watch."""
    if run.ending.fault:
        return f"the program {run.ending.fault}"
    if not run.processes:
        return "the tracer never started"
    if run.failed:
        return f"the program had {_failure(run.failed[0])}"
    if run.untraced:
        return "a Python process of the program was not traced"
    if run.trace.blind:
        return "a debugger or a coverage tool took over the line tracer"
    return "a process that ran it was killed before its last report" if run.is_cut_short(watch) else ""


def doubt_of_refutation(run: Run, total: Counts) -> str:
    """A clause that says why code which ran without its cost may have that cost on a GPU."""
    if total.unsimulated:
        return f"the simulated device cannot run {min(total.unsimulated)}"
    if not saw_device(total):
        return "the program never used the GPU"
    has_steps = any(steps.count > 1 for trace in run.processes for steps in trace.phases)
    on_host, on_device = model_work(run)
    return "the program's model ran on the CPU" if has_steps and on_host and not on_device else ""


def gaps(run: Run, total: Counts, results: ConfirmResults) -> Iterator[Gap]:
    """What the tracer may have missed. Each is a note too."""
    if not run.processes:
        yield Gap(f"The tracer never started: the command must run {_HOW_TO_ENTER}.")
    elif run.untraced:
        commands = ", ".join(
            f"`{textwrap.shorten(each, _LONGEST_COMMAND, placeholder=' ...')}`" for each in run.untraced
        )
        yield Gap(f"Not traced: {commands}. The tracer needs {_HOW_TO_ENTER}.")
    elif not run.trace.device:
        yield Gap("The tracer saw no GPU op at all: the program never imported torch.")
    elif not saw_device(total) and not (run.ending.fault or run.failed):
        yield Gap("The tracer saw no GPU op at all. Check that the program was told to use CUDA.")
    for name in sorted(total.unsimulated):
        where = places(place for place, counts in results.lines.items() if counts.unsimulated[name])
        yield Gap(f"The simulated device cannot run {name}, used at {where}. Switch that off, or use --device cuda.")
    if total.mixed:
        where = _where(results, "mixed")
        yield Gap(f"CUDA would reject a tensor on the wrong side at {where}, unless the simulation lost track.")
    if total.strays:
        where = _where(results, "strays")
        yield Gap(f"Syncs may be missing at {where}: the simulation cannot tell where compiled code put a tensor.")
    if total.races:
        yield Gap(
            f"A race at {_where(results, 'races')}: it uses the memory of a non-blocking copy that may still be "
            "running, which gives wrong data on a GPU. Wait for the copy first, or make it blocking."
        )
    if any(trace.stopped_early for trace in run.processes):
        yield Gap(
            "The program was ended before an optimizer stepped. If it trains later, raise --steps or leave it out."
        )
    if (
        run.trace.blind
        and results.step_costs.is_measured
        and (run.trace.stopped or results.step_costs.clock < Clock.BACKWARD)
    ):
        yield Gap("A debugger or a coverage tool took over the line tracer, which these steps need. Run without it.")
    for trace in run.processes:
        was_killed = not trace.finished and not run.trace.stopped and not run.ending.fault
        if was_killed and trace.waits and all(steps.count < 2 for steps in trace.phases):
            yield Gap(f"The program killed {_process(trace)} that used the GPU. Let it end by itself.")


def notes(run: Run, total: Counts, results: ConfirmResults) -> Iterator[str]:
    """What the report says about a run, apart from the gaps in what was measured."""
    failures = [run.ending.fault] if run.ending.fault else sorted({f"had {_failure(trace)}" for trace in run.failed})
    for failure in failures:
        yield f"The program {failure}. The counts cover what had run by then."
    if saw_device(total) and not results.costly_lines():
        yield "No GPU work came from the project's files. The program may be running an installed copy of them."
    if total.compiles:
        yield "torch.compile was switched off, so the counts are those of eager mode."
    if results.device == "cuda":
        disputed = [place for place, counts in results.lines.items() if _is_disputed(counts)]
        if disputed:
            yield f"CUDA's own report of syncs disagrees with the tracer at {places(disputed)}."


def _where(results: ConfirmResults, count: str) -> str:
    return places(place for place, counts in results.lines.items() if getattr(counts, count))


def _failure(trace: Trace) -> str:
    return f"{_process(trace)} that {trace.failure}"


def _process(trace: Trace) -> str:
    return f"a process ({Path(trace.script).name or 'python'})"


def _is_disputed(counts: Counts) -> bool:
    """Only whether a line syncs: one `print` of a tensor is one sync to the tracer, and several to CUDA."""
    return not counts.syncs if counts.cuda_syncs else bool(expected_of_cuda(counts))
