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
    def __init__(self, of_bytes: bool = False) -> None:
        self._of_bytes = of_bytes
        self._due = time.monotonic() + _DELAY if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, stage: str, done: int, total: int) -> None:
        # A new stage is shown at once, since its first step may be long.
        if done < total and ((self._bar and not done) or time.monotonic() >= self._due):
            self._bar = self._bar or self._start()
            self._bar.update(self._bar.task_ids[0], description=stage, completed=done, total=total, refresh=True)
            self._due = time.monotonic() + _INTERVAL

    def _start(self) -> Progress:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TextColumn

        amount = (DownloadColumn(),) if self._of_bytes else (MofNCompleteColumn(), "files")
        # Without its own thread, because workers are forked while it is shown.
        bar = Progress(
            *(TextColumn("{task.description}", markup=False), BarColumn(), *amount),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("")
        bar.start()
        return bar
