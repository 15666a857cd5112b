"""Runs torch.profiler over a few steps of one process of the user's program, after a warm-up."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from . import launchers
from .keepers import Keepers
from .line_marks import LineMarks
from .marks import FIRST_STEP_MARK, PROBLEM_SUFFIX, RECORDING_SUFFIX, REQUEST_FILE, UNFINISHED_MARK, Request
from .patching import Wrapper, around
from .protocol import Clock, Rhythm, Stage
from .recorder import ProjectFiles
from .rounds import MOST_CALLS, calls_a_round
from .step_limit import Patience, Stages
from .steps import Keeper
from .support import Unsupported, choose_device, is_alive
from .torch_import import AfterTorchImport

if TYPE_CHECKING:
    import torch

_LONGEST_SECONDS = 60
"""A trace grows by megabytes a second. Past this, the step that is running is the last."""
_OWN_PROFILER = (
    "The program runs torch.profiler itself, and only one can run. Switch that off, or give its trace to "
    "`torchlint profile TRACE`"
)


class RecordedProcess:
    """Steps are those of the best `Clock` so far. A recording is replaced if a better one comes."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, REQUEST_FILE), encoding="utf-8") as file:
            self._request = Request(*json.load(file))
        self._is_project = ProjectFiles(self._request.roots).__getitem__
        self._exit = os._exit
        self._models = Keepers()
        self._stop_watching_models: Callable[[], None] = lambda: None
        self._begin()

    def start(self) -> None:
        launchers.follow_children(self._folder)
        sys.meta_path.insert(0, AfterTorchImport(self._watch_torch, lambda: None, self._record_if_no_warm_up))
        atexit.register(self._leave)
        # The workers of multiprocessing leave this way, past atexit.
        os._exit = self._leave_and_exit
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        """Also in a forked child, which must leave its parent's profiler alone."""
        self._stages, self._patience = Stages(self._folder), Patience(self._folder, self._is_project)
        self._clock = Clock.NONE
        self._keeper: Keeper | None = None
        self._round: _Round | None = None
        self._counts: Counter[Keeper] = Counter()
        self._recording: _Recording | None = None
        self._is_saved = False
        _thread.start_new_thread(self._keep_watch, ())

    def _keep_watch(self) -> None:
        while is_alive(self._request.parent) and os.path.exists(self._folder):
            time.sleep(0.5)
        self._exit(1)

    def _watch_torch(self) -> None:
        import torch

        from .model_calls import watch_models
        from .step_ends import watch_backward, watch_optimizers

        try:
            choose_device("auto")
        except Unsupported as refusal:
            self._refuse(str(refusal))

        @around(torch.autograd.profiler.profile, "_prepare_trace")
        def prepare(original: Wrapper, profiler: object) -> None:
            if self._recording is None or profiler is not self._recording.profiler.profiler:
                self._refuse(_OWN_PROFILER)
            original(profiler)

        watch_optimizers(
            lambda keeper, takes_over: self._end_step(Clock.OPTIMIZER, keeper),
            lambda: self._patience.expect_optimizer(),
            self._origin,
        )
        watch_backward(lambda: self._end_step(Clock.BACKWARD, Keeper()))
        self._stop_watching_models = watch_models(self._may_end_step, self._after_model)

    def _record_if_no_warm_up(self) -> None:
        if not self._request.warm_up:
            self._record(lead=0, is_from_start=True)

    def _origin(self) -> str:
        """The same object whenever the same lines of the project are running."""
        places = ((frame.f_code.co_filename, row) for frame, row in traceback.walk_stack(sys._getframe()))
        return sys.intern(repr([place for place in places if self._is_project(place[0])]))

    def _may_end_step(self, model: torch.nn.Module) -> bool:
        """It is asked for every module's call, also while the profiler runs."""
        if self._keeper is None or self._round is None or self._round.is_sought():
            return True
        return type(model).__name__ == self._keeper.name

    def _after_model(self, model: torch.nn.Module) -> None:
        from .step_ends import calling_method

        keeper = self._models.known(model) or self._models.of_model(model, self._origin())
        if self._keeper is None or self._round is None:
            self._round = _Round(is_layer=not any(True for _ in model.children()) or bool(calling_method(model)))
        elif keeper != self._keeper:
            self._round.add_other(keeper)
            return
        elif self._round.add_own() and self._drop_recording():
            self._counts[keeper], self._is_saved = (self._round.calls - 1) // self._round.length, False
        if self._round.calls % self._round.length == 0:
            self._end_step(Clock.MODULE, keeper)

    def _end_step(self, clock: Clock, keeper: Keeper) -> None:
        """The first optimizer or model to get through the warm-up keeps the steps."""
        if clock < self._clock or _is_loader_worker():
            return
        if clock > self._clock:
            self._outrank(clock)
        if self._is_saved:
            self._stop_unless_patient()
        elif self._recording is None:
            self._counts[keeper] += 1
            # The profiler takes the last step of the warm-up for its own.
            if self._counts[keeper] >= self._request.warm_up - 1:
                self._keeper = keeper
                self._record(lead=max(self._request.warm_up - self._counts[keeper], 0))
        elif self._recording.thread == threading.get_ident():
            self._keeper = self._keeper or keeper
            self._advance(self._recording, ends_step=keeper == self._keeper)

    def _advance(self, recording: _Recording, ends_step: bool) -> None:
        left = self._request.steps - recording.steps
        is_last, is_late = ends_step and left <= 1, time.monotonic() > recording.began + _LONGEST_SECONDS
        # A recording from the start cannot be made again, and all of it may yet prove to be one step.
        if is_late or (is_last and not (recording.is_from_start and self._patience.awaits_more_than(self._clock))):
            self._save(is_whole=ends_step and left > 0)
            self._stop_unless_patient()
        elif ends_step and left > 0:
            recording.step()

    def _outrank(self, clock: Clock) -> None:
        recording = self._recording
        if recording is not None and (recording.is_from_start or not self._drop_recording()):
            recording.count_anew()
        if clock > Clock.MODULE:
            self._stop_watching_models()
            self._round = None
        self._clock, self._keeper, self._counts, self._is_saved = clock, None, Counter(), False
        self._stages.enter(Stage.STEPPING)

    def _drop_recording(self) -> bool:
        """False if one goes on. Only the thread that started it can stop it."""
        if self._recording is not None and self._recording.thread == threading.get_ident():
            self._recording.stop()
            self._recording = None
        return self._recording is None

    def _record(self, lead: int, is_from_start: bool = False) -> None:
        self._recording = _Recording(lead, self._is_project, is_from_start)
        self._recording.start()

    def _save(self, is_whole: bool) -> None:
        recording, self._recording, self._is_saved = self._recording, None, True
        if recording is None:
            return
        self._stages.enter(Stage.SAVING)
        recording.stop(is_whole)
        if recording.steps >= 0:
            path = os.path.join(self._folder, str(os.getpid()))
            recording.profiler.export_chrome_trace(path)
            os.replace(path, path + RECORDING_SUFFIX)
        self._stages.enter(Stage.STEPPING)

    def _stop_unless_patient(self) -> None:
        is_round_sought = self._round is not None and self._round.is_sought()
        if not is_round_sought and not self._patience.awaits_more_than(self._clock):
            self._stages.enter(Stage.STOPPED)
            raise SystemExit(0)

    def _refuse(self, problem: str) -> NoReturn:
        with open(os.path.join(self._folder, f"{os.getpid()}{PROBLEM_SUFFIX}"), "w", encoding="utf-8") as file:
            file.write(problem)
        self._exit(2)

    def _leave(self) -> None:
        if self._recording is not None and self._recording.thread == threading.get_ident():
            with contextlib.suppress(OSError):
                self._save(is_whole=False)
        self._stages.leave()

    def _leave_and_exit(self, status: int) -> NoReturn:
        self._leave()
        self._exit(status)


class _Round:
    """How many calls of the module that keeps the steps make one. A layer may run several times in a step."""

    def __init__(self, is_layer: bool) -> None:
        self.calls = self.length = 1
        self._is_layer, self._began = is_layer, time.monotonic()
        self._others: dict[Keeper, Rhythm] = {}

    def is_sought(self) -> bool:
        return self._is_layer and self.calls < MOST_CALLS and time.monotonic() < self._began + _LONGEST_SECONDS

    def add_other(self, layer: Keeper) -> None:
        self._others[layer] = self._others.get(layer, Rhythm()).then(self.calls, 0)

    def add_own(self) -> bool:
        """True if the round has turned out to be longer."""
        self.calls += 1
        length = round(calls_a_round(self._others.values(), (), self.calls, False)) if self.is_sought() else 1
        is_longer = length >= 2 * self.length
        self.length = length if is_longer else self.length
        return is_longer


class _Recording:
    def __init__(self, lead: int, is_project: Any, is_from_start: bool) -> None:
        """For `lead` steps the profiler only warms up."""
        import torch
        from torch.profiler import ProfilerAction

        def schedule(step: int) -> ProfilerAction:
            return ProfilerAction.WARMUP if step < lead else ProfilerAction.RECORD

        self.profiler = torch.profiler.profile(schedule=schedule, with_stack=True)
        self.thread, self.began = threading.get_ident(), time.monotonic()
        self.is_from_start = is_from_start
        self.steps = -lead
        """How many have ended since the warm-up."""
        self._new_event = torch._C._profiler._RecordFunctionFast
        self._lines = LineMarks(is_project, self._new_event)

    def start(self) -> None:
        self.profiler.start()
        if not self.steps:
            self._lines.start()

    def step(self) -> None:
        self.steps += 1
        self.profiler.step()
        if not self.steps:
            self._lines.start()

    def count_anew(self) -> None:
        """All so far was part of the step that is running."""
        if self.steps > 0:
            self.steps = 0
            self._mark(FIRST_STEP_MARK)

    def stop(self, is_whole: bool = True) -> None:
        self._lines.stop()
        if not is_whole:
            self._mark(UNFINISHED_MARK)
        self.profiler.stop()

    def _mark(self, name: str) -> None:
        with self._new_event(name):
            pass


def _is_loader_worker() -> bool:
    """A model that prepares data has no steps, and a forked worker cannot profile the GPU."""
    from torch.utils.data import get_worker_info

    return get_worker_info() is not None
