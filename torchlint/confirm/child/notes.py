"""What the tracer remembers about a tensor's memory.

A note belongs to the storage, so views, `.data =` and `Module.to` keep it with no help.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any

import torch

from ...evidence.counts import Counts
from .copies import Copy, QueuedOp
from .operators import wraps_tensors

_FEWEST_TO_SWEEP = 4096
# A weak reference keeps a small block alive between the large ones, which fragments the heap if it stays.
_BYTES_TO_SWEEP = 16 << 20
_sweeping = threading.RLock()


class Note:
    __slots__ = (
        "cast_at",
        "copies",
        "flights",
        "form",
        "joined_at",
        "lent",
        "on_device",
        "on_read",
        "pinned",
        "recipe",
        "rewritten",
        "size",
        "stray",
        "unread",
        "uploads",
        "widened",
        "work",
    )

    def __init__(self, size: int) -> None:
        self.size = size
        """The storage's bytes when it was first seen."""
        self.on_device = False
        """Whether the simulated device holds it. Like `pinned`, it is unused on real CUDA."""
        self.stray = False
        """Whether it was made where the simulation cannot see which side was asked for."""
        self.pinned = False
        self.lent = False
        """Whether NumPy has a view of it."""
        self.flights: dict[Hashable, Copy] | None = None
        """The copies between it and the device that an access may race with, or would but for a sync."""
        self.work: dict[Hashable, QueuedOp] | None = None
        """For GPU memory, each stream's last read and last write of each part."""
        self.copies: set[Hashable] | None = None
        """The casts that were made of it since it was last written."""
        self.uploads: dict[Hashable, int | None] | None = None
        """The views of it that were uploaded, each with a checksum of its bytes, if one was taken."""
        self.rewritten = False
        """Whether an op wrote to it after an upload."""
        self.cast_at: Counts | None = None
        """Where a cast made it, until something reads it."""
        self.joined_at: Counts | None = None
        """Where a concatenation made it."""
        self.widened = False
        """Whether it was made on the host from bytes."""
        self.recipe: int | None = None
        """For a constant, a hash of the ops and arguments that made it."""
        self.form = ""
        """The op that made it an inverse, a diagonal matrix, a one-hot tensor or an order."""
        self.unread: list[tuple[Counts, int]] | None = None
        """The work that went into it, as lines and bytes, until an op reads all of it."""
        self.on_read: Callable[[torch.Tensor], bool] | None = None
        """Told of each view that the program reads, until it answers True."""


class _Notes(dict[int, Note]):
    """By the address of the storage, which a weak reference keeps from being used again.

    Not as an attribute of the storage: in torch 2.7 and older, the garbage collector can wipe those of a live one.
    """

    _sweep_at = _FEWEST_TO_SWEEP
    _fresh_bytes = 0

    def of(self, storage: Any) -> Note:
        found = self.get(storage._cdata)
        if found is None:
            size = storage.nbytes()
            self._fresh_bytes += size
            if len(self) >= self._sweep_at or self._fresh_bytes >= _BYTES_TO_SWEEP:
                self.sweep()
            found = self.setdefault(storage._weak_ref(), Note(size))
        return found

    def sweep(self) -> None:
        storages: Any = torch.UntypedStorage
        with _sweeping:
            for address in list(filter(storages._expired, list(self))):
                del self[address]
                storages._free_weak_ref(address)
            self._sweep_at, self._fresh_bytes = max(2 * len(self), _FEWEST_TO_SWEEP), 0


_NOTES = _Notes()
storage_note = _NOTES.of


def alive() -> list[Note]:
    _NOTES.sweep()
    return list(_NOTES.values())


def peek(tensor: torch.Tensor) -> Note | None:
    """The tensor's note, if it has one."""
    return _NOTES.get(_storage(tensor)._cdata)


def note(tensor: torch.Tensor) -> Note:
    return storage_note(_storage(tensor))


def _storage(tensor: torch.Tensor) -> Any:
    if type(tensor) is not torch.Tensor and wraps_tensors(type(tensor)):
        with torch._C.DisableTorchFunction():
            return _storage(getattr(tensor, tensor.__tensor_flatten__()[0][0]))  # type: ignore[attr-defined]
    try:
        return tensor.untyped_storage()
    except ValueError:
        # A lazy module's parameter refuses nearly every call until it has a shape.
        with torch._C.DisableTorchFunction():
            return tensor.untyped_storage()
    except (NotImplementedError, RuntimeError):
        pass
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return _storage(torch._C._functorch.get_unwrapped(tensor))
    if tensor.layout is torch._mkldnn:  # type: ignore[attr-defined]
        # It has no storage, and is always on the host.
        return torch.UntypedStorage()  # type: ignore[no-untyped-call]
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()
