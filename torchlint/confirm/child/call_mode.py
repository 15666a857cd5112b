"""Counts the calls that leave no trace among the ATen ops, and lets the simulated device rewrite its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.overrides import TorchFunctionMode

from ...evidence.counts import Counts
from ...knowledge import dtypes, ops
from ...knowledge.ops import Cause
from . import notes, results, syncs, waste
from .device import Device, TorchCall
from .meter import Meter

_READS = ("tolist", "__repr__", "__format__", "__float__", "__int__", "__index__")


class CallMode(TorchFunctionMode):
    def __init__(self, meter: Meter, device: Device) -> None:
        self._meter, self._device = meter, device

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if types and any(issubclass(kind, Proxy) for kind in types):
            return func(*args, **kwargs or {})  # FX only records the call. It runs with the graph.
        meter = self._meter
        running, call = meter.running, TorchCall(func, args, dict(kwargs or ()))
        if meter.backward is not None:
            # Deeply nested passes get a thread of autograd's all the same.
            meter.lines.adopt()
        outer, running.call = running.call, call
        try:
            observe = _OBSERVERS.get(func)
            result = observe(self, call) if observe else self._device.run(call)
        finally:
            running.call = outer
        if call.wait is not None:
            meter.hand_on(call, result)
        if meter.graphs is not None:
            meter.graphs.recorded(result)
        return result

    def _read(self, call: TorchCall) -> Any:
        """`tolist` and printing read memory directly, and the others do so when a legacy constructor calls them."""
        call.muted = True
        result = self._device.run(call)
        self._count_read(call.args[0], whole=call.func is Tensor.tolist)
        return result

    def _count_read(self, tensor: Tensor, whole: bool = False) -> None:
        meter, counts = self._meter, self._meter.counts()
        waste.read(tensor)
        results.read(tensor)
        if self._device.holds(tensor):
            if meter.flights.follows_gpu_memory():
                meter.flights.run([tensor], [], counts)
            meter.sync(counts, Cause.READ)
            counts.bytes += tensor.nbytes if whole else 0
        else:
            self._read_on_host(tensor, counts)
            meter.flights.access(tensor, counts)

    def _read_on_host(self, tensor: Tensor, counts: Counts) -> None:
        counts.host_reads += 1
        counts.strays += self._device.is_stray(tensor)

    def _share_with_numpy(self, call: TorchCall) -> Any:
        meter = self._meter
        result, tensor, counts = self._device.run(call), call.args[0], meter.counts()
        if self._device.holds(tensor):
            return result
        self._read_on_host(tensor, counts)
        # NumPy can now write to it unseen.
        notes.note(tensor).copies = None
        if call.func is Tensor.numpy:
            return meter.flights.lend(tensor, result, self._device.is_pinned(tensor), meter.counts)
        notes.note(tensor).lent = True
        meter.flights.access(tensor, counts)
        return result

    def _convert(self, call: TorchCall) -> Any:
        source, result = call.args[0], self._device.run(call)
        if result is source:
            counts = self._meter.counts()
            if self._device.holds(source):
                counts.noop_casts += 1
            else:
                self._read_on_host(source, counts)
        return result

    def _multiply(self, call: TorchCall) -> Any:
        meter = self._meter
        result, counts = self._device.run(call), meter.counts()
        if isinstance(result, Tensor) and result.grad_fn is not None and self._device.holds(result):
            wait = meter.describe(Cause.CHECK)
            result.grad_fn.register_prehook(lambda _: meter.sync(counts, Cause.CHECK, wait))
        return result

    def _cross_entropy(self, call: TorchCall) -> Any:
        meter = self._meter
        result, target = self._device.run(call), call.args[1]
        is_mean = call.kwargs.get("reduction") == "mean" and not target.is_floating_point()
        if is_mean and syncs.waits("cross_entropy", call.kwargs) and self._device.holds(result):
            meter.sync(meter.counts(), Cause.CHECK)
        return result

    def _one_hot(self, call: TorchCall) -> Any:
        result = self._device.run(call)
        if self._meter.follows_results:
            notes.note(result).form = "one_hot"
        return result

    def _construct(self, call: TorchCall) -> Any:
        is_method = call.func in (Tensor.new_tensor, Tensor.new)
        data = call.args[is_method] if len(call.args) > is_method else call.kwargs.get("data", call.kwargs.get("obj"))
        result = self._device.run(call)
        if isinstance(data, (list, tuple, range)) and not isinstance(data, torch.Size):
            self._meter.counts().elements += result.numel()
            for tensor in _tensors_under(data):
                self._count_read(tensor)
        return result


# Made on import, so that its keys are torch's own functions, which the simulated device may later wrap.
_OBSERVERS: dict[Any, Callable[[CallMode, TorchCall], Any]] = {
    **{getattr(Tensor, name): CallMode._read for name in _READS},
    **{getattr(Tensor, name): CallMode._convert for name in (*dtypes.CAST_METHODS, *ops.MOVES - {"cuda"})},
    **dict.fromkeys((Tensor.numpy, Tensor.__array__), CallMode._share_with_numpy),
    **{getattr(torch, name): CallMode._construct for name in ops.FROM_DATA},
    **dict.fromkeys((Tensor.new_tensor, Tensor.new), CallMode._construct),
    # Under a dispatch mode, ATen takes other branches in these, which do not wait.
    **{getattr(owner, name): CallMode._multiply for name in ops.BACKWARD_WAITS for owner in (torch, Tensor)},
    torch.nn.functional.cross_entropy: CallMode._cross_entropy,
    torch.nn.functional.one_hot: CallMode._one_hot,
}


def _tensors_under(data: Sequence[Any]) -> Iterator[Tensor]:
    if any(issubclass(kind, (Tensor, list, tuple)) for kind in set(map(type, data))):
        for member in data:
            if isinstance(member, Tensor):
                yield member
            elif isinstance(member, (list, tuple)):
                yield from _tensors_under(member)
