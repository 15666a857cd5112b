"""What a trace holds. Times are microseconds from its first event."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class EventKind(IntEnum):
    """Of two events that take the same time, the one that comes first here holds the other."""

    FRAME = 0
    LINE = 1
    """The run of one line, which only torchlint's own recorder marks."""
    BUILTIN = 2
    OP = 3
    CALL = 4
    """A call of the CUDA or HIP API."""
    LOADER = 5
    """The wait for a batch. It straddles frames, so nothing lies in it."""


class Event:
    """Something that a thread of the CPU did."""

    __slots__ = ("detail", "end", "kind", "name", "parent", "previous", "start")

    def __init__(self, start: float, end: float, kind: EventKind, name: str, detail: object = None) -> None:
        self.start, self.end, self.kind, self.name = start, end, kind, name
        self.detail = detail
        """A call's correlation number, or an op's `Call stack`."""
        self.parent: Event | None = None
        self.previous = ""
        """The name of what ran just before it, under the same parent."""

    def outwards(self) -> Iterator[Event]:
        """The event, and those around it."""
        event: Event | None = self
        while event is not None:
            yield event
            event = event.parent

    def ops(self) -> list[str]:
        """The names of the ops that it is or lies in, outermost first, since the last Python code."""
        found = []
        for event in self.outwards():
            if event.kind < EventKind.OP:
                break
            if event.kind is EventKind.OP:
                found.append(event.name)
        return found[::-1]


class GpuWork(NamedTuple):
    start: float
    end: float
    correlation: object
    copy: str
    """For a copy, its label, such as `Memcpy HtoD (Pageable -> Device)`."""


class Span(NamedTuple):
    start: float
    end: float


@dataclass(slots=True)
class Trace:
    work: list[GpuWork] = field(default_factory=list)
    """In order of time, as the events of each thread are."""
    threads: list[list[Event]] = field(default_factory=list)
    steps: list[Span] = field(default_factory=list)
    has_frames: bool = False
    """Whether it has the events of the Python tracer. Without them, frames come from each op's `Call stack`."""

    def events(self, kind: EventKind) -> Iterator[Event]:
        return (event for thread in self.threads for event in thread if event.kind is kind)
