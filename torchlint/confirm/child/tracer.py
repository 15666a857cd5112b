"""Puts the tracer's parts together in a process that has imported torch."""

from __future__ import annotations

import functools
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
from .device import Call, Device, Running
from .flights import Flights
from .graphs import Graphs
from .lines import LineCounter
from .op_mode import OpMode
from .operators import tensors_in
from .patching import Wrapper, around
from .protocol import ANOMALY_CHECK, REPORTED, Wait
from .recipes import Recipes
from .recorder import TRACER_FOLDER, Recorder, Site
from .simulated import simulate

_ORIGIN = "torchlint"


class Tracer:
    """There is one in a process, because it patches torch."""

    def __init__(self, device: str, recorder: Recorder, lines: LineCounter, probes: Collection[Probe]) -> None:
        self.recorder, self.lines = recorder, lines
        self.running = Running()
        self.flights = Flights()
        self.graphs = Graphs(recorder, lines) if Probe.GRAPHS in probes else None
        self.recipes = Recipes(self.counts) if Probe.REBUILDS in probes else None
        self.profiler_is_blind = False
        self._watches_debug_modes = Probe.DEBUG_MODES in probes
        self.backward: Site | None = None
        """Where the running backward pass was asked for."""
        self._backward_call: Call | None = None
        # Kept here, because torch 2.10 and older crash on a mode that only their own stack holds.
        self._calls, self._ops = CallMode(self), OpMode(self)
        self.device: Device = CheckedCuda(self._reported) if device == "cuda" else simulate(self)
        self._follow_backward()
        self._follow_saved_tensors()
        self._compile_nothing()
        _hide_from_warnings()
        torch_probes.watch_explicit_syncs(self)
        torch_probes.watch_saving(self)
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
        return self._site().counts

    def _site(self) -> Site:
        site = self.recorder.site()
        # In a thread of autograd's, the stack does not hold the line that asked for the pass.
        if not site.frames and self.backward is not None and torch._C._current_graph_task_id() != -1:
            return self.backward
        return site

    def launch(self, counts: Counts) -> None:
        self.recorder.steps.launches += 1
        counts.ops += 1
        counts.unprofiled_ops += self.profiler_is_blind
        if self._watches_debug_modes:
            counts.debug_ops += torch.is_anomaly_enabled() or os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
        self.recorder.queued = True

    def describe(self, cause: Cause) -> Wait:
        """A sync of the running code."""
        call, frames, node = self.running.call, self._site().frames, torch._C._current_autograd_node()
        wait = Wait(frames[0] if frames else None, cause.value, "", self.recorder.library_frames(), path=frames)
        # A hook or a custom function makes calls of its own.
        if node is not None and (call is None or call is self._backward_call):
            if cause is Cause.READ and torch.is_anomaly_enabled() and torch.is_anomaly_check_nan_enabled():
                return wait._replace(op=ANOMALY_CHECK)
            return wait._replace(op=node.name(), origin=_metadata(node).get(_ORIGIN))
        return wait._replace(op=getattr(call and call.func, "__name__", ""))

    def hand_on(self, call: Call, result: Any) -> None:
        """Tell the graph of a call's sync, which its backward pass may repeat."""
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in(call.args[:1] if call.func is torch.Tensor.__setitem__ else result):
                if tensor.grad_fn is not None:
                    _metadata(tensor.grad_fn)[_ORIGIN] = call.wait

    def sync(self, counts: Counts, cause: Cause, wait: Wait | None = None) -> None:
        """The CPU waits for the current stream. An explicit sync says itself which copies it lands."""
        if cause is not Cause.EXPLICIT:
            self.flights.land(self.flights.progress(), counts, is_explicit=False)
        wait = wait or self.describe(cause)
        if self.running.call is not None:
            self.running.call.wait = wait
        self.recorder.steps.waited(wait, self.recorder.queued)
        counts.causes[cause.value] += 1
        counts.drains += self.recorder.queued
        self.recorder.queued = False

    def _reported(self) -> None:
        """CUDA has reported a sync, which the tracer may or may not count too."""
        self.counts().cuda_syncs += 1
        wait = self.describe(Cause.CHECK)
        via = tuple(frame for frame in wait.via if frame.filename != warnings.__file__)
        self.recorder.steps.waited(wait._replace(cause=REPORTED, via=via, origin=None), self.recorder.queued)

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
            outer = self.backward, self._backward_call
            self.backward, self._backward_call = self._site(), self.running.call
            try:
                # The mode stepped aside to run `backward`, but hooks and custom functions are the program's own code.
                # CUDA would run them in a thread of autograd's, which the line counter does not reach.
                with self._calls, torch.autograd.set_multithreading_enabled(False):
                    return original(*args, **kwargs)
            finally:
                self.backward, self._backward_call = outer

    def _follow_saved_tensors(self) -> None:
        """The hooks of `save_on_cpu` and its like run inside an op, for which the function mode has stepped aside."""

        def traced(hook: Wrapper) -> Wrapper:
            @functools.wraps(hook)
            def run(saved: Any) -> Any:
                if self.running.call is None or self._calls in torch.overrides._get_current_function_mode_stack():  # type: ignore[no-untyped-call]
                    return hook(saved)
                with self._calls:
                    return hook(saved)

            return run

        @around(torch._C._autograd, "_push_saved_tensors_default_hooks")
        def push(original: Wrapper, pack: Wrapper, unpack: Wrapper) -> None:
            original(traced(pack), traced(unpack))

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


def _metadata(node: Any) -> dict[str, Wait | None]:
    """torch's stubs give this attribute as a method."""
    found: dict[str, Wait | None] = node.metadata
    return found


def _hide_from_warnings() -> None:
    """A warning from torch's C++ names the innermost Python frame, which would be the tracer's."""

    @around(warnings, "_showwarnmsg")
    def show(original: Wrapper, warning: warnings.WarningMessage) -> None:
        if warning.filename.startswith(TRACER_FOLDER):
            stack = (
                frame for frame in reversed(traceback.extract_stack()) if not frame.filename.startswith(TRACER_FOLDER)
            )
            if caller := next(stack, None):
                warning.filename, warning.lineno = caller.filename, caller.lineno or 0
        original(warning)
