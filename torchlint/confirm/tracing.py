"""Runs the user's own command with the tracer in each of its Python processes."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint.confirm import process
from torchlint.confirm.child.protocol import PLAN_FILE, TRACE_SUFFIX, Trace, TracePlan
from torchlint.confirm.child.support import is_alive
from torchlint.confirm.run_folder import run_folder
from torchlint.confirm.supervision import SHARED_STREAMS, Streams, supervised
from torchlint.errors import UsageError
from torchlint.evidence.counts import Visits


@dataclass(frozen=True, slots=True)
class Run:
    trace: Trace
    """The traces of all its processes, as one."""
    processes: list[Trace]
    ending: process.Ending
    failed: list[Trace]
    """The processes that failed while the command itself did not."""
    untraced: list[str]
    """The command lines of the Python processes that the tracer did not get into."""

    def is_cut_short(self, watch: int) -> bool:
        """Whether a process that had reached the watch was ended, by the program or with it, before its last report."""
        return any(not trace.finished and trace.visits[watch].hits for trace in self.processes)


def trace_command(command: Sequence[str], plan: TracePlan, timeout: float, streams: Streams = SHARED_STREAMS) -> Run:
    """Raises `UsageError` if the command, its torch or the device is unfit."""
    with run_folder() as folder:
        Path(folder, PLAN_FILE).write_text(plan.dumps(), encoding="utf-8")
        # The order of a set must be the same in each run.
        seed = {"PYTHONHASHSEED": "0"} if plan.trial else {}
        with supervised(command, folder, timeout, plan.most_steps is not None, streams, seed) as (ending, descendants):
            # In this order: a process that is gone has written all that it will.
            gone = {trace.process for trace in _read(folder) if not is_alive(trace.process)}
            traces = _read(folder)
            untraced = descendants.pythons_besides({trace.process for trace in traces})
    merged = _merge(traces, plan)
    if merged.refusal and not merged.device:
        raise UsageError(f"{merged.refusal}.")
    if merged.stopped and not ending.stopped:
        # A rank that loses its peers fails, and its launcher with it.
        ending = process.Ending(0)
    failed = [] if ending.fault else _failed(traces, gone)
    return Run(merged, traces, ending, failed, untraced)


def _read(folder: str) -> list[Trace]:
    return [_read_trace(path) for path in sorted(Path(folder).glob(f"*{TRACE_SUFFIX}"))]


def _read_trace(path: Path) -> Trace:
    snapshot, *hit_since = path.read_bytes().splitlines()
    trace = Trace.from_json(json.loads(snapshot))
    for watch in map(int, hit_since):
        trace.visits[watch].hits, trace.runs_project = trace.visits[watch].hits or 1, True
    return trace


def _failed(traces: list[Trace], gone: set[int]) -> list[Trace]:
    signalled = {number for trace in traces for number in trace.signalled}
    stop = min((trace.time for trace in traces if trace.stopped), default=math.inf)
    found = []
    for trace in traces:
        # Libraries probe with `python -c`, and count on it to fail.
        is_probe = trace.script == "-c" and not trace.runs_project
        if is_probe or {trace.process, -trace.group} & signalled or trace.time >= stop:
            continue
        if trace.failure:
            found.append(trace)
        elif not trace.finished and trace.process in gone:
            found.append(replace(trace, failure="was killed"))
    return found


def _merge(traces: list[Trace], plan: TracePlan) -> Trace:
    return Trace(
        sites=[site for trace in traces for site in trace.sites],
        visits=[sum((trace.visits[i] for trace in traces), Visits()) for i in range(len(plan.watches))],
        device=min((trace.device for trace in traces if trace.device), default=""),
        refusal=max((trace.refusal for trace in traces), default=""),
        blind=any(trace.blind for trace in traces),
        stopped=any(trace.stopped for trace in traces),
    )
