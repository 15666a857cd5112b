"""Splits the GPU's time into work and idle stretches, and gives each of those a cause."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from torchlint.profile.events import Event, EventKind, GpuWork, Span, Trace
from torchlint.profile.gains import Gains
from torchlint.profile.waits import Wait
from torchlint.wording import duration, percent

BUSY_SHARE = 0.9
_LATENCY = 50
"""For so many microseconds after a late launch, the GPU is still taken to be waiting for it."""


class Idle(str, Enum):
    """Why the GPU had nothing to do. Time is charged to the first that fits."""

    LOADER = "loader"
    SYNC = "sync"
    LAUNCH = "launch"
    OTHER = "other"


class Stretch(NamedTuple):
    start: float
    end: float
    cause: Idle
    event: Event | None
    """The wait for a batch, or the launch that ends it."""


@dataclass(frozen=True, slots=True)
class Timeline:
    span: Span
    """From the start of the GPU's first work to the end of its last."""
    stretches: list[Stretch]
    idle: dict[Idle, float]
    gains: Gains
    launches: list[Event]
    """The calls that gave the GPU work."""
    is_blocking: bool
    """Whether the launches waited for their kernels, as under `CUDA_LAUNCH_BLOCKING`."""

    @property
    def length(self) -> float:
        return self.span.end - self.span.start

    @property
    def busy(self) -> float:
        return self.length - sum(self.idle.values())

    @property
    def idle_share(self) -> float:
        return 1 - self.busy / self.length if self.length else 0

    def saving(self, gain: float) -> str:
        share = gain / self.length if self.length else 0
        return f"up to {duration(gain)}, {percent(share)} of the time"

    @property
    def verdict(self) -> Idle | None:
        """None if the GPU is busy."""
        return None if self.busy >= BUSY_SHARE * self.length else max(self.idle, key=self.idle.__getitem__)


def timeline_of(trace: Trace, waits: list[Wait]) -> Timeline:
    wanted = {each.correlation for each in trace.work} - {None}
    launches: dict[object, Event] = {}
    for call in trace.events(EventKind.CALL):
        if call.detail in wanted:
            launches.setdefault(call.detail, call)
    loaders = _apart(trace.events(EventKind.LOADER))
    ends = [loader.end for loader in loaders]
    stretches = [
        part
        for gap, work in _gaps(trace.work)
        for rest in _around_loaders(gap, loaders, ends)
        for part in _by_launch(rest, gap, launches.get(work.correlation))
    ]

    # A wait's room holds the late launches that were made after it began, and before the next one did.
    starts = [wait.start for wait in waits if wait.holds_up]
    numbers = [number for number, wait in enumerate(waits) if wait.holds_up]
    rooms: list[int | None] = []
    room = [0.0] * len(waits)
    for start, end, cause, launch in stretches:
        before = bisect_left(starts, launch.start) if launch and cause is Idle.LAUNCH else 0
        rooms.append(numbers[before - 1] if before else None)
        if before:
            room[numbers[before - 1]] += end - start
    gains = Gains([wait.stood for wait in waits], room)
    stretches = list(_with_syncs(stretches, rooms, list(gains.by_room())))

    idle = dict.fromkeys(Idle, 0.0)
    for start, end, cause, _ in stretches:
        idle[cause] += end - start
    span = Span(trace.work[0].start, max(each.end for each in trace.work)) if trace.work else Span(0, 0)
    return Timeline(span, stretches, idle, gains, list(launches.values()), _is_blocking(trace.work, launches))


def _gaps(work: list[GpuWork]) -> Iterator[tuple[Span, GpuWork]]:
    """Each time with no work on any stream, and the work that ends it."""
    end = work[0].start if work else 0
    for each in work:
        if each.start > end:
            yield Span(end, each.start), each
        end = max(end, each.end)


def _apart(loaders: Iterable[Event]) -> list[Stretch]:
    """One loader may wrap another."""
    found: list[Stretch] = []
    for loader in sorted(loaders, key=lambda loader: (loader.start, -loader.end)):
        start = max(loader.start, found[-1].end) if found else loader.start
        if loader.end > start:
            found.append(Stretch(start, loader.end, Idle.LOADER, loader))
    return found


def _around_loaders(gap: Span, loaders: list[Stretch], ends: list[float]) -> Iterator[Stretch]:
    start, index = gap.start, bisect_right(ends, gap.start)
    while index < len(loaders) and (loader := loaders[index]).start < gap.end:
        if loader.start > start:
            yield Stretch(start, loader.start, Idle.OTHER, None)
        yield loader._replace(start=max(start, loader.start), end=min(gap.end, loader.end))
        start, index = loader.end, index + 1
    if start < gap.end:
        yield Stretch(start, gap.end, Idle.OTHER, None)


def _by_launch(part: Stretch, gap: Span, launch: Event | None) -> Iterator[Stretch]:
    """The GPU waits for a launch only if that came late. Work that was already queued waits for something else."""
    is_late = launch is not None and launch.end > gap.start and part.cause is Idle.OTHER
    until = min(launch.end + _LATENCY, part.end) if launch and is_late else part.start
    if until > part.start:
        yield Stretch(part.start, until, Idle.LAUNCH, launch)
    if until < part.end:
        yield part._replace(start=max(until, part.start))


def _with_syncs(stretches: list[Stretch], rooms: list[int | None], gains: list[float]) -> Iterator[Stretch]:
    """The first part of each room is the syncs' doing."""
    for stretch, room in zip(stretches, rooms, strict=True):
        gain = 0 if room is None else min(gains[room], stretch.end - stretch.start)
        if room is not None and gain > 0:
            gains[room] -= gain
            yield stretch._replace(end=stretch.start + gain, cause=Idle.SYNC)
        if gain < stretch.end - stretch.start:
            yield stretch._replace(start=stretch.start + gain)


def _is_blocking(work: list[GpuWork], launches: dict[object, Event]) -> bool:
    """A short kernel may end before its launch returns in any run, so only the longer ones tell."""
    long = [(each, launches.get(each.correlation)) for each in work if not each.copy and each.end - each.start >= 20]
    waited = [launch.end >= each.end for each, launch in long if launch]
    return len(waited) >= 10 and sum(waited) >= 0.95 * len(waited)
