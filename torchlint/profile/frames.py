"""The Python frames around an event."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from torchlint.confirm.child.protocol import LibraryFrame
from torchlint.confirm.frames import short_name
from torchlint.profile.events import Event, EventKind, Trace

_FRAME = re.compile(r"(.*)\((\d{1,9})\): (.*)", re.DOTALL)
_RECORDER = "torchlint/confirm/child/"


class Caller(NamedTuple):
    """A function that was running, and how it led to an event."""

    frame: LibraryFrame
    """Its `row` is the line that was running if that `is_exact`. Otherwise it is only some row of the function."""
    is_exact: bool
    inner: tuple[Event, ...]
    """All from the frame down to the event, outermost first."""

    @property
    def via(self) -> tuple[LibraryFrame, ...]:
        """The frames between it and the event, innermost first."""
        return tuple(frames_of(reversed(self.inner)))


@cache
def frame_named(name: str) -> LibraryFrame | None:
    """None for a name such as `nn.Module: Linear_0`, and for the frames of torchlint's own recorder."""
    found = _FRAME.fullmatch(name.replace("\\", "/"))
    return LibraryFrame(found[1], int(found[2]), found[3]) if found and _RECORDER not in found[1] else None


def frames_of(events: Iterator[Event]) -> Iterator[LibraryFrame]:
    return filter(None, (frame_named(event.name) for event in events if event.kind <= EventKind.LINE))


def all_frames(trace: Trace) -> dict[LibraryFrame, bool]:
    """Each once, callers before what they call, with whether its row is the line that ran."""
    events: Iterator[Event] = chain.from_iterable(trace.threads)
    if not trace.has_frames:
        stacks = dict.fromkeys(event.parent for event in events if type(event.detail) is str)
        events = (event for stack in stacks if stack for event in reversed(list(stack.outwards())))
    kinds = {event.name: event.kind for event in events if event.kind <= EventKind.LINE}
    return {frame: kind is EventKind.LINE for name, kind in kinds.items() if (frame := frame_named(name))}


def caller_of(event: Event, is_wanted: Callable[[LibraryFrame], bool]) -> Caller | None:
    """The innermost frame that is wanted."""
    inner, outer = [event], event.parent
    while outer is not None:
        if outer.kind <= EventKind.LINE and (frame := frame_named(outer.name)) and is_wanted(frame):
            return Caller(frame, outer.kind is EventKind.LINE, tuple(reversed(inner)))
        inner.append(outer)
        outer = outer.parent
    return None


@cache
def is_outside_torch(frame: LibraryFrame) -> bool:
    """Whether it is the code of a program or of a library that uses torch, and not of torch or Python themselves."""
    name = short_name(frame)
    top = name.partition("/")[0].removesuffix(".py")
    return not (top == "torch" or top in sys.stdlib_module_names or name.startswith("<"))


@cache
def called_name(name: str) -> str:
    """What an event is named in code: `item` for a method, a function or an op of that name."""
    frame = frame_named(name)
    return frame.function if frame else name.removeprefix("aten::")
