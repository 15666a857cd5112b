"""Notes how far a process has come, so that the parent can tell what a limit on steps has left out."""

from __future__ import annotations

import sys
import traceback
from collections import Counter, defaultdict
from types import FrameType

from .protocol import Progress
from .recorder import TRACER_FOLDER, Recorder, real_path


class Coverage:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.covers = recorder.is_project
        self._rows: dict[tuple[str, int], int] = {}
        """For each row that has run, how many steps had ended when it last did."""
        self._runs: Counter[tuple[str, int]] = Counter()

    def ran(self, filename: str, row: int) -> None:
        self._runs[filename, row] += 1
        self._rows[filename, row] = self._recorder.steps.ends

    def progress(self, is_running: bool, at_a_step: bool) -> Progress:
        """`at_a_step` says that this thread has just ended one."""
        ran: dict[str, list[tuple[int, int]]] = defaultdict(list)
        recent: dict[str, list[int]] = defaultdict(list)
        began = max(self._recorder.steps.began, 1)
        for (filename, row), ends in self._rows.copy().items():
            ran[real_path(filename)].append((row, self._runs[filename, row]))
            if ends >= began:
                recent[real_path(filename)].append(row)
        threads = sys._current_frames().values() if is_running else ()
        stacks = [self._stack(frame, is_own=True) for frame in threads]
        return Progress(stacks, self._stack(sys._getframe(), is_own=False) if at_a_step else [], ran, recent)

    def _stack(self, innermost: FrameType, is_own: bool) -> list[tuple[str, int]]:
        frames = [(frame.f_code.co_filename, row) for frame, row in traceback.walk_stack(innermost)]
        return [
            (real_path(filename), row or 0)
            for filename, row in reversed(frames)
            if self.covers(filename) is is_own and not filename.startswith(TRACER_FOLDER)
        ]
