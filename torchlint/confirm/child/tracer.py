"""Puts the tracer's parts together in a process that has imported torch."""

from __future__ import annotations

import functools
import importlib
import threading
import traceback
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...evidence.counts import Probe
from . import torch_probes
from .call_mode import CallMode
from .cuda import CheckedCuda
from .device import Device
from .lines import LineCounter
from .meter import Meter
from .op_mode import OpMode
from .patching import Wrapper, around
from .recorder import TRACER_FOLDER, Recorder
from .simulated import simulate


class Tracer:
    """Patches torch so that its work is counted. A process can therefore have only one."""

    def __init__(self, device: str, recorder: Recorder, lines: LineCounter, probes: Collection[Probe]) -> None:
        self.meter = meter = Meter(recorder, lines, probes)
        self.device: Device = CheckedCuda(meter.count_reported_sync) if device == "cuda" else simulate(meter)
        # Kept here, because torch 2.10 and older crash on a mode that only their own stack holds.
        self._calls, self._ops = CallMode(meter, self.device), OpMode(meter, self.device)
        self._follow_backward()
        self._follow_saved_tensors()
        self._compile_nothing()
        _hide_from_warnings()
        torch_probes.watch_explicit_syncs(meter)
        torch_probes.watch_saving(meter)
        if Probe.LOADERS in probes:
            torch_probes.watch_loaders(meter)
        if Probe.RANKS in probes:
            torch_probes.watch_ranks(meter)
        if Probe.PROFILER in probes:
            torch_probes.watch_profiler(meter)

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

    def _follow_backward(self) -> None:
        @around(torch.autograd, "_engine_run_backward")
        def run(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
            if self.meter.running.call is None:
                return original(*args, **kwargs)
            outer = self.meter.backward, self.meter.backward_call
            self.meter.backward, self.meter.backward_call = self.meter.call_path(), self.meter.running.call
            try:
                # The mode stepped aside to run `backward`, but hooks and custom functions are the program's own code.
                # CUDA would run them in a thread of autograd's, which the line counter does not reach.
                with self._calls, torch.autograd.set_multithreading_enabled(False):
                    return original(*args, **kwargs)
            finally:
                self.meter.backward, self.meter.backward_call = outer

    def _follow_saved_tensors(self) -> None:
        """The hooks of `save_on_cpu` and its like run inside an op, for which the function mode has stepped aside."""

        def traced(hook: Wrapper) -> Wrapper:
            @functools.wraps(hook)
            def run(saved: Any) -> Any:
                modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
                if self.meter.running.call is None or self._calls in modes:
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
            self.meter.counts().compiles += 1
            importlib.import_module("torch._dynamo").config.disable = True
            if hasattr(torch.compiler, "set_stance"):
                torch.compiler.set_stance("force_eager")
            return original(*args, **kwargs | {"fullgraph": False})

        @around(torch, "cond")
        def branch(original: Wrapper, pred: Any, true_fn: Wrapper, false_fn: Wrapper, operands: Any = ()) -> Any:
            return (true_fn if pred else false_fn)(*operands)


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
