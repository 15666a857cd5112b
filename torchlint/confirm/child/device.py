"""The device that is traced. This class is real CUDA; the simulated device overrides what CUDA does by itself."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .operators import Operator


class Call:
    """A call of a torch function that the program made, while it runs."""

    __slots__ = ("args", "func", "kwargs", "muted", "to_device")

    def __init__(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.func, self.args, self.kwargs = func, args, kwargs
        self.muted = False
        """Whether the ops under it go uncounted, because the call is counted as a whole."""
        self.to_device: bool | None = None
        """On the simulated device, the side that the call asked for, which its ops no longer show."""


class Running(threading.local):
    call: Call | None = None


class Device:
    def __init__(self, kind: str = "cuda") -> None:
        self._kind = kind

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.device.type == self._kind

    def is_pinned(self, tensor: torch.Tensor) -> bool:
        return tensor.is_pinned()

    def run(self, call: Call) -> Any:
        return call.func(*call.args, **call.kwargs)

    def place(self, operator: Operator, call: Call | None, args: Sequence[Any], result: Any, from_device: bool) -> None:
        """Put the new tensors of an op's result on their side. `from_device` says that an input is on the device."""
