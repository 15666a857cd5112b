"""Which lines lead to which ops."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from torchlint.errors import suggestion
from torchlint.plan.model import CodePlace
from torchlint.profile.events import Event, EventKind, Trace
from torchlint.profile.places import BACKWARD_NODE, Places


@dataclass(slots=True)
class OpLine:
    place: CodePlace
    count: int = 0
    cpu: float = 0
    gpu: float = 0
    """The time of the work that it launched."""
    within: Counter[str] = field(default_factory=Counter)
    """The outermost op or backward node in which each came. For an outermost op, its own name."""


def outermost_ops(trace: Trace) -> list[Event]:
    """The ATen ops that no other one called."""
    return [event for event in trace.events(EventKind.OP) if _is_aten(event) and not _is_aten(event.parent)]


def _is_aten(event: Event | None) -> bool:
    return event is not None and event.name.startswith("aten::")


def ops_named(name: str, trace: Trace) -> list[Event]:
    """An op or an API call, with or without its `aten::`. One that calls its own overload counts once."""
    names = (name, f"aten::{name}")
    found = (event for kind in (EventKind.OP, EventKind.CALL) for event in trace.events(kind) if event.name in names)
    return [event for event in found if event.parent is None or event.parent.name != event.name]


def nearest_op(name: str, trace: Trace) -> str:
    """A sentence that names the nearest spelling in the trace, or nothing."""
    names = {event.name for kind in (EventKind.OP, EventKind.CALL) for event in trace.events(kind)}
    return suggestion(name, names) or suggestion(f"aten::{name}", names)


def op_lines(events: Iterable[Event], trace: Trace, places: Places) -> list[OpLine]:
    """The most calls first."""
    lines: dict[CodePlace, OpLine] = {}
    line_of: dict[Event, OpLine] = {}
    for event in events:
        place = places.of(event, places.own_caller(event)).place
        line = line_of[event] = lines.setdefault(place, OpLine(place))
        line.count += 1
        line.cpu += event.end - event.start
        line.within[[*event.ops(), event.name][0].removeprefix(BACKWARD_NODE)] += 1
    times: dict[object, float] = defaultdict(float)
    for work in trace.work:
        times[work.correlation] += work.end - work.start
    times.pop(None, None)
    for call in trace.events(EventKind.CALL):
        if call.detail in times and (holder := next((each for each in call.outwards() if each in line_of), None)):
            line_of[holder].gpu += times.pop(call.detail)
    return sorted(lines.values(), key=lambda line: (-line.count, -line.cpu))
