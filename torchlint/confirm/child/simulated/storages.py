"""Keeps a tensor's side through `save`, `load`, pickles, queues and `deepcopy`, which work on bare storages."""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import UntypedStorage
from torch.multiprocessing.reductions import reduce_storage

from ....knowledge.ops import Cause
from ..meter import Meter
from ..notes import storage_note
from ..patching import Wrapper, around
from .memory import hold
from .sides import means_cuda, own


def install(meter: Meter) -> None:
    def tag(storage: Any) -> str | None:
        storage = getattr(storage, "_untyped_storage", storage)
        if not storage_note(storage).on_device:
            return None
        meter.transfer(meter.counts(), Cause.DOWNLOAD, storage.nbytes(), blocking=True)
        return str(own())

    def restore(storage: Any, location: str) -> Any:
        if not means_cuda(location):
            return None
        meter.transfer(meter.counts(), Cause.UPLOAD, storage.nbytes(), blocking=True)
        hold(storage_note(storage), True)
        return storage

    # Ahead of torch's own packages, which start at 10.
    torch.serialization.register_package(5, tag, restore)

    ForkingPickler.register(UntypedStorage, _share)

    @around(UntypedStorage, "clone")
    def clone(original: Wrapper, storage: UntypedStorage) -> Any:
        return _copy(storage, True) if storage_note(storage).on_device else original(storage)

    @around(UntypedStorage, "cpu")
    def cpu(original: Wrapper, storage: UntypedStorage) -> Any:
        return _copy(storage, False) if storage_note(storage).on_device else original(storage)

    @around(UntypedStorage, "cuda")
    def cuda(original: Wrapper, storage: UntypedStorage, *args: Any, **kwargs: Any) -> Any:
        return storage if storage_note(storage).on_device else _copy(storage, True)


def _share(storage: UntypedStorage) -> Any:
    """CUDA hands another process the same memory, as the CPU does here."""
    found = storage_note(storage)
    return _receive, (*reduce_storage(storage), found.on_device, found.stray)  # type: ignore[no-untyped-call]


def _receive(rebuild: Wrapper, arguments: tuple[Any, ...], on_device: bool, stray: bool) -> Any:
    storage = rebuild(*arguments)
    found = storage_note(storage)
    found.on_device, found.stray = on_device, stray
    return storage


def _copy(storage: UntypedStorage, to_device: bool) -> Any:
    copy = UntypedStorage(storage.nbytes())  # type: ignore[no-untyped-call]
    hold(storage_note(copy), to_device)
    return copy.copy_(storage)
