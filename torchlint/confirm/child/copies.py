"""One copy or op that has been queued on a stream. `flights` tells which of them may still be running."""

from __future__ import annotations

import ctypes
import zlib

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ...evidence.counts import Counts

StreamPositions = dict[int, int]
"""For each stream, the number of the last of its copies that precedes some point."""


class Copy:
    def __init__(self, span: range, is_download: bool, stream: int, number: int, counts: Counts) -> None:
        self.span, self.is_download, self.stream, self.number, self.counts = span, is_download, stream, number, counts
        self.guard: Counts | None = None
        """Once it has landed, the sync that later accesses rely on."""
        self.raced_at: set[int] = set()
        self.is_lent = False
        """Whether NumPy has the memory, and may have handed it to code whose accesses are unseen."""
        self.digest: tuple[StorageWeakRef, int] | None = None
        """For an upload of such memory, its storage and a checksum."""

    def precedes(self, progress: StreamPositions) -> bool:
        return self.number <= progress.get(self.stream, 0)

    def race(self, counts: Counts) -> None:
        counts.races += id(counts) not in self.raced_at
        self.raced_at.add(id(counts))

    def check_digest(self) -> None:
        """The line of such an edit is unknown, so the upload's is charged."""
        if self.digest is not None and not self.raced_at:
            reference, before = self.digest
            storage = torch.UntypedStorage._new_with_weak_ptr(reference.cdata)
            # `share_memory_` moves a storage's bytes.
            if storage is not None and self.span.start in addresses(storage) and checksum(self.span) != before:
                self.race(self.counts)
        self.digest = None


class QueuedOp(Copy):
    """An op's read or write of GPU memory. As for a download, `is_download` says that the memory is written."""

    is_upload = False
    """Whether it writes what an upload in flight brings, or what the upload's stream makes of that."""


def addresses(storage: torch.UntypedStorage) -> range:
    return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def checksum(span: range) -> int:
    return zlib.crc32((ctypes.c_char * len(span)).from_address(span.start))
