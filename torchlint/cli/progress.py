"""A progress bar on a terminal, once a run has shown itself to be long."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY = 1.0
_INTERVAL = 0.1


class ProgressBar:
    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._due = time.monotonic() + _DELAY if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self) -> None:
        self._done += 1
        if self._done < self._total and time.monotonic() >= self._due:
            self._bar = self._bar or self._start()
            self._bar.update(self._bar.task_ids[0], completed=self._done, refresh=True)
            self._due = time.monotonic() + _INTERVAL

    def _start(self) -> Progress:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        # Without its own thread, because workers are forked while it is shown.
        bar = Progress(
            *("Checking", BarColumn(), MofNCompleteColumn(), "files"),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", total=self._total)
        bar.start()
        return bar
