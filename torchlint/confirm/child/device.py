"""The device that is traced. This class is real CUDA; the simulated device overrides what CUDA does by itself."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from .notes import note
from .operators import Operator, tensors_in
from .protocol import TracedWait


class TorchCall:
    """A call of a torch function that the program made, while it runs."""

    __slots__ = ("args", "func", "kwargs", "muted", "side_of", "to_device", "wait")

    def __init__(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.func, self.args, self.kwargs = func, args, kwargs
        self.muted = False
        """Whether the ops under it go uncounted, because the call is counted as a whole."""
        self.to_device: bool | None = None
        """On the simulated device, the side that the call asked for, which its ops no longer show."""
        self.side_of: Callable[[torch.Tensor], bool] | None = None
        """The same, where C++ allocates on both sides."""
        self.wait: TracedWait | None = None
        """Its last sync."""

    def was_given(self, tensor: torch.Tensor) -> bool:
        """Whether the program passed this memory. What the CPU's own kernels make on the way says nothing of CUDA."""
        return any(note(each) is note(tensor) for each in tensors_in([*self.args, *self.kwargs.values()]))


class Running(threading.local):
    call: TorchCall | None = None

    @contextmanager
    def under(self, call: TorchCall) -> Iterator[None]:
        outer, self.call = self.call, call
        try:
            yield
        finally:
            self.call = outer


class Device:
    def __init__(self, kind: str = "cuda") -> None:
        self._kind = kind

    def holds(self, tensor: torch.Tensor) -> bool:
        return tensor.device.type == self._kind

    def is_stray(self, tensor: torch.Tensor) -> bool:
        """Whether it counts as the host's, and yet may not be."""
        return False

    def is_pinned(self, tensor: torch.Tensor) -> bool:
        return tensor.is_pinned()

    def run(self, call: TorchCall) -> Any:
        return call.func(*call.args, **call.kwargs)

    def make(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run an op that takes a device."""
        return func(*args, **kwargs)

    def recover(self, operator: Operator, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result of an op that has raised, or NotImplemented if its error stands."""
        return NotImplemented

    def lift(self, call: TorchCall, tensor: torch.Tensor) -> None:
        """Put a tensor that C++ has built from Python data on its side."""

    def place(
        self, operator: Operator, call: TorchCall | None, inputs: Sequence[torch.Tensor], result: Any, sides: list[bool]
    ) -> None:
        """Put the new tensors of an op's result on their side. `sides` says which inputs are on the device."""
