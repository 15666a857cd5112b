"""Gives CUDA calls to the CPU, and decides which side each new tensor is on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _device as default_device

from ....knowledge.ops import Cause
from .. import notes
from ..device import Device, TorchCall
from ..meter import Meter
from ..operators import Operator, tensors_in
from . import autocast, legacy, moves
from .sides import CPU, asks_for_cuda, for_cpu, holds, is_stray, lose, names_cuda, own, put
from .unsimulated import Unsimulated

# What the questions about a tensor's side answer on the device.
_ANSWERS: dict[Any, Callable[[], Any]] = {
    Tensor.device.__get__: own,
    Tensor.is_cuda.__get__: lambda: True,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: lambda: False,  # type: ignore[attr-defined]
    **dict.fromkeys((Tensor.get_device, torch.get_device), lambda: own().index),
}
_FACTORIES = default_device._device_constructors()
_NARROW = (torch.float16, torch.bfloat16)
_NOT_NARROW_ON_THE_CPU = frozenset({"avg_pool3d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"})
_SUBSCRIPTS = (Tensor.__getitem__, Tensor.__setitem__)
# Ops and functions whose second result, a tensor of lengths, stays on the host.
_LENGTHS_ON_HOST = (torch._pack_padded_sequence, torch._pad_packed_sequence)


class SimulatedDevice(Device):
    holds = staticmethod(holds)
    is_stray = staticmethod(is_stray)

    def __init__(self, meter: Meter, unsimulated: Unsimulated) -> None:
        self._meter, self._unsimulated = meter, unsimulated
        self._handlers: dict[Any, Callable[[TorchCall], Any]] = {
            **moves.HANDLERS,
            **dict.fromkeys(_ANSWERS, _answer),
            **dict.fromkeys(_LENGTHS_ON_HOST, _keep_lengths_on_host),
            **dict.fromkeys((Tensor.numpy, Tensor.__array__), self._to_numpy),
            torch.nn.functional.one_hot: self._one_hot,
            **dict.fromkeys((torch.quantile, torch.nanquantile, Tensor.quantile, Tensor.nanquantile), self._unchecked),
            torch.device: _name_device,
            Tensor.__repr__: _show,
            Tensor.is_pinned: lambda call: self.is_pinned(call.args[0]),
            Tensor.pin_memory: self._pin,
            Tensor.__cuda_array_interface__.__get__: self._to_cuda_array,
        }

    def is_pinned(self, tensor: Tensor) -> bool:
        return notes.note(tensor).pinned

    def run(self, call: TorchCall) -> Any:
        if torch.is_autocast_enabled("cpu"):
            return autocast.apart_from_the_cpus(lambda: self._run(call), [*call.args, *call.kwargs.values()])
        return self._run(call)

    def _run(self, call: TorchCall) -> Any:
        func, kwargs = call.func, call.kwargs
        # The mode that supplies the default device lies under the tracer's, where it would ask the CPU for CUDA.
        if default_device.CURRENT_DEVICE is not None and func in _FACTORIES and kwargs.get("device") is None:
            kwargs["device"] = _default_device()
        if func in self._handlers:
            return self._handlers[func](call)
        if not kwargs:
            return func(*call.args)
        if kwargs.get("device") is not None:
            call.to_device = asks_for_cuda(kwargs["device"])
            if call.to_device:
                kwargs["device"] = CPU
        pinned = kwargs.pop("pin_memory", False)
        result = func(*call.args, **kwargs)
        if pinned:
            notes.note(result).pinned = True
        return result

    def make(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """CUDA gets this far from TorchScript, and from a function that no mode sees."""
        on_host, options = for_cpu(args, kwargs)
        if (device := options.get("device")) is not None and device.type not in ("cpu", "meta"):
            self._unsimulated.note(f"the {device.type} device")
        result = func(*on_host, **options)
        if any(map(names_cuda, (*args, *kwargs.values()))):
            put(result, True)
        return result

    def recover(self, operator: Operator, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        inputs = tensors_in([*args, *kwargs.values()])
        if not any(map(holds, inputs)) or not hasattr(func, "_schema"):
            return NotImplemented
        if inputs[0].dtype in _NARROW and operator.name.removesuffix("_backward") in _NOT_NARROW_ON_THE_CPU:
            wide = [each.float() if isinstance(each, Tensor) else each for each in args]
            return func(*wide, **kwargs).to(inputs[0].dtype)
        is_dense = all(each.layout is torch.strided and not each.is_nested and not each.is_quantized for each in inputs)
        if is_dense and not torch._C._dispatch_has_computed_kernel_for_dispatch_key(func.name(), "CPU"):
            self._unsimulated.refuse(f"the CUDA kernel {func.name()}")
        return NotImplemented

    def lift(self, call: TorchCall, tensor: Tensor) -> None:
        """A list or an array in an index is built beside the indexed tensor. A number that is stored is not."""
        if call.func in _SUBSCRIPTS and holds(call.args[0]):
            stores_number = len(call.args) > 2 and not isinstance(call.args[2], Tensor)
            put(tensor, tensor.dim() > 0 or not stores_number)

    def place(
        self, operator: Operator, call: TorchCall | None, inputs: Sequence[Tensor], result: Any, sides: list[bool]
    ) -> None:
        from_device = True in sides
        if call is not None and call.to_device is not None:
            put(result, call.to_device)
        elif call is not None and call.side_of is not None and not inputs:
            for tensor in tensors_in(result):
                put(tensor, call.side_of(tensor))
        elif from_device and operator.name.startswith("_foreach_"):
            # An optimizer's lists mix its parameters with step counters that live on the host.
            # The list that the results stand for comes first.
            for side, made in zip(sides, result or (), strict=False):
                put(made, side)
        elif from_device or (not inputs and call is not None and _inherits_side(call)):
            put(result, True)
        elif any(map(is_stray, inputs)) or (not inputs and call is None and not legacy.builds_on_host()):
            # Compiled code asks for the device of one of its tensors, and is told the CPU.
            lose(result)

    def _one_hot(self, call: TorchCall) -> Any:
        """The CPU reads the extremes to check them. CUDA reads one only where it must find the width."""
        result = self._unchecked(call)
        if holds(result) and (call.args[1] if len(call.args) > 1 else call.kwargs.get("num_classes", -1)) == -1:
            self._meter.sync(self._meter.counts(), Cause.SHAPE)
        return result

    def _unchecked(self, call: TorchCall) -> Any:
        """One op, where the CPU also reads values for a check that CUDA leaves out."""
        call.muted = holds(call.args[0] if call.args else call.kwargs["input"])
        result = call.func(*call.args, **call.kwargs)
        if call.muted:
            self._meter.launch(self._meter.counts())
        return result

    def _pin(self, call: TorchCall) -> Tensor:
        tensor: Tensor = call.args[0]
        if holds(tensor):
            # CUDA would raise.
            self._meter.counts().mixed += 1
        elif not self.is_pinned(tensor):
            tensor = tensor.clone()
            notes.note(tensor).pinned = True
        return tensor

    def _to_cuda_array(self, call: TorchCall) -> Any:
        if holds(call.args[0]):
            self._unsimulated.note("code that takes GPU memory from torch, such as CuPy or Numba")
        return call.func(*call.args)

    def _to_numpy(self, call: TorchCall) -> Any:
        tensor = call.args[0]
        if not holds(tensor):
            return call.func(*call.args, **call.kwargs)
        # CUDA would raise without `force`. Going on gives the rest of the report, which names this line.
        self._meter.counts().mixed += not call.kwargs.get("force")
        return call.func(moves.move(call, tensor, to_device=False), *call.args[1:], **call.kwargs)


def _inherits_side(call: TorchCall) -> bool:
    """Whether an op with no tensor input is the scratch space of a call on device tensors, as in `one_hot`."""
    if call.func in _FACTORIES:
        return False
    return any(map(holds, tensors_in([*call.args, *call.kwargs.values()])))


def _default_device() -> torch.device | None:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return next((mode.device for mode in modes if isinstance(mode, default_device.DeviceContext)), None)


def _answer(call: TorchCall) -> Any:
    return _ANSWERS[call.func]() if holds(call.args[0]) else call.func(*call.args)


def _name_device(call: TorchCall) -> torch.device:
    if len(call.args) == 1 and type(call.args[0]) is int:
        return torch.device("cuda", call.args[0])
    return torch.device(*call.args, **call.kwargs)


def _show(call: TorchCall) -> str:
    text: str = call.func(*call.args, **call.kwargs)
    if not holds(call.args[0]):
        return text
    end = text.rfind("]") + 1 if call.args[0].dim() else min(index for index in map(text.find, ",)") if index >= 0)
    return f"{text[:end]}, device='{own()}'{text[end:]}"


def _keep_lengths_on_host(call: TorchCall) -> Any:
    data, lengths = call.func(*call.args, **call.kwargs)
    put(lengths, False)
    return data, lengths
