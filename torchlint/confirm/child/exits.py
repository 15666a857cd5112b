"""Learns how this process ends. A pipe or a careless parent hides that from the command's exit status."""

from __future__ import annotations

import opcode
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .patching import Wrapper, around

Tracing = Callable[[FrameType, str, Any], Any]


def is_returning(frame: FrameType) -> bool:
    """A trace function is told of a return also when an exception leaves the frame."""
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


class ExitWatcher:
    def __init__(self, is_project: Callable[[str], bool]) -> None:
        self.failure = ""
        """What went wrong, as a predicate."""
        self._last_values: list[object] = []

        @around(threading, "excepthook")
        def died(original: Wrapper, error: threading.ExceptHookArgs) -> None:
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.exc_traceback))
            if error.exc_type is not SystemExit and any(map(is_project, files)):
                self.failure = f"lost a thread to {error.exc_type.__name__}"
            original(error)

    def watch(self, inner: Tracing) -> None:
        """Trace this thread with `inner`. Only a trace function is shown the `SystemExit` that ends a program."""

        def await_main(frame: FrameType, event: str, arg: object) -> Any:
            if frame.f_back is not None or frame.f_globals.get("__name__") not in ("__main__", "runpy"):
                return inner(frame, event, arg)
            self.failure = ""
            sys.settrace(inner)
            return self._follow(inner(frame, event, arg))

        self.failure = "could not start its script"
        sys.settrace(await_main)

    def exited(self, status: object) -> None:
        if status not in (0, None):
            self.failure = f"exited with status {status if isinstance(status, int) else 1}"

    def final_failure(self) -> str:
        """Python notes an uncaught exception once the main frame has ended."""
        if self._last_values and self._last_values[0] is not getattr(sys, "last_value", None):
            self.exited(1)
        return self.failure

    def _follow(self, inner: Tracing | None) -> Tracing:
        status: object = 0

        def on_event(frame: FrameType, event: str, arg: Any) -> Tracing:
            nonlocal status
            if event == "exception" and isinstance(arg[1], SystemExit):
                status = arg[1].code
            elif event == "return" and not is_returning(frame):
                self._last_values.append(getattr(sys, "last_value", None))
                self.exited(status)
            if inner is not None:
                inner(frame, event, arg)
            return on_event

        return on_event
