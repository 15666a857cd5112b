"""What the tracer remembers about a tensor's memory.

A note hangs on the storage, so views, `.data =` and `Module.to` keep it with no help, and it dies with the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import torch

from .protocol import Counts

_ATTRIBUTE = "_torchlint_note"


class Note:
    __slots__ = ("cast_at", "copies", "joined_at", "on_device", "on_read", "pinned")

    def __init__(self) -> None:
        self.on_device = False
        """Whether the simulated device holds it. Like `pinned`, it is unused on real CUDA."""
        self.pinned = False
        self.copies: set[Hashable] | None = None
        """The casts and uploads that were made of it since it was last written."""
        self.cast_at: Counts | None = None
        """Where a cast made it, until something reads it."""
        self.joined_at: Counts | None = None
        """Where a concatenation made it."""
        self.on_read: Callable[[torch.Tensor], bool] | None = None
        """Told of each view that the program reads, until it answers True."""


def peek(tensor: torch.Tensor) -> Note | None:
    """The tensor's note, if it has one."""
    return getattr(_storage(tensor), _ATTRIBUTE, None)


def note(tensor: torch.Tensor) -> Note:
    return storage_note(_storage(tensor))


def storage_note(storage: Any) -> Note:
    found: Note | None = getattr(storage, _ATTRIBUTE, None)
    if found is None:
        found = Note()
        setattr(storage, _ATTRIBUTE, found)
    return found


def _storage(tensor: torch.Tensor) -> Any:
    try:
        return tensor.untyped_storage()
    except (NotImplementedError, RuntimeError):
        pass
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _storage(torch._C._functorch.get_unwrapped(tensor))
    if tensor.layout is torch._mkldnn:  # type: ignore[attr-defined]
        return tensor
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()
