"""Probes on the parts of torch that no mode sees: explicit syncs, streams, saving, loaders, ranks, the profiler."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.autograd.profiler import profile
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from ...evidence.counts import Counts
from ...knowledge.collectives import TENSOR_COLLECTIVES
from ...knowledge.names import COLLECTIVES
from ...knowledge.ops import Cause
from .copies import StreamPositions, addresses
from .flights import Flights, current_stream
from .meter import Meter
from .notes import storage_note
from .patching import Wrapper, after, around

_OWN_READ = 256
"""Asking how much a thread has read is itself a read, of fewer bytes than this."""


def watch_explicit_syncs(meter: Meter) -> None:
    def synchronized(progress: StreamPositions | None = None) -> None:
        counts = meter.counts()
        meter.flights.land(progress, counts, is_explicit=True)
        meter.sync(counts, Cause.EXPLICIT)

    def emptied() -> None:
        meter.counts().cleanups += 1

    accelerator = getattr(torch, "accelerator", None)
    for owner in (torch.cuda, accelerator):
        after(owner, "synchronize", synchronized)
    _watch_streams(meter.flights, synchronized)
    for owner in (torch.cuda, torch.cuda.memory, accelerator, getattr(accelerator, "memory", None)):
        after(owner, "empty_cache", emptied)
    if torch.distributed.is_available():

        @around(torch.distributed.ProcessGroup, "barrier")
        def barrier(original: Wrapper, group: Any, /, *args: Any, **kwargs: Any) -> Any:
            work = original(group, *args, **kwargs)
            # NCCL's barrier is a reduction on the device, which the host waits for.
            if torch.distributed.distributed_c10d._world.pg_map.get(group, [""])[0] == "nccl":
                synchronized(meter.flights.progress())
            return work


def _watch_streams(flights: Flights, synchronized: Callable[[StreamPositions], None]) -> None:
    """A stream's `wait_stream`, `wait_event` and `record_event` all come down to an event's methods."""
    recorded: WeakKeyDictionary[object, StreamPositions] = WeakKeyDictionary()

    def reached(marker: Any) -> StreamPositions:
        is_event = isinstance(marker, torch.cuda.Event)
        return recorded.get(marker, {}) if is_event else flights.progress(marker.stream_id)

    @around(torch.cuda.Event, "record")
    def record(original: Wrapper, event: object, stream: Any = None) -> None:
        original(event, stream)
        recorded[event] = flights.progress(None if stream is None else stream.stream_id)

    @around(torch.cuda.Event, "wait")
    def wait(original: Wrapper, event: object, stream: Any = None) -> None:
        original(event, stream)
        flights.order(current_stream() if stream is None else stream.stream_id, reached(event))

    def synchronize(original: Wrapper, marker: object) -> None:
        original(marker)
        synchronized(reached(marker))

    def query(original: Wrapper, marker: object) -> Any:
        if is_done := original(marker):
            flights.land(reached(marker), Counts(), is_explicit=True)
        return is_done

    for owner in (torch.cuda.Stream, torch.cuda.Event):
        around(owner, "synchronize")(synchronize)
        around(owner, "query")(query)


def watch_saving(meter: Meter) -> None:
    """`save` and pickles read whole storages, and ask where each is."""

    @around(torch.serialization, "location_tag")
    def tag(original: Wrapper, storage: Any) -> Any:
        if meter.flights.is_used:
            memory = getattr(storage, "_untyped_storage", storage)
            meter.flights.touch(storage_note(memory), addresses(memory), meter.counts(), False, {})
        return original(storage)


def watch_loaders(meter: Meter) -> None:
    """Charge a loader's batches to the line that built it, where its options are."""
    built_at: WeakKeyDictionary[object, Counts] = WeakKeyDictionary()
    started: set[tuple[int, int]] = set()

    @around(DataLoader, "__init__")
    def build(original: Wrapper, loader: object, /, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        built_at[loader] = meter.counts()

    @around(DataLoader, "_get_iterator")
    def start(original: Wrapper, loader: DataLoader[Any]) -> Any:
        batches = original(loader)
        if loader in built_at:
            built_at[batches] = built_at[loader]
            # A loader that one line builds anew for the same data starts its workers again too.
            key = id(built_at[loader]), len(loader.dataset) if hasattr(loader.dataset, "__len__") else 0
            built_at[loader].worker_restarts += loader.num_workers > 0 and key in started
            started.add(key)
        return batches

    @around(_BaseDataLoaderIter, "__next__")
    def load(original: Wrapper, batches: _BaseDataLoaderIter) -> Any:
        launches, read = meter.recorder.steps.launches, _bytes_read()
        batch = original(batches)
        if (counts := built_at.get(batches)) is not None:
            counts.batches += 1
            counts.inline_batches += batches._num_workers == 0
            counts.unpinned_batches += not batches._pin_memory
            # Workers could not use the GPU.
            if batches._num_workers == 0 and meter.recorder.steps.launches == launches:
                samples = getattr(batches._index_sampler, "batch_size", None) or 1
                counts.inline_samples += samples
                counts.samples_from_files += samples * (_bytes_read() - read > _OWN_READ)
        return batch


def _bytes_read() -> int:
    """By this thread, in whichever library. The first line is `rchar: N`."""
    try:
        with open("/proc/thread-self/io", "rb") as file:
            return int(file.readline().split()[1])
    except OSError:
        return 0


def watch_ranks(meter: Meter) -> None:
    """DDP decides in the forward pass whether the next backward pass reduces."""
    will_reduce = False
    last: Counts | None = None

    def waited() -> None:
        meter.counts().collectives += 1

    for name in dir(torch.distributed):
        if name in COLLECTIVES:
            after(torch.distributed, name, waited)

    def send(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        work = original(*args, **kwargs)
        meter.counts().tensor_collectives += work is None
        return work

    for name in filter(partial(hasattr, torch.distributed), TENSOR_COLLECTIVES):
        around(torch.distributed, name)(send)

    @around(DistributedDataParallel, "forward")
    def forward(original: Wrapper, model: DistributedDataParallel, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal will_reduce
        will_reduce = torch.is_grad_enabled() and model.require_backward_grad_sync
        return original(model, *args, **kwargs)

    def differentiated() -> None:
        nonlocal will_reduce, last
        if will_reduce:
            if last is not None:
                last.early_reductions += 1
            will_reduce, last = False, meter.counts()
            last.reductions += 1

    def stepped(*_: object) -> None:
        nonlocal last
        last = None

    after(torch.autograd, "_engine_run_backward", differentiated)
    register_optimizer_step_post_hook(stepped)


def watch_profiler(meter: Meter) -> None:
    @around(profile, "_start_trace")
    def start(original: Wrapper, profiler: profile) -> None:
        original(profiler)
        meter.profiler_is_blind = profiler.use_device != "cuda"

    def stopped() -> None:
        meter.profiler_is_blind = False

    after(profile, "__exit__", stopped)
