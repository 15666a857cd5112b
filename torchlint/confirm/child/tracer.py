"""Puts the tracer's parts together in a process that has imported torch."""

from __future__ import annotations

import importlib
import os
import threading
import traceback
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...evidence.counts import Counts, Probe
from ...knowledge.ops import Cause
from . import torch_probes
from .call_mode import CallMode
from .cuda import CheckedCuda
from .device import Device, Running
from .graphs import Graphs
from .lines import LineCounter
from .op_mode import OpMode
from .patching import Wrapper, around
from .recipes import Recipes
from .recorder import Recorder, Site
from .simulated import simulate


class Tracer:
    """There is one in a process, because it patches torch."""

    def __init__(self, device: str, recorder: Recorder, lines: LineCounter, probes: Collection[Probe]) -> None:
        self.recorder = recorder
        self.running = Running()
        self.graphs = Graphs(recorder, lines) if Probe.GRAPHS in probes else None
        self.recipes = Recipes(self.counts) if Probe.REBUILDS in probes else None
        self.profiler_is_blind = False
        self._watches_debug_modes = Probe.DEBUG_MODES in probes
        self._backward: Site | None = None
        # Kept here, because torch 2.10 and older crash on a mode that only their own stack holds.
        self._calls, self._ops = CallMode(self), OpMode(self)
        self.device: Device = CheckedCuda(self.counts) if device == "cuda" else simulate(self)
        self._follow_backward()
        self._compile_nothing()
        _hide_from_warnings()
        torch_probes.watch_explicit_syncs(self)
        if Probe.LOADERS in probes:
            torch_probes.watch_loaders(self)
        if Probe.RANKS in probes:
            torch_probes.watch_ranks(self)
        if Probe.PROFILER in probes:
            torch_probes.watch_profiler(self)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Trace this thread."""
        with self._calls, self._ops:
            yield

    def trace_every_thread(self) -> None:
        """Trace this thread from now on, and each thread that starts."""
        self._calls.__enter__()  # type: ignore[no-untyped-call]
        self._ops.__enter__()  # type: ignore[no-untyped-call]

        @around(threading.Thread, "_bootstrap_inner")
        def run(original: Wrapper, thread: threading.Thread) -> None:
            with self.tracing():
                original(thread)

    def counts(self) -> Counts:
        """The counts of the running line."""
        site = self.recorder.site()
        # CUDA runs backward in a thread of its own, whose stack does not hold the line that asked for it.
        if not site.frames and self._backward is not None and torch._C._current_graph_task_id() != -1:
            site = self._backward
        return site.counts

    def launch(self, counts: Counts) -> None:
        counts.ops += 1
        counts.unprofiled_ops += self.profiler_is_blind
        if self._watches_debug_modes:
            counts.debug_ops += torch.is_anomaly_enabled() or os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
        self.recorder.queued = True

    def sync(self, counts: Counts, cause: Cause) -> None:
        counts.causes[cause.value] += 1
        counts.drains += self.recorder.queued
        self.recorder.queued = False

    def transfer(self, counts: Counts, direction: Cause, size: int, blocking: bool) -> None:
        if size == 0:
            return
        counts.bytes += size
        counts.uploads += direction is Cause.UPLOAD
        if blocking:
            self.sync(counts, direction)
        else:
            self.recorder.queued = True

    def _follow_backward(self) -> None:
        @around(torch.autograd, "_engine_run_backward")
        def run(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
            if self.running.call is None:
                return original(*args, **kwargs)
            outer, self._backward = self._backward, self.recorder.site()
            try:
                # The mode stepped aside to run `backward`, but hooks and custom functions are the program's own code.
                with self._calls:
                    return original(*args, **kwargs)
            finally:
                self._backward = outer

    def _compile_nothing(self) -> None:
        """Compiled code has no lines to charge. Not `disable=True`, since programs read a module's `_orig_mod`."""

        @around(torch, "compile")
        def run_eagerly(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
            self.counts().compiles += 1
            importlib.import_module("torch._dynamo").config.disable = True
            if hasattr(torch.compiler, "set_stance"):
                torch.compiler.set_stance("force_eager")
            return original(*args, **kwargs | {"fullgraph": False})

        @around(torch, "cond")
        def branch(original: Wrapper, pred: Any, true_fn: Wrapper, false_fn: Wrapper, operands: Any = ()) -> Any:
            return (true_fn if pred else false_fn)(*operands)


def _hide_from_warnings() -> None:
    """A warning from torch's C++ names the innermost Python frame, which would be the tracer's."""
    own = os.path.dirname(__file__)

    @around(warnings, "_showwarnmsg")
    def show(original: Wrapper, warning: warnings.WarningMessage) -> None:
        if warning.filename.startswith(own):
            stack = (frame for frame in reversed(traceback.extract_stack()) if not frame.filename.startswith(own))
            if caller := next(stack, None):
                warning.filename, warning.lineno = caller.filename, caller.lineno or 0
        original(warning)
