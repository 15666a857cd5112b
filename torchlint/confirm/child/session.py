"""Traces one process of the user's program, from its start to its exit."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import copy
import json
import os
import sys
import threading
import time
from dataclasses import replace
from typing import NoReturn

from ...evidence.counts import Probe
from . import host_probes, launchers
from .exits import ExitWatcher
from .lines import LineCounter
from .progress import Coverage
from .protocol import PLAN_FILE, TRACE_SUFFIX, Trace, TracePlan
from .recorder import Recorder
from .step_limit import StepLimit
from .support import Unsupported, choose_device, is_alive, missing_torch
from .torch_import import AfterTorchImport
from .trial.session import Trial

_SNAPSHOT_SECONDS = 0.5
_SNAPSHOT_SHARE = 0.05
"""Of the time, the most that snapshots take. A large trace is saved less often."""


class TracedProcess:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            with open(os.path.join(folder, PLAN_FILE), encoding="utf-8") as file:
                self._plan = TracePlan.loads(file.read())
        except FileNotFoundError:
            # The run ended while this process was starting.
            os._exit(1)
        self._recorder = Recorder(self._plan.roots)
        self._lines = LineCounter(self._plan.watches)
        if self._plan.most_steps is not None:
            self._lines.coverage = Coverage(self._recorder)
        self._limit = StepLimit(self._plan.most_steps, folder, self._recorder, self._seal)
        self._ending = ExitWatcher(self._recorder.is_project)
        self._trial = Trial(self._plan.trial, self._plan.noise) if self._plan.trial else None
        self._trace = Trace()
        self._exit = os._exit

    def start(self) -> None:
        host_probes.install(self._recorder, self._plan.probes)
        launchers.follow_children(self._folder)
        launchers.watch_endings(self._signalled, self._finish)
        sys.meta_path.insert(0, AfterTorchImport(self._trace_torch, self._miss_torch))
        atexit.register(self._leave)
        # The workers of multiprocessing and of a DataLoader leave this way, past atexit.
        os._exit = self._finish_and_exit
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin_again)
        self._begin()
        # However soon this process is killed, the parent then knows which findings it may have had more to say on.
        self._lines.on_first_hit = self._note_hit
        self._lines.start()
        if Probe.STEPS in self._plan.probes:
            self._ending.watch(self._lines.on_call)

    def _begin(self) -> None:
        self._path = os.path.join(self._folder, f"{os.getpid()}-{os.urandom(4).hex()}")
        self._saving, self._is_stopping = threading.RLock(), False
        self._trace = Trace(device=self._trace.device, process=os.getpid())
        self._recorder.steps.on_first_wait = self._save
        self._save()
        # Unknown to `threading`, so a program that joins or counts its threads does not meet it.
        _thread.start_new_thread(self._keep_watch, ())

    def _begin_again(self) -> None:
        """A forked child must not report its parent's counts a second time."""
        self._recorder.reset(self._plan.roots)
        self._lines.reset(self._plan.watches)
        self._limit.reset()
        self._ending.failure = ""
        # A fork of `subprocess` is about to become another program.
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":
            self._begin()

    def _trace_torch(self) -> None:
        try:
            device = choose_device(self._plan.device)
        except Unsupported as refusal:
            self._trace.refusal = str(refusal)
            self._finish_and_exit(2)
        from .step_probes import watch_steps
        from .tracer import Tracer

        # The tracer's wrappers deepen the stack, and must not use up the program's share of it.
        sys.setrecursionlimit(2 * sys.getrecursionlimit())
        tracer = Tracer(device, self._recorder, self._lines, self._plan.probes)
        if Probe.STEPS in self._plan.probes:
            watch_steps(tracer.meter, self._limit)
        if self._trial is not None:
            self._trial.observe_torch(device)
        tracer.trace_every_thread()
        self._trace.device, self._trace.refusal = device, ""
        self._save()

    def _miss_torch(self) -> None:
        self._trace.refusal = missing_torch()

    def _keep_watch(self) -> None:
        """Save snapshots, which are all that is left of a process that is killed, and end with the run."""
        due = 0.0
        while is_alive(self._plan.parent) and os.path.exists(os.path.join(self._folder, PLAN_FILE)):
            time.sleep(_SNAPSHOT_SECONDS)
            if time.monotonic() >= due:
                began = time.thread_time()
                self._save()
                due = time.monotonic() + (time.thread_time() - began) / _SNAPSHOT_SHARE
        self._exit(1)

    def _signalled(self, process: int) -> None:
        self._trace.signalled.append(process)
        self._save()

    def _finish(self) -> None:
        if self._trace.stopped:
            return
        self._trace.finished = True
        self._trace.blind = self._lines.displaced()
        self._trace.failure = self._ending.final_failure()
        self._save()

    def _seal(self, is_early: bool) -> None:
        """What the program does as it unwinds is no part of its steps."""
        with self._saving:
            self._is_stopping = True
            self._finish()
            self._trace = replace(copy.deepcopy(self._trace), stopped=True, stopped_early=is_early)
            self._save()

    def _leave(self) -> None:
        self._finish()
        self._limit.leave()

    def _finish_and_exit(self, status: int) -> NoReturn:
        self._ending.exited(status)
        self._leave()
        self._exit(status)

    def _take_stock(self) -> None:
        trace = self._trace
        trace.phases, trace.sites = self._recorder.steps.snapshot(), self._recorder.snapshot()
        trace.load, is_cut = self._recorder.load.sides, self._is_stopping or not trace.finished
        trace.phases[-1] = replace(trace.phases[-1], is_cut=is_cut)
        if self._lines.coverage is not None:
            trace.progress = self._lines.coverage.progress(is_cut, self._is_stopping)
        trace.visits = [visits for _, visits in self._lines.watched]
        trace.group, trace.time = os.getpgrp() if os.name == "posix" else 0, time.time()
        # Under `-m`, and in a spawned worker, the script is named later.
        if not _is_file(trace.script):
            trace.script = str(next(iter(sys.argv), ""))
        trace.runs_project = (
            (_is_file(trace.script) and self._recorder.is_project(trace.script))
            or any(visits.hits for visits in trace.visits)
            or any(frames for frames, _ in trace.sites)
        )

    def _note_hit(self, watch: int) -> None:
        """Add a line to the last snapshot, which costs far less than a new one."""
        with self._saving, contextlib.suppress(OSError):
            if not self._trace.stopped:
                with open(self._path + TRACE_SUFFIX, "r+b") as file:
                    file.seek(0, os.SEEK_END)
                    file.write(b"\n%d" % watch)

    def _save(self) -> None:
        # The folder is gone if the run is over. The program must not fail for that.
        with self._saving, contextlib.suppress(OSError):
            if not self._trace.stopped:
                self._take_stock()
            with open(self._path, "w", encoding="utf-8") as file:
                file.write(json.dumps(self._trace.to_json()))
            os.replace(self._path, self._path + TRACE_SUFFIX)


def _is_file(script: str) -> bool:
    return bool(script) and not script.startswith("-")
