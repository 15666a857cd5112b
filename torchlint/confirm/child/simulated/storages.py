"""Keeps a tensor's side through `save`, `load`, `pickle` and `deepcopy`, which work on bare storages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import UntypedStorage

from ....knowledge.ops import Cause
from ..notes import storage_note
from ..patching import Wrapper, around
from .sides import CUDA, means_cuda

if TYPE_CHECKING:
    from ..tracer import Tracer


def install(tracer: Tracer) -> None:
    def tag(storage: Any) -> str | None:
        storage = getattr(storage, "_untyped_storage", storage)
        if not storage_note(storage).on_device:
            return None
        tracer.transfer(tracer.counts(), Cause.DOWNLOAD, storage.nbytes(), blocking=True)
        return str(CUDA)

    def restore(storage: Any, location: str) -> Any:
        if not means_cuda(location):
            return None
        tracer.transfer(tracer.counts(), Cause.UPLOAD, storage.nbytes(), blocking=True)
        storage_note(storage).on_device = True
        return storage

    # Ahead of torch's own packages, which start at 10.
    torch.serialization.register_package(5, tag, restore)

    @around(UntypedStorage, "clone")
    def clone(original: Wrapper, storage: UntypedStorage) -> Any:
        return _copy(storage, True) if storage_note(storage).on_device else original(storage)

    @around(UntypedStorage, "cpu")
    def cpu(original: Wrapper, storage: UntypedStorage) -> Any:
        return _copy(storage, False) if storage_note(storage).on_device else original(storage)

    @around(UntypedStorage, "cuda")
    def cuda(original: Wrapper, storage: UntypedStorage, *args: Any, **kwargs: Any) -> Any:
        return storage if storage_note(storage).on_device else _copy(storage, True)


def _copy(storage: UntypedStorage, to_device: bool) -> Any:
    copy = UntypedStorage(storage.nbytes())  # type: ignore[no-untyped-call]
    storage_note(copy).on_device = to_device
    return copy.copy_(storage)
