"""Counts how often the flagged rows run, which tells a line that costs nothing from one that was never reached."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ...evidence.counts import Visits
from .progress import Coverage
from .protocol import Watch
from .recorder import real_path

Watched = tuple[Watch, Visits]
Leaving = Callable[[FrameType], None]
# These frames go on with a statement that an outer frame began.
_EXPRESSION_FRAMES = frozenset({"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>", "<lambda>"})


class _RowsByFile(dict[str, dict[int, list[Watched]]]):
    def __init__(self, watched: list[Watched]) -> None:
        self._watched = watched

    def __missing__(self, filename: str) -> dict[int, list[Watched]]:
        rows: dict[int, list[Watched]] = {}
        path = real_path(filename)
        for watch, visits in self._watched:
            if watch.filename == path:
                for row in range(watch.first_row, watch.last_row + 1):
                    rows.setdefault(row, []).append((watch, visits))
        self[filename] = rows
        return rows


class LineCounter:
    def __init__(self, watches: Iterable[Watch]) -> None:
        self.on_keep: Callable[[Watch, Visits, FrameType], None] | None = None
        """Called when rows that store a named value are about to run."""
        self.on_first_hit: Callable[[int], None] = lambda number: None
        """Called with the position of a watch among all, when its rows are about to run for the first time."""
        self.on_forward: Callable[[FrameType], Leaving | None] | None = None
        """Called when a function named `forward` starts. What it gives is called when that ends."""
        self.coverage: Coverage | None = None
        self.reset(watches)

    def reset(self, watches: Iterable[Watch]) -> None:
        self.watched = [(watch, Visits()) for watch in watches]
        self._rows = _RowsByFile(self.watched)
        self._numbers = {id(visits): number for number, (_, visits) in enumerate(self.watched)}

    def start(self) -> None:
        """Count from now on, in this thread and in each that starts."""
        sys.settrace(self.on_call)
        threading.settrace(self.on_call)

    def adopt(self) -> None:
        """Count in a thread that C++ started, from the lines that it is running."""
        if self.watched and sys.gettrace() is None:
            sys.settrace(self.on_call)
            frame: FrameType | None = sys._getframe()
            while frame is not None:
                if on_line := self.on_call(frame, "line", None):
                    frame.f_trace = on_line(frame, "line", None)
                frame = frame.f_back

    @contextmanager
    def counting(self, enabled: bool = True) -> Iterator[None]:
        """Count, or do not, in this thread for a while. Under a trace function all Python runs slower."""
        outer = sys.gettrace()
        sys.settrace(self.on_call if enabled else None)
        try:
            yield
        finally:
            sys.settrace(outer)

    def displaced(self) -> bool:
        """Whether something else has taken this thread's trace function."""
        return sys.gettrace() != self.on_call

    def at(self, filename: str, row: int) -> list[Watched]:
        return self._rows[filename].get(row, [])

    def on_call(self, frame: FrameType, event: str, arg: object) -> Any:
        code, follow = frame.f_code, None
        if self._rows[code.co_filename] or (self.coverage is not None and self.coverage.covers(code.co_filename)):
            # A generator that resumes keeps its place.
            follow = frame.f_trace or self._follow(frame)
        if code.co_name == "forward" and event == "call" and self.on_forward and (leave := self.on_forward(frame)):
            return _until_left(follow, leave)
        return follow

    def _follow(self, frame: FrameType) -> Any:
        code = frame.f_code
        last_row, last_offset = code.co_firstlineno if code.co_name in _EXPRESSION_FRAMES else 0, -1

        def on_line(frame: FrameType, event: str, arg: object) -> Any:
            nonlocal last_row, last_offset
            if event == "line":
                if self.coverage is not None:
                    self.coverage.ran(code.co_filename, frame.f_lineno)
                for watch, visits in self._rows[code.co_filename].get(frame.f_lineno, ()):
                    if not watch.first_row <= last_row <= watch.last_row:
                        visits.hits += 1
                        visits.compiled += watch.compiled and _is_compiled(frame)
                        if visits.hits == 1:
                            self.on_first_hit(self._numbers[id(visits)])
                        if watch.kept and self.on_keep:
                            self.on_keep(watch, visits, frame)
                    elif frame.f_lasti <= last_offset or (frame.f_lineno == last_row and last_offset >= 0):
                        # Only a jump back brings the same row twice.
                        visits.laps += 1
                last_row, last_offset = frame.f_lineno or 0, frame.f_lasti
            return on_line

        return on_line


def _until_left(inner: Any, leave: Leaving) -> Any:
    def on_event(frame: FrameType, event: str, arg: object) -> Any:
        if inner is not None:
            inner(frame, event, arg)
        if event == "return":
            leave(frame)
        return on_event

    return on_event


def _is_compiled(frame: FrameType | None) -> bool:
    """Whether the innermost of Dynamo's wrappers on the stack is that of `compile`, and not that of `disable`."""
    while frame is not None:
        is_dynamos = frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
        if is_dynamos and not {"self", "callback"}.isdisjoint(frame.f_code.co_freevars):
            # In torch 2.5, the wrapper of `disable` has no `self`.
            return type(frame.f_locals.get("self")).__name__ not in ("DisableContext", "NoneType")
        frame = frame.f_back
    return False
