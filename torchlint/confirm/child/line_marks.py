"""Adds an event to the profiler's trace for each line of the project that runs. The profiler names only functions."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .marks import LINE_MARK
from .recorder import real_path


class LineMarks:
    """Of the thread that starts it. Under a debugger or a coverage tool it marks nothing."""

    def __init__(self, is_project: Callable[[str], bool], new_event: Callable[[str], Any]) -> None:
        self._is_project, self._new_event = is_project, new_event
        self._open: dict[FrameType, Any] = {}
        self._is_on = False

    def start(self) -> None:
        if sys.gettrace() is not None:
            return
        self._is_on = True
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            frame.f_trace = self._on_call(frame, "call", None)
            frame = frame.f_back
        sys.settrace(self._on_call)

    def stop(self) -> None:
        if self._is_on:
            sys.settrace(None)
        self._is_on = False
        while self._open:
            self._open.popitem()[1].__exit__(None, None, None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_event if self._is_project(frame.f_code.co_filename) else None

    def _on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if event != "exception" and (running := self._open.pop(frame, None)) is not None:
            running.__exit__(None, None, None)
        if event == "line" and self._is_on:
            code = frame.f_code
            name = f"{LINE_MARK}{real_path(code.co_filename)}({frame.f_lineno}): {code.co_name}"
            # Kineto writes a name into its JSON as it is.
            self._open[frame] = self._new_event(name.replace("\\", "/").replace('"', "'"))
            self._open[frame].__enter__()
        return self._on_event
