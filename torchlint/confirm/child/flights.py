"""Which copies between the GPU and host memory may still be running, on either device. It counts `races` and `guards`.

A stream runs its work in order, so a copy is known by its stream and its number. A wait ends the flight of the copies
that are ordered before it: those of its stream, and those that the stream was told to wait for. Once a program uses a
second stream, the ops on GPU memory are numbered and landed in the same way.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any
from weakref import WeakSet

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ...evidence.counts import Counts
from . import arrays, notes
from .copies import Copy, QueuedOp, StreamPositions, checksum
from .operators import wraps_tensors

# A data set that is uploaded slice by slice would otherwise have a note that grows without end.
_MOST_COPIES = 256


def current_stream() -> int:
    return int(torch.cuda.current_stream().stream_id) if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]


class Flights:
    def __init__(self) -> None:
        self.is_used = False
        """Whether there has been a copy to follow. Until then, no access needs a look."""
        self._has_side_stream = False
        self._numbers = count(1)
        self._streams: dict[int, StreamPositions] = defaultdict(dict)
        # Weak, because a copy matters only while the note of its host memory lasts.
        self._flying: WeakSet[Copy] = WeakSet()
        self._landed_by_chance: WeakSet[Copy] = WeakSet()
        self._lock = threading.RLock()

    def start(self, host: torch.Tensor, is_download: bool, counts: Counts) -> None:
        """A download into this host tensor, or an upload of it from pinned memory, has been queued."""
        # torch sends a view with gaps by way of a temporary.
        if not (span := _span(host)) or len(span) != host.nbytes:
            return
        with self._lock:
            found, stream = notes.note(host), current_stream()
            copy = Copy(span, is_download, stream, next(self._numbers), counts)
            flights = found.flights = found.flights or {}
            if earlier := flights.pop((span, is_download), None):
                earlier.check_digest()
            if len(flights) >= _MOST_COPIES:
                del flights[next(iter(flights))]
            copy.is_lent = found.lent
            if found.lent and not is_download:
                copy.digest = StorageWeakRef(host.untyped_storage()), checksum(span)  # type: ignore[no-untyped-call]
            flights[span, is_download] = copy
            self._queue(copy)

    def _queue(self, copy: Copy) -> None:
        self._streams[copy.stream][copy.stream] = copy.number
        self._flying.add(copy)
        self.is_used = True

    def follows_gpu_memory(self) -> bool:
        """Asked before each op on the GPU. Work on one stream is ordered, so that needs no look."""
        self._has_side_stream = self._has_side_stream or current_stream() != 0
        return self._has_side_stream

    def run(
        self,
        read: Sequence[torch.Tensor],
        written: Sequence[torch.Tensor],
        counts: Counts,
        is_upload: bool = False,
        may_race: bool = True,
    ) -> None:
        """An op on these GPU tensors has been queued on the current stream.

        A sync guards any work that another stream depends on. Only uploads count as races, since torch orders some
        kernels by events that cannot be seen.
        """
        with self._lock:
            stream, number, after = current_stream(), next(self._numbers), self.progress()
            for tensor, writes in (*((each, False) for each in read), *((each, True) for each in written)):
                if not (span := _span(tensor)):
                    continue
                found = notes.note(tensor)
                queued = found.work = found.work or {}
                for key, earlier in list(queued.items()):
                    if not (_overlap(earlier.span, span) and (writes or earlier.is_download)):
                        continue
                    is_arriving = may_race and earlier.is_upload and earlier.guard is None
                    if earlier.precedes(after):
                        is_upload |= is_arriving and earlier.stream == stream and not writes
                    elif earlier.guard is not None:
                        earlier.guard.guards += 1
                        del queued[key]
                    elif is_arriving:
                        earlier.race(counts)
                queued.pop((span, writes, stream), None)
                if len(queued) >= _MOST_COPIES:
                    del queued[next(iter(queued))]
                work = queued[span, writes, stream] = QueuedOp(span, writes, stream, number, counts)
                # The span of a view with gaps takes in memory that it leaves alone.
                work.is_upload = is_upload and writes and len(span) == tensor.nbytes
                self._queue(work)

    def access(self, host: torch.Tensor, counts: Counts, edits: bool = False, is_queued: bool = False) -> None:
        """The tensor is read or edited: by the CPU or, if `is_queued`, by a copy on the current stream."""
        found = notes.peek(host) if self.is_used else None
        if found is not None and found.flights:
            self.touch(found, _span(host), counts, edits, self.progress() if is_queued else {})

    def touch(self, found: notes.Note, span: range, counts: Counts, edits: bool, after: StreamPositions) -> None:
        """Records an access to some addresses of a storage, which is ordered `after` these copies."""
        with self._lock:
            for key, copy in list(found.flights.items() if found.flights else ()):
                if _overlap(copy.span, span) and (edits or copy.is_download) and not copy.precedes(after):
                    if copy.guard is None:
                        copy.race(counts)
                    elif found.flights is not None:
                        copy.guard.guards += not copy.is_lent
                        del found.flights[key]

    def lend(self, host: torch.Tensor, array: Any, is_pinned: bool, counts: Callable[[], Counts]) -> Any:
        """What `numpy()` should return. A use of a download that was taken too early is also charged to that call."""
        found, span, taken_at = notes.note(host), _span(host), counts()
        found.lent = True
        copies = [copy for copy in list((found.flights or {}).values()) if copy.is_download]
        early = [copy for copy in copies if copy.guard is None and _overlap(copy.span, span)]
        if not early:
            self.access(host, taken_at)
            if copies or not is_pinned:
                return array

        for copy in early:
            copy.is_lent = True

        def blame_the_call() -> None:
            for copy in early:
                if copy.guard is None:
                    copy.race(taken_at)

        def used(part: Any, edits: bool) -> None:
            if found.flights:
                self.touch(found, arrays.addresses(part), counts(), edits, {})
                blame_the_call()

        # An array that is gone before the wait was used before it, if only by compiled code.
        return arrays.watched(array, used, blame_the_call)

    def progress(self, stream: int | None = None) -> StreamPositions:
        """What precedes the end of a stream, by default the current one."""
        return dict(self._streams[current_stream() if stream is None else stream]) if self.is_used else {}

    def order(self, stream: int, after: StreamPositions) -> None:
        with self._lock:
            own = self._streams[stream]
            own.update({other: number for other, number in after.items() if number > own.get(other, 0)})

    def land(self, progress: StreamPositions | None, counts: Counts, is_explicit: bool) -> None:
        """The CPU has waited for this much, or for the whole device.

        Of several syncs between a copy and an access, one is the guard: a blocking copy's own, or the first explicit
        one, or else the first. So all the others can go together. Memory that NumPy has is taken to be accessed.
        """
        if not self.is_used:
            return
        with self._lock:
            for copy in [*self._flying, *(self._landed_by_chance if is_explicit else ())]:
                if progress is None or copy.precedes(progress):
                    copy.check_digest()
                    copy.guard = counts
                    counts.guards += copy.is_lent
                    self._flying.discard(copy)
                    is_final = is_explicit or copy.counts is counts
                    (self._landed_by_chance.discard if is_final else self._landed_by_chance.add)(copy)


def _overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _span(tensor: torch.Tensor) -> range:
    """The addresses from its first byte to its last."""
    with torch._C.DisableTorchFunction():
        if tensor.layout is not torch.strided or tensor.is_nested or wraps_tensors(type(tensor)) or not tensor.numel():
            return range(0)
        reach = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
        first = tensor.data_ptr()
        return range(first, first + (reach + 1) * tensor.element_size())
