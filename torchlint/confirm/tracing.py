"""Runs the user's own command with the tracer in each of its Python processes."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlint.confirm import child, process
from torchlint.confirm.child.protocol import FOLDER_VARIABLE, PLAN_FILE, TRACE_SUFFIX, Plan, Trace
from torchlint.errors import UsageError
from torchlint.evidence.counts import Visits

_BOOT = Path(child.__file__).parent / "boot"


@dataclass(frozen=True, slots=True)
class Run:
    trace: Trace
    """The traces of all its processes, as one."""
    processes: int
    ending: process.Ending
    cut_short: frozenset[int]
    """The watches that a process had reached before it was killed."""


def trace_command(command: Sequence[str], plan: Plan, timeout: float) -> Run:
    """Raises `UsageError` if the command, its torch or the device is unfit."""
    with tempfile.TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True) as folder:
        Path(folder, PLAN_FILE).write_text(plan.dumps(), encoding="utf-8")
        environment = {
            **os.environ,
            FOLDER_VARIABLE: folder,
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_BOOT), os.environ.get("PYTHONPATH")))),
        }
        ending = process.run(command, environment, timeout)
        traces = [Trace.from_json(json.loads(path.read_bytes())) for path in Path(folder).glob(f"*{TRACE_SUFFIX}")]
    merged = _merge(traces, plan)
    if merged.refusal and not merged.device:
        raise UsageError(f"{merged.refusal}.")
    killed = (trace for trace in traces if not trace.finished)
    cut_short = frozenset(index for trace in killed for index, visits in enumerate(trace.visits) if visits.hits)
    return Run(merged, len(traces), ending, cut_short)


def _merge(traces: list[Trace], plan: Plan) -> Trace:
    return Trace(
        sites=[site for trace in traces for site in trace.sites],
        visits=[sum((trace.visits[i] for trace in traces), Visits()) for i in range(len(plan.watches))],
        device=min((trace.device for trace in traces if trace.device), default=""),
        refusal=max((trace.refusal for trace in traces), default=""),
        blind=any(trace.blind for trace in traces),
    )
