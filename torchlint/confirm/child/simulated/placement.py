"""Gives CUDA calls to the CPU, and decides which side each new tensor is on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils import _device as default_device

from ....knowledge.ops import Cause
from .. import notes
from ..device import Call, Device
from ..operators import Operator, tensors_in
from . import moves
from .sides import CPU, CUDA, holds, means_cuda, put

if TYPE_CHECKING:
    from ..tracer import Tracer

# What the questions about a tensor's side answer on the device.
_ANSWERS: dict[Any, Any] = {
    Tensor.device.__get__: CUDA,
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    Tensor.get_device: 0,
    torch.get_device: 0,
}
_FACTORIES = default_device._device_constructors()
# Ops and functions whose second result, a tensor of lengths, stays on the host.
_LENGTHS_ON_HOST = (torch._pack_padded_sequence, torch._pad_packed_sequence)


class SimulatedDevice(Device):
    holds = staticmethod(holds)

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._handlers: dict[Any, Callable[[Call], Any]] = {
            **moves.HANDLERS,
            **dict.fromkeys(_ANSWERS, _answer),
            **dict.fromkeys(_LENGTHS_ON_HOST, _keep_lengths_on_host),
            **dict.fromkeys((Tensor.numpy, Tensor.__array__), self._to_numpy),
            torch.nn.functional.one_hot: self._one_hot,
            torch.device: _name_device,
            Tensor.__repr__: _show,
            Tensor.is_pinned: lambda call: self.is_pinned(call.args[0]),
            Tensor.pin_memory: _pin,
        }

    def is_pinned(self, tensor: Tensor) -> bool:
        return notes.note(tensor).pinned

    def run(self, call: Call) -> Any:
        func, kwargs = call.func, call.kwargs
        # The mode that supplies the default device lies under the tracer's, where it would ask the CPU for CUDA.
        if default_device.CURRENT_DEVICE is not None and func in _FACTORIES and kwargs.get("device") is None:
            kwargs["device"] = _default_device()
        if func in self._handlers:
            return self._handlers[func](call)
        if not kwargs:
            return func(*call.args)
        if kwargs.get("device") is not None:
            call.to_device = means_cuda(kwargs["device"])
            if call.to_device:
                kwargs["device"] = CPU
        pinned = kwargs.pop("pin_memory", False)
        result = func(*call.args, **kwargs)
        if pinned:
            notes.note(result).pinned = True
        return result

    def place(self, operator: Operator, call: Call | None, args: Sequence[Any], result: Any, from_device: bool) -> None:
        if call is not None and call.to_device is not None:
            put(result, call.to_device)
        elif from_device and operator.name.startswith("_foreach_"):
            # An optimizer's lists mix its parameters with step counters that live on the host.
            for source, made in zip(next(each for each in args if isinstance(each, list)), result or (), strict=False):
                put(made, holds(source))
        elif from_device or (call is not None and _inherits_side(call, args)):
            put(result, True)

    def _one_hot(self, call: Call) -> Any:
        """The CPU reads the extremes to check them. CUDA reads one only where it must find the width."""
        if not holds(call.args[0] if call.args else call.kwargs["input"]):
            return call.func(*call.args, **call.kwargs)
        call.muted = True
        result = call.func(*call.args, **call.kwargs)
        counts = self._tracer.counts()
        self._tracer.launch(counts)
        if (call.args[1] if len(call.args) > 1 else call.kwargs.get("num_classes", -1)) == -1:
            self._tracer.sync(counts, Cause.SHAPE)
        return result

    def _to_numpy(self, call: Call) -> Any:
        tensor = call.args[0]
        if not holds(tensor):
            return call.func(*call.args, **call.kwargs)
        # CUDA would raise without `force`. Going on gives the rest of the report, which names this line.
        self._tracer.counts().mixed += not call.kwargs.get("force")
        return call.func(moves.move(call, tensor, to_device=False), *call.args[1:], **call.kwargs)


def _inherits_side(call: Call, args: Sequence[Any]) -> bool:
    """Whether an op with no tensor input is the scratch space of a call on device tensors, as in `one_hot`."""
    if call.func in _FACTORIES or tensors_in(args):
        return False
    return any(map(holds, tensors_in([*call.args, *call.kwargs.values()])))


def _default_device() -> torch.device | None:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return next((mode.device for mode in modes if isinstance(mode, default_device.DeviceContext)), None)


def _answer(call: Call) -> Any:
    return _ANSWERS[call.func] if holds(call.args[0]) else call.func(*call.args)


def _name_device(call: Call) -> torch.device:
    if len(call.args) == 1 and type(call.args[0]) is int:
        return torch.device("cuda", call.args[0])
    return torch.device(*call.args, **call.kwargs)


def _show(call: Call) -> str:
    text: str = call.func(*call.args, **call.kwargs)
    if not holds(call.args[0]):
        return text
    end = text.rfind("]") + 1 if call.args[0].dim() else min(index for index in map(text.find, ",)") if index >= 0)
    return f"{text[:end]}, device='{CUDA}'{text[end:]}"


def _pin(call: Call) -> Tensor:
    tensor: Tensor = call.args[0]
    if not notes.note(tensor).pinned:
        tensor = tensor.clone()
        notes.note(tensor).pinned = True
    return tensor


def _keep_lengths_on_host(call: Call) -> Any:
    data, lengths = call.func(*call.args, **call.kwargs)
    put(lengths, False)
    return data, lengths
