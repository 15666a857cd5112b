"""Ends a process after the steps that were asked for."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable

from .protocol import OPTIMIZER_FILE, Clock, Stage
from .recorder import Recorder, real_path
from .steps import Keeper

_MAKES_OPTIMIZER = r"\boptim\b|[oO]ptimizer|Trainer"
# For each clock, the signs in a program's text that a higher one may come, as it does after a warm-up.
_TRAINS = rf"{_MAKES_OPTIMIZER}|\bbackward\(|\bgrad\("
_SIGNS = {Clock.BACKWARD: _MAKES_OPTIMIZER, Clock.MODULE: _TRAINS, Clock.WEIGHTLESS: _TRAINS}
# For how many more steps it is awaited on such a sign, and once an optimizer exists.
_PATIENCE, _PATIENCE_WITH_OPTIMIZER = 200, 10_000


class Stages:
    """A file in the run's folder tells the parent each stage, so that it ends the rest of the program in time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.stage: Stage | None = None

    def enter(self, stage: Stage | None) -> None:
        before, self.stage = self.stage, stage
        if stage is not None:
            _touch(self._folder, f"{os.getpid()}.{stage.value}")
        if before not in (None, stage):
            with contextlib.suppress(OSError):
                os.remove(os.path.join(self._folder, f"{os.getpid()}.{before.value}"))

    def leave(self) -> None:
        """A stopped process waits to be killed. Its launcher would take an exit for the end of training, and go on."""
        if self.stage is Stage.STOPPED:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            self.enter(Stage.PARKED)
            while True:
                with contextlib.suppress(KeyboardInterrupt):
                    time.sleep(1)
        self.enter(None)


class Patience:
    """Rollouts come before the first backward pass, and accumulation before the first step of the optimizer."""

    def __init__(self, folder: str, is_project: Callable[[str], bool]) -> None:
        self._folder, self._is_project = folder, is_project
        self.spare: Counter[Clock] = Counter()
        """How many steps of each kind have been let pass."""

    def expect_optimizer(self) -> None:
        """In a file, because the processes that act for a learner have no optimizer of their own."""
        _touch(self._folder, OPTIMIZER_FILE)

    def awaits_more_than(self, clock: Clock) -> bool:
        """Whether a better kind of step may yet come. It is asked at each step past the limit."""
        if clock is Clock.OPTIMIZER:
            return False
        has_optimizer = os.path.exists(os.path.join(self._folder, OPTIMIZER_FILE))
        if has_optimizer or self.spare[clock] or self._project_says(_SIGNS[clock]):
            self.spare[clock] += 1
        return 0 < self.spare[clock] <= (_PATIENCE_WITH_OPTIMIZER if has_optimizer else _PATIENCE)

    def _project_says(self, pattern: str) -> bool:
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        own = (name for name in files if isinstance(name, str) and self._is_project(name))
        return any(re.search(pattern, line) for name in own for line in linecache.getlines(real_path(name)))


class StepLimit:
    def __init__(self, most: int | None, folder: str, recorder: Recorder, seal: Callable[[bool], None]) -> None:
        """`seal` is told whether a better kind of step was awaited in vain."""
        self._most, self._folder, self._recorder, self._seal = most, folder, recorder, seal
        self.reset()

    def reset(self) -> None:
        self._stages, self._patience = Stages(self._folder), Patience(self._folder, self._recorder.is_project)

    def expect_optimizer(self) -> None:
        if self._most is not None:
            self._patience.expect_optimizer()

    def end_step(self, clock: Clock, keeper: Keeper, takes_over: bool = False) -> None:
        steps = self._recorder.steps
        if self._most is None or clock is not steps.clock or not steps.has_had(self._most):
            steps.end(clock, keeper, takes_over)
        if self._most is None:
            return
        if self._stages.stage is None:
            self._stages.enter(Stage.STEPPING)
        if steps.has_had(self._most) and not self._patience.awaits_more_than(clock):
            self._seal(self._patience.spare[clock] > 0)
            self._stages.enter(Stage.STOPPED)
            raise SystemExit(0)

    def leave(self) -> None:
        self._stages.leave()


def _touch(folder: str, name: str) -> None:
    with contextlib.suppress(OSError):
        open(os.path.join(folder, name), "w").close()
