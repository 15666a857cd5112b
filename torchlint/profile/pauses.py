"""The long stretches in which the GPU waits for a launch, and what the CPU does meanwhile."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchlint.plan import advice
from torchlint.plan.model import Change, ChangeKind, CodePlace, Line
from torchlint.profile.events import Event, EventKind, Trace
from torchlint.profile.frames import called_name, frame_named
from torchlint.profile.places import Places
from torchlint.profile.timeline import Idle, Stretch, Timeline
from torchlint.wording import duration

_LONG_PAUSE = 1000
"""A launch takes tens of microseconds. If the next is so many away, the CPU is busy with something else."""
_MOST_LINES = 5


def split_pauses(timeline: Timeline) -> tuple[dict[Event, float], list[Stretch]]:
    """The launch-bound time: for each launch the little that came before it, and apart from that the long pauses."""
    waited, pauses = dict.fromkeys(timeline.launches, 0.0), []
    for stretch in timeline.stretches:
        if stretch.cause is Idle.LAUNCH and stretch.event is not None:
            if stretch.end - stretch.start >= _LONG_PAUSE:
                pauses.append(stretch)
            else:
                waited[stretch.event] += stretch.end - stretch.start
    return waited, pauses


def pause_changes(pauses: list[Stretch], trace: Trace, timeline: Timeline, places: Places) -> Iterator[Change]:
    groups: dict[str, dict[tuple[CodePlace, str], float]] = defaultdict(lambda: defaultdict(float))
    for pause, event in _doing(pauses, trace):
        # The innermost function may be the one that is slow.
        probe = Event(event.start, event.end, EventKind.BUILTIN, "")
        probe.parent = event
        caller = places.nearest_caller(probe)
        doing = _activity(event) if caller is None or len(caller.inner) > 1 else "Python"
        is_cuda = event.kind is EventKind.CALL and "Memcpy" not in event.name
        times = groups[advice.SKIP_WARM_UP if is_cuda else advice.MOVE_CPU_WORK]
        times[places.of(probe, caller).place, doing] += pause.end - pause.start
    for sentence, times in groups.items():
        top, gain = sorted(times.items(), key=lambda item: -item[1])[:_MOST_LINES], sum(times.values())
        lines = (Line(place, duration(time), f"in {doing}") for (place, doing), time in top)
        yield Change(ChangeKind.LAUNCH, sentence, gain, timeline.saving(gain), tuple(lines))


def _activity(event: Event) -> str:
    return called_name(event.name) if frame_named(event.name) else event.name or "code that the trace does not show"


def _doing(pauses: list[Stretch], trace: Trace) -> Iterable[tuple[Stretch, Event]]:
    """For each pause, the shortest event that fills half of it, in a thread that launches work."""
    launchers = {pause.event for pause in pauses}
    long = [
        event
        for thread in trace.threads
        if not launchers.isdisjoint(thread)
        for event in thread
        if event.end - event.start >= _LONG_PAUSE / 2 and event.kind is not EventKind.LOADER
    ]
    found: dict[int, Event] = {}
    ends = [pause.end for pause in pauses]
    for event in sorted(long, key=lambda event: event.start - event.end):
        index = bisect_right(ends, event.start)
        while index < len(pauses) and (pause := pauses[index]).start < event.end:
            if min(pause.end, event.end) - max(pause.start, event.start) >= (pause.end - pause.start) / 2:
                found[index] = event
            index += 1
    for index, pause in enumerate(pauses):
        yield pause, found.get(index) or Event(pause.start, pause.end, EventKind.BUILTIN, "")
