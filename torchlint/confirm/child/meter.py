"""Charges launches, syncs and transfers to the running line. Every mode and probe of the tracer reports here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection
from typing import Any

import torch

from ...evidence.counts import Counts, Probe
from ...knowledge.ops import Cause
from .call_paths import CallPath
from .device import Running, TorchCall
from .flights import Flights
from .graphs import Graphs
from .lines import LineCounter
from .operators import tensors_in
from .protocol import ANOMALY_CHECK, REPORTED, TracedWait
from .recipes import Recipes
from .recorder import Recorder

_ORIGIN = "torchlint"


class Meter:
    def __init__(self, recorder: Recorder, lines: LineCounter, probes: Collection[Probe]) -> None:
        self.recorder, self.lines = recorder, lines
        self.running = Running()
        self.flights = Flights()
        self.graphs = Graphs(recorder, lines) if Probe.GRAPHS in probes else None
        self.recipes = Recipes(self.counts) if Probe.REBUILDS in probes else None
        self.follows_results = Probe.RESULTS in probes
        self.profiler_is_blind = False
        self._watches_debug_modes = Probe.DEBUG_MODES in probes
        self.backward: CallPath | None = None
        """Where the running backward pass was asked for."""
        self.backward_call: TorchCall | None = None

    def counts(self) -> Counts:
        """The counts of the running line."""
        return self.call_path().counts

    def call_path(self) -> CallPath:
        path = self.recorder.call_path()
        # In a thread of autograd's, the stack does not hold the line that asked for the pass.
        if not path.frames and self.backward is not None and torch._C._current_graph_task_id() != -1:
            return self.backward
        return path

    def launch(self, counts: Counts) -> None:
        self.recorder.steps.launches += 1
        counts.ops += 1
        counts.unprofiled_ops += self.profiler_is_blind
        if self._watches_debug_modes:
            counts.checked_ops += torch.is_anomaly_enabled()
            counts.blocked_ops += os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
        self.recorder.queued = True

    def describe(self, cause: Cause) -> TracedWait:
        """A sync of the running code."""
        call, frames, node = self.running.call, self.call_path().frames, torch._C._current_autograd_node()
        wait = TracedWait(frames[0] if frames else None, cause.value, "", self.recorder.library_frames(), path=frames)
        # A hook or a custom function makes calls of its own.
        if node is not None and (call is None or call is self.backward_call):
            if cause is Cause.READ and torch.is_anomaly_enabled() and torch.is_anomaly_check_nan_enabled():
                return wait._replace(op=ANOMALY_CHECK)
            return wait._replace(op=node.name(), origin=_metadata(node).get(_ORIGIN))
        return wait._replace(op=getattr(call and call.func, "__name__", ""))

    def hand_on(self, call: TorchCall, result: Any) -> None:
        """Tell the graph of a call's sync, which its backward pass may repeat."""
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in(call.args[:1] if call.func is torch.Tensor.__setitem__ else result):
                if tensor.grad_fn is not None:
                    _metadata(tensor.grad_fn)[_ORIGIN] = call.wait

    def sync(self, counts: Counts, cause: Cause, wait: TracedWait | None = None) -> None:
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

    def count_reported_sync(self) -> None:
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


def _metadata(node: Any) -> dict[str, TracedWait | None]:
    """torch's stubs give this attribute as a method."""
    found: dict[str, TracedWait | None] = node.metadata
    return found
