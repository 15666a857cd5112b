"""Counts ATen ops, casts, transfers and syncs. It sees backward passes and TorchScript, which no function mode does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...evidence.counts import Counts
from ...knowledge import ops
from ...knowledge.ops import Cause
from . import mixing, notes, results, syncs, waste
from .device import Device, TorchCall
from .meter import Meter
from .operators import Operator, Operators, rewrap_numbers, run_composite, tensors_in, wraps_tensors

_OPERATORS = Operators()
_COPIES = frozenset({"_to_copy", "copy_"})
_TAKE_A_SHAPE = ops.LIKE_FACTORIES | ops.NEW_FACTORIES


class OpMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, meter: Meter, device: Device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._meter, self._device = meter, device

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Compilation is off in a traced process, and skipping it costs an import of dynamo and a wrapper on every op.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if types and any(map(wraps_tensors, types)):
            # It first turns the op into ops on the tensors inside it.
            return NotImplemented
        operator, kwargs = _OPERATORS[func], kwargs or {}
        with torch._C.DisableTorchFunction():
            if operator.composite and not any(tensor.is_nested for tensor in tensors_in(args)):
                with self:
                    return run_composite(func, args, kwargs)
            device = self._device
            try:
                result = device.make(func, args, kwargs) if operator.takes_device else func(*args, **kwargs)
            except RuntimeError:
                if (wrapped := rewrap_numbers(func, args)) is not None:
                    return func(*wrapped, **kwargs)
                if (result := device.recover(operator, func, args, kwargs)) is NotImplemented:
                    raise
            if operator.name == "lift_fresh":
                self._lifted(operator, result)
            elif operator.fresh or not operator.free:
                self._observe(operator, args, kwargs, result)
        return result

    def _observe(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        meter = self._meter
        device, call = self._device, meter.running.call
        inputs = tensors_in([*args, *kwargs.values()] if kwargs else args)
        sides = [device.holds(tensor) for tensor in inputs]
        from_device = True in sides
        if operator.fresh:
            device.place(operator, call, inputs, result, sides)
        if call is not None and call.muted:
            return
        causes = syncs.causes(operator, call, args, kwargs, device.holds) if from_device else []
        if operator.free and not causes and operator.name != "_local_scalar_dense":
            return
        counts = meter.counts()
        if not from_device:
            counts.strays += any(map(device.is_stray, inputs))
        if operator.free and not causes:
            counts.host_reads += 1
            meter.flights.access(inputs[0], counts)
            return
        on_device = from_device or (not inputs and any(map(device.holds, tensors_in(result))))
        copies_across = operator.name == "_foreach_copy_" and from_device and False in sides
        if (on_device or operator.name in _COPIES) and meter.flights.follows_gpu_memory():
            self._used_on_gpu(operator, inputs, operator.edited(args, kwargs), result, counts)
        if copies_across:
            for target, source in zip(args[0], args[1], strict=True):
                self._copied(True, (target, source, *args[2:]), kwargs, target, counts)
        elif operator.name in _COPIES:
            self._copied(operator.name == "copy_", args, kwargs, result, counts)
        elif not on_device:
            counts.host_ops += 1
        elif not operator.free:
            meter.launch(counts)
            counts.mixed += False in sides and mixing.is_rejected(operator, call, args, kwargs, device)
        if operator.draws:
            counts.draws += on_device
            counts.host_draws += not on_device
        waste.follow(operator, inputs, args, kwargs, result, counts, on_device)
        if not operator.free and operator.name not in _COPIES:
            meter.recorder.computed(operator.name, inputs, on_device, meter.backward is not None)
        if meter.follows_results and on_device and meter.backward is None:
            results.follow(operator.name, inputs, result, counts)
        if meter.recipes is not None:
            meter.recipes.follow(operator, inputs, args, kwargs, result, counts)
        for cause in causes:
            meter.sync(counts, cause)
        if meter.flights.is_used and False in sides and operator.name not in _COPIES and not copies_across:
            self._used_on_host(operator, inputs, args, kwargs, counts)

    def _used_on_gpu(
        self, operator: Operator, inputs: list[torch.Tensor], edited: list[torch.Tensor], result: Any, counts: Counts
    ) -> None:
        meter, holds = self._meter, self._device.holds
        read = [] if operator.name in _TAKE_A_SHAPE else list(filter(holds, inputs))
        written = list(filter(holds, [*edited, *(tensors_in(result) if operator.fresh else ())]))
        is_upload = operator.name in (*_COPIES, "_foreach_copy_") and not all(map(holds, inputs))
        # Autograd runs each op on the stream of its forward op, and orders those streams itself.
        meter.flights.run(read, written, counts, is_upload, may_race=meter.backward is None)

    def _used_on_host(
        self,
        operator: Operator,
        inputs: list[torch.Tensor],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        counts: Counts,
    ) -> None:
        if operator.name in _TAKE_A_SHAPE:
            return
        edited = {id(tensor) for tensor in operator.edited(args, kwargs)}
        for tensor in inputs:
            self._meter.flights.access(tensor, counts, id(tensor) in edited)

    def _copied(
        self, in_place: bool, args: Sequence[Any], kwargs: dict[str, Any], result: torch.Tensor, counts: Counts
    ) -> None:
        meter, holds, flights = self._meter, self._device.holds, self._meter.flights
        source = args[1] if in_place else args[0]
        blocking = not (args[2] if in_place and len(args) > 2 else kwargs.get("non_blocking"))
        if not isinstance(source, torch.Tensor) or source.is_meta or result.is_meta:
            return
        if holds(source) and holds(result):
            meter.launch(counts)
            if source.dtype != result.dtype and not in_place and not _is_fused(meter.running.call, source, result):
                waste.cast(source, result, counts)
        elif holds(result):
            waste.upload(source, counts)
            is_pinned = self._device.is_pinned(source)
            counts.blocking_pinned_uploads += blocking and is_pinned
            # A blocking copy converts on the host, and the other kind on the device.
            sent = result if blocking else source
            counts.float_uploads += sent.is_floating_point()
            counts.widened_uploads += sent.is_floating_point() and waste.is_bytes(source)
            flights.access(source, counts, is_queued=sent.dtype == source.dtype)
            if is_pinned:
                flights.start(source, False, counts)
            meter.transfer(counts, Cause.UPLOAD, result.numel() * sent.element_size(), blocking)
        elif holds(source):
            sent = source if blocking else result
            counts.float_downloads += sent.is_floating_point()
            flights.access(result, counts, edits=True, is_queued=True)
            if not blocking:
                flights.start(result, True, counts)
                # For this, `to` allocates pinned memory.
                notes.note(result).pinned |= not in_place
            meter.transfer(counts, Cause.DOWNLOAD, result.numel() * sent.element_size(), blocking)
        else:
            counts.host_ops += 1
            flights.access(source, counts)
            flights.access(result, counts, edits=True)

    def _lifted(self, operator: Operator, tensor: torch.Tensor) -> None:
        """A tensor built from Python data. If it is bound for CUDA, the upload was hidden from this mode."""
        meter = self._meter
        call = meter.running.call
        if call is not None and call.muted:
            return
        if call is not None:
            self._device.lift(call, tensor)
        if self._device.holds(tensor):
            meter.transfer(meter.counts(), Cause.UPLOAD, tensor.nbytes, blocking=True)
        # The legacy constructors bypass the function mode. Memory that NumPy lent cannot be resized.
        if call is None and tensor.untyped_storage().resizable():
            meter.counts().elements += tensor.numel()
            self._device.place(operator, None, [], tensor, [])


def _is_fused(call: TorchCall | None, source: torch.Tensor, result: torch.Tensor) -> bool:
    """CUDA's softmax widens float16 as it reads, where the CPU's casts first."""
    name = getattr(call and call.func, "__name__", "")
    return name.endswith("softmax") and (source.dtype, result.dtype) == (torch.float16, torch.float32)
