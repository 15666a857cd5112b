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
from collections import Counter
from typing import Any, NoReturn

from . import launchers
from .line_marks import LineMarks
from .marks import PROBLEM_SUFFIX, REQUEST_FILE, TRACE_SUFFIX, UNFINISHED_MARK, Request
from .patching import Wrapper, around
from .protocol import Clock, Stage
from .recorder import ProjectFiles
from .step_limit import Patience, Stages
from .support import Unsupported, choose_device, is_alive
from .torch_import import AfterTorchImport

_LONGEST_SECONDS = 60
"""A trace grows by megabytes a second. Past this, the next call of a model or optimizer ends the recording."""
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
        self._module_hook: Any = None
        self._begin()

    def start(self) -> None:
        launchers.follow_children(self._folder)
        sys.meta_path.insert(0, AfterTorchImport(self._watch_torch, lambda: None))
        atexit.register(self._leave)
        # The workers of multiprocessing leave this way, past atexit.
        os._exit = self._leave_and_exit
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        """Also in a forked child, which must leave its parent's profiler alone."""
        self._stages, self._patience = Stages(self._folder), Patience(self._folder, self._is_project)
        self._clock = Clock.NONE
        self._keeper: object = None
        self._counts: Counter[object] = Counter()
        self._recording: _Recording | None = None
        self._is_saved = False
        _thread.start_new_thread(self._keep_watch, ())

    def _keep_watch(self) -> None:
        while is_alive(self._request.parent) and os.path.exists(self._folder):
            time.sleep(0.5)
        self._exit(1)

    def _watch_torch(self) -> None:
        import torch
        from torch.optim.optimizer import register_optimizer_step_post_hook

        try:
            choose_device("auto")
        except Unsupported as refusal:
            self._refuse(str(refusal))

        def stepped(optimizer: object, *arguments: object) -> None:
            if not torch.compiler.is_compiling() and _depth("wrapper", "optimizer.py") <= 1:
                self._end_step(Clock.OPTIMIZER, id(optimizer))

        def called(model: torch.nn.Module, *arguments: object) -> None:
            if torch.compiler.is_compiling() or self._keeper not in (None, id(model)):
                return
            # A dataset's transforms are modules too, but have no weights.
            if _depth("_call_impl", "module.py") == 1 and any(True for _ in model.parameters()):
                self._end_step(Clock.MODULE, id(model))

        @around(torch.optim.Optimizer, "_patch_step_function")
        def build(original: Wrapper, optimizer: object) -> None:
            original(optimizer)
            self._patience.expect_optimizer()

        @around(torch.autograd, "_engine_run_backward")
        def backward(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if torch._C._current_graph_task_id() == -1:
                self._end_step(Clock.BACKWARD, Clock.BACKWARD)
            return result

        @around(torch.autograd.profiler.profile, "_prepare_trace")
        def prepare(original: Wrapper, profiler: object) -> None:
            if self._recording is None or profiler is not self._recording.profiler.profiler:
                self._refuse(_OWN_PROFILER)
            original(profiler)

        register_optimizer_step_post_hook(stepped)
        self._module_hook = torch.nn.modules.module.register_module_forward_hook(called)
        if not self._request.warm_up:
            self._record(lead=0)

    def _end_step(self, clock: Clock, keeper: object) -> None:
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
            is_whole = keeper == self._keeper and self._recording.steps + 1 >= self._request.steps
            if is_whole or time.monotonic() > self._recording.began + _LONGEST_SECONDS:
                self._save(is_whole)
                self._stop_unless_patient()
            elif keeper == self._keeper:
                self._recording.step()

    def _outrank(self, clock: Clock) -> None:
        if self._recording is not None and self._request.warm_up and self._recording.thread == threading.get_ident():
            self._recording.stop()
            self._recording = None
        elif self._recording is not None:
            self._recording.steps = 0
        if clock > Clock.MODULE:
            self._module_hook.remove()
        self._clock, self._keeper, self._counts, self._is_saved = clock, None, Counter(), False
        self._stages.enter(Stage.STEPPING)

    def _record(self, lead: int) -> None:
        self._recording = _Recording(lead, self._is_project)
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
            os.replace(path, path + TRACE_SUFFIX)
        self._stages.enter(Stage.STEPPING)

    def _stop_unless_patient(self) -> None:
        if not self._patience.awaits_more_than(self._clock):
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


class _Recording:
    def __init__(self, lead: int, is_project: Any) -> None:
        """For `lead` steps the profiler only warms up."""
        import torch
        from torch.profiler import ProfilerAction

        def schedule(step: int) -> ProfilerAction:
            return ProfilerAction.WARMUP if step < lead else ProfilerAction.RECORD

        self.profiler = torch.profiler.profile(schedule=schedule, with_stack=True)
        self.thread, self.began = threading.get_ident(), time.monotonic()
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

    def stop(self, is_whole: bool = True) -> None:
        self._lines.stop()
        if not is_whole:
            with self._new_event(UNFINISHED_MARK):
                pass
        self.profiler.stop()


def _depth(function: str, filename: str) -> int:
    """How often torch's function of this name is on the stack. One optimizer may step another, as modules call."""
    count, frame = 0, sys._getframe(1).f_back
    while frame is not None:
        count += frame.f_code.co_name == function and os.path.basename(frame.f_code.co_filename) == filename
        frame = frame.f_back
    return count


def _is_loader_worker() -> bool:
    """A model that prepares data has no steps, and a forked worker cannot profile the GPU."""
    from torch.utils.data import get_worker_info

    return get_worker_info() is not None
