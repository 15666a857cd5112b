"""Sorts the events of a trace by what they mean, and nests those of each thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any

from torchlint.confirm.child.marks import FIRST_STEP_MARK, LINE_MARK, UNFINISHED_MARK
from torchlint.profile.events import Event, EventKind, GpuWork, Span, Trace

# Categories, in lower case. The last of each group is the name in 2021.
_KERNELS = ("kernel", "gpu_memset", "memset")
_COPIES = ("gpu_memcpy", "memcpy")
_KINDS = {
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime"), EventKind.CALL),
    **dict.fromkeys(("cpu_op", "operator"), EventKind.OP),
    "python_function": EventKind.FRAME,
}
_ANNOTATION = "user_annotation"
_STEP, _OPTIMIZER = "ProfilerStep#", "Optimizer.step#"
_LOADER = "enumerate(DataLoader)#"
_BUILTIN = "<built-in "
_BACKWARD = "run_backward"
_LATEST = 2.0**64
"""No clock counts further, and sums of such times stay finite."""


class NoTrace(Exception):
    """Its message is a predicate about the file."""


def trace_of(raw_events: Iterable[Any]) -> Trace:
    sorter = _Sorter()
    for number, raw in enumerate(raw_events, 1):
        try:
            if raw.get("ph") == "X":
                sorter.add(raw)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise NoTrace(f"is not valid: event {number:,} lacks a proper name, time or thread") from None
    if not sorter.work and not sorter.threads:
        raise NoTrace("has no events of torch.profiler")
    return sorter.finish()


class _Sorter:
    def __init__(self) -> None:
        self.work: list[GpuWork] = []
        self.threads: dict[tuple[object, object], list[Event]] = defaultdict(list)
        self._marks: dict[str, list[Span]] = defaultdict(list)
        self._base: float | None = None
        self._meaning = cache(_meaning)
        self._stack = cache(lambda stack: _checked(stack.strip(";")))

    def add(self, raw: dict[str, Any]) -> None:
        category, name = raw.get("cat", ""), raw["name"]
        # An address would make each call of a method a name of its own.
        kind, name = self._meaning(category, name.rpartition(" at 0x")[0] or name)
        if kind is None:
            return
        start, length = float(raw["ts"]), float(raw.get("dur", 0))
        if not abs(start) + abs(length) < _LATEST:
            raise ValueError
        if self._base is None:
            self._base = start
        start -= self._base
        end = start + length if length > 0 else start
        if kind is GpuWork:
            self.work.append(GpuWork(start, end, _correlation(raw), name))
        elif kind is Span:
            self._marks[name].append(Span(start, end))
        else:
            detail: object = None
            if kind is EventKind.CALL:
                detail = _correlation(raw)
            elif kind >= EventKind.OP and (stack := raw.get("args", {}).get("Call stack")):
                detail = self._stack(stack)
            self.threads[raw.get("pid"), raw.get("tid")].append(Event(start, end, kind, name, detail))

    def finish(self) -> Trace:
        trace = Trace(sorted(self.work, key=attrgetter("start")), list(self.threads.values()))
        steps = sorted(self._marks[_STEP])
        if steps and (marks := self._marks[FIRST_STEP_MARK]):
            count = max(sum(step.start <= max(marks).start for step in steps), 1)
            steps[:count] = [Span(steps[0].start, steps[count - 1].end)]
        if self._marks[UNFINISHED_MARK] and len(steps) > 1:
            _cut(trace, steps.pop().start)
        trace.has_frames = any(trace.events(EventKind.FRAME))
        for thread in trace.threads:
            # Three stable sorts take less time and memory than one by a tuple.
            thread.sort(key=attrgetter("kind"))
            thread.sort(key=attrgetter("end"), reverse=True)
            thread.sort(key=attrgetter("start"))
            _nest(thread)
        if trace.has_frames:
            _join_backward(trace)
        else:
            _add_call_stacks(trace)
        trace.steps = _steps(trace, steps, [spans for name, spans in self._marks.items() if _OPTIMIZER in name])
        return trace


def _correlation(raw: dict[str, Any]) -> int | None:
    found = raw.get("args", {}).get("correlation")
    return None if found is None else int(found)


def _checked(name: str) -> str:
    """A frame's name is taken for a path, and no path has a NUL."""
    if "\0" in name:
        raise ValueError
    return name


def _meaning(category: str, name: str) -> tuple[Any, str]:
    """An event's kind, or the class that keeps it, and as much of its name as is needed."""
    category, name = category.lower(), _checked(name)
    if category in _KERNELS or category in _COPIES:
        return GpuWork, name * (category in _COPIES)
    kind = _KINDS.get(category)
    if kind is EventKind.OP or category == _ANNOTATION:
        if name.startswith(_LOADER):
            return EventKind.LOADER, name
        if name.startswith(LINE_MARK):
            return EventKind.LINE, name.removeprefix(LINE_MARK)
        if name.startswith((_STEP, "Optimizer.", UNFINISHED_MARK, FIRST_STEP_MARK)):
            return Span, _STEP if name.startswith(_STEP) else name
    if kind is EventKind.FRAME and name.startswith(_BUILTIN):
        # `<built-in method item of Tensor object` or `<built-in function print>`.
        return EventKind.BUILTIN, [*name.rstrip(">").split()[2:], ""][0]
    return kind, name


def _cut(trace: Trace, end: float) -> None:
    """Leaves out what follows the last whole step, but not the GPU's work for that step."""
    late = {event.detail for event in trace.events(EventKind.CALL) if event.start >= end}
    trace.work = [each for each in trace.work if each.correlation not in late]
    trace.threads = [[event for event in thread if event.start < end] for thread in trace.threads]


def _nest(thread: list[Event]) -> None:
    """An event lies in the one that holds its middle, since the clocks of Python, ops and CUDA differ a little."""
    stack: list[Event] = []
    for event in thread:
        start = event.start
        middle = start if event.kind is EventKind.LOADER else (start + event.end) / 2
        last = None
        while stack and (stack[-1].end < middle or stack[-1].end <= start):
            last = stack.pop()
        if stack:
            event.parent = stack[-1]
        if last is not None:
            event.previous = last.name
        if event.kind is not EventKind.LOADER:
            stack.append(event)


def _join_backward(trace: Trace) -> None:
    """Puts what autograd's own thread does under the call that asked for it."""
    calls = [event for event in trace.events(EventKind.BUILTIN) if event.name == _BACKWARD]
    roots = (event for event in trace.events(EventKind.OP) if event.parent is None)
    for event, call in _holders(roots, calls):
        event.parent = call


def _holders(events: Iterable[Event], holders: list[Event]) -> Iterable[tuple[Event, Event]]:
    waiting = sorted(holders, key=attrgetter("start"), reverse=True)
    for event in sorted(events, key=attrgetter("start")):
        while waiting and waiting[-1].end < event.start:
            waiting.pop()
        if waiting and waiting[-1].start < event.start and event not in waiting[-1].outwards():
            yield event, waiting[-1]


def _add_call_stacks(trace: Trace) -> None:
    """Gives each outermost op the frames of its `Call stack`, as the lines that they are."""
    known: dict[object, Event | None] = {}
    for event in (*trace.events(EventKind.OP), *trace.events(EventKind.LOADER)):
        stack = event.detail
        if type(stack) is str and not (event.parent and event.parent.name.startswith("aten::")):
            if stack not in known:
                known[stack] = None
                for name in reversed(stack.split(";")):
                    line = Event(0, 0, EventKind.LINE, name)
                    line.parent, known[stack] = known[stack], line
            event.parent = known[stack]


def _steps(trace: Trace, marked: list[Span], optimizers: list[list[Span]]) -> list[Span]:
    """The profiler's steps. One of those may hold many of an optimizer, which then count."""
    last = max((event.start for kind in (EventKind.OP, EventKind.CALL) for event in _busy(trace, kind)), default=0)
    marked = [step for step in marked if step.start <= last]
    ends = sorted(step.end for step in min(optimizers, key=len, default=[]))
    if len(marked) > 1 or len(ends) <= len(marked):
        return marked
    first = min((event.start for event in trace.events(EventKind.OP)), default=ends[0])
    return list(map(Span, [first, *ends], ends))


def _busy(trace: Trace, kind: EventKind) -> Iterable[Event]:
    """Without the profiler's closing sync, which is all that its last step may hold."""
    return (event for event in trace.events(kind) if "Synchronize" not in event.name)
