"""All that is said of one trace, as plain data for the formats."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchlint.output.terminal import View
from torchlint.plan import advice
from torchlint.plan.model import Change, ChangeKind, CodePlace, Line, Plan, Share, ranked
from torchlint.profile.events import EventKind, Span, Trace
from torchlint.profile.frames import all_frames
from torchlint.profile.launches import Launches, launch_changes, launches_of
from torchlint.profile.operators import OpLine, nearest_op, op_lines, ops_named, outermost_ops
from torchlint.profile.pauses import pause_changes, split_pauses
from torchlint.profile.places import Places
from torchlint.profile.sources import Sources
from torchlint.profile.syncs import SyncLine, sync_changes, sync_lines
from torchlint.profile.timeline import Idle, Timeline, timeline_of
from torchlint.profile.waits import Wait, find_waits
from torchlint.wording import duration, percent, plural

BUSY = "busy"
_WAITING_FOR = {
    Idle.LOADER: "waiting for the loader",
    Idle.SYNC: "because syncs let its queue run dry",
    Idle.LAUNCH: "waiting for the CPU to launch its next work",
    Idle.OTHER: "with its next work already queued",
}
_UNEXPLAINED = (
    "Where the GPU idles with its work queued, the trace does not show why: it may wait for another rank, stream or "
    "process. Compare the traces of all ranks by naming their folder."
)
_RECORD = "record with `torchlint profile -- python train.py`"
_LEAST_SHARE = 0.001
"""Of the time. A plan for people leaves out the changes that gain less."""
_NOTICED = 0.01


class Measured(NamedTuple):
    """What needs no source."""

    trace: Trace
    waits: list[Wait]
    timeline: Timeline

    @classmethod
    def of(cls, trace: Trace) -> Measured:
        waits = find_waits(trace)
        return cls(trace, waits, timeline_of(trace, waits))


class RankRow(NamedTuple):
    """One trace of a folder."""

    filename: str
    rank: int | None
    steps: int
    span: float
    busy: float
    idle: dict[Idle, float]
    verdict: str | None


@dataclass(slots=True)
class Report:
    filename: str
    steps: list[Span]
    timeline: Timeline
    waits: list[Wait]
    loads: list[Span]
    """When the CPU waited for a batch."""
    syncs: list[SyncLine]
    launches: Launches
    changes: tuple[Change, ...]
    ops: list[OpLine]
    """The lines that lead to the `op` that was asked for. With none, and with no GPU, those that lead to any."""
    op: str | None
    notes: list[str]
    ranks: list[RankRow] = field(default_factory=list)

    @property
    def has_gpu(self) -> bool:
        return bool(self.timeline.length)

    @property
    def is_worth_starting(self) -> bool:
        """Whether some change would be noticed."""
        return any(each.gain >= _NOTICED * self.timeline.length for each in self.changes)

    @property
    def plan(self) -> Plan:
        timeline = self.timeline
        steps = plural(len(self.steps), "step") if self.steps else "no marked steps"
        if not self.has_gpu:
            basis = (
                f"It holds {steps}. Its times are the CPU's, and say little of a run on a GPU. "
                "`torchlint confirm` counts the syncs and launches of such a run, and needs no GPU."
            )
            return Plan("This trace has no GPU times.", basis, (), self.changes)
        least = _LEAST_SHARE if timeline.verdict else _NOTICED
        shown = tuple(change for change in self.changes if change.gain >= least * timeline.length)
        basis = f"The trace covers {duration(timeline.length)} and {steps}."
        if shown:
            basis += " Gains come from a model that no GPU has checked, and the profiler itself slows the CPU."
        if smaller := len(self.changes) - len(shown):
            basis += f" Left out: {plural(smaller, 'change')} that would gain under {percent(least)}."
        times = {BUSY: timeline.busy} | {cause.value: time for cause, time in timeline.idle.items()}
        shares = (Share(label, time / timeline.length, duration(time)) for label, time in times.items())
        return Plan(_answer(timeline), basis, tuple(shares), shown)


def verdict_of(timeline: Timeline) -> str | None:
    """None with no GPU."""
    return (timeline.verdict.value if timeline.verdict else BUSY) if timeline.length else None


def _answer(timeline: Timeline) -> str:
    if timeline.verdict is None:
        return f"The GPU is busy {percent(1 - timeline.idle_share)} of the time, so there is little to win in Python."
    part = timeline.idle[timeline.verdict] / sum(timeline.idle.values())
    much = "nearly all of it" if part >= 0.9 else "most of it" if part > 0.5 else f"{percent(part)} of that"
    return f"The GPU is idle {percent(timeline.idle_share)} of the time, {much} {_WAITING_FOR[timeline.verdict]}."


def report_on(filename: str, measured: Measured, sources: Sources, op: str | None) -> Report:
    trace, waits, timeline = measured
    sources.survey(all_frames(trace))
    places = Places(sources, os.path.getmtime(filename))
    syncs = sync_lines(waits, timeline, places) if trace.work else []
    waited, pauses = split_pauses(timeline)
    every_op = [] if trace.work else outermost_ops(trace)
    launches = launches_of(waited if trace.work else dict.fromkeys(every_op, 0), places)
    changes = [*sync_changes(syncs, timeline), *_loader_changes(timeline, places)]
    if timeline.is_blocking:
        gain = timeline.idle[Idle.LAUNCH]
        changes.append(Change(ChangeKind.MODE, advice.BLOCKING_OFF, gain, timeline.saving(gain), ()))
    else:
        changes += (*launch_changes(launches, timeline), *pause_changes(pauses, trace, timeline, places))
    ops = op_lines(every_op if op is None else ops_named(op, trace), trace, places)
    loads = [Span(event.start, event.end) for event in trace.events(EventKind.LOADER)]
    report = Report(filename, trace.steps, timeline, waits, loads, syncs, launches, ranked(changes), ops, op, [])
    report.notes += _notes(report, trace, places)
    return report


def _loader_changes(timeline: Timeline, places: Places) -> Iterator[Change]:
    groups: dict[str, dict[CodePlace, float]] = defaultdict(lambda: defaultdict(float))
    for start, end, cause, event in timeline.stretches:
        if cause is Idle.LOADER and event is not None:
            sentence = advice.FASTER_WORKERS if "MultiProcessing" in event.name else advice.ADD_WORKERS
            groups[sentence][places.of_loader(event)] += end - start
    for sentence, times in groups.items():
        lines = (Line(place, duration(time), "") for place, time in sorted(times.items(), key=lambda t: -t[1]))
        gain = sum(times.values())
        yield Change(ChangeKind.LOADER, sentence, gain, timeline.saving(gain), tuple(lines))


def _notes(report: Report, trace: Trace, places: Places) -> Iterator[str]:
    """What the trace or the sources lack, and how to get it."""
    found = [line.place for line in report.syncs] + [line.place for line in report.ops]
    named = [place for place in (*found, *report.launches.by_function) if place.filename]
    if report.op is not None and not report.ops:
        yield f"The trace has no `{report.op}`.{nearest_op(report.op, trace)}"
    if not any(trace.events(EventKind.OP)):
        yield f"The trace has no ops, so no cause is certain. Add `ProfilerActivity.CPU`, or {_RECORD}."
    elif not named:
        yield f"The trace has no Python stacks, so it names no line. Pass `with_stack=True`, or {_RECORD}."
    elif not places.found_source:
        yield (
            f"No file of the trace, such as {named[0].filename}, is under the PATHs. Name the folder of the source "
            "after the trace, to get lines and advice that fits them."
        )
    elif any(place.candidates for place in found):
        yield f"A trace names functions, and some lines are not certain. For exact lines, {_RECORD}."
    for library, count in places.libraries.most_common(1):
        if library and 2 * count > places.libraries.total():
            yield f"Most of this happens inside `{library}`. To see its lines, name its folder as a PATH."
    for filename in sorted(places.changed):
        yield f"{View(Path.cwd()).name(Path(filename))} has changed since it was traced, so its lines may be wrong."
    for path, problem in places.sources.problems().items():
        yield f"{path}: {problem}."
    if report.has_gpu and report.timeline.verdict is Idle.OTHER:
        yield _UNEXPLAINED
