"""What the tracer counts. The traced process imports this too, so it imports as `confirm.child` does."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any


class Probe(str, Enum):
    """A measurement that patches something or slows every op, and so is only taken when a finding needs it."""

    CLOCKS = "clocks"
    COLLECTIONS = "collections"
    LOADERS = "loaders"
    PROFILER = "profiler"
    DEBUG_MODES = "debug modes"
    GRAPHS = "graphs"
    REBUILDS = "rebuilds"
    RESULTS = "results"
    COMPILED = "compiled"
    RANKS = "ranks"
    STEPS = "steps"
    """Where steps end, and how the process does. Every traced program gets this one."""


@dataclass(slots=True)
class Counts:
    """What happened under one call path. All is about device tensors unless it says `host`."""

    causes: Counter[str] = field(default_factory=Counter)
    """Syncs by the value of their `Cause`."""
    drains: int = 0
    """Syncs that had device work to wait for. A burst of syncs, as in saving a model, has one."""
    cuda_syncs: int = 0
    """Syncs that CUDA itself reported."""
    ops: int = 0
    """ATen ops that compute or copy. Views, allocations and transfers are left out."""
    bytes: int = 0
    """Bytes moved between host and device, either way."""
    uploads: int = 0
    repeated_uploads: int = 0
    changed_uploads: int = 0
    """Uploads from memory that was written since its last upload."""
    blocking_pinned_uploads: int = 0
    races: int = 0
    """Copies in flight whose host memory this code touched: it read or edited the target of a non-blocking download,
    or edited pinned memory after its non-blocking upload. An edit that left no trace but in the bytes, as one by
    compiled code does, is charged to the upload. A use through NumPy is also charged to a `numpy()` made too early.
    It also counts uses of an upload's target, or of what its stream made of it, on a stream that has not waited."""
    guards: int = 0
    """Copies whose host memory was touched later, and work whose GPU memory another stream used later, which this
    code's sync kept from racing. It may be any sync: an explicit one, a read, or the blocking upload itself. Never
    advise removing a sync that has guards. Those that have none can all go together."""
    float_uploads: int = 0
    widened_uploads: int = 0
    """Of those, the ones that torch had made from bytes."""
    float_downloads: int = 0
    casts: int = 0
    repeated_casts: int = 0
    """Casts of a value that had been cast to that dtype, and had not changed since."""
    chained_casts: int = 0
    fusable_casts: int = 0
    """Casts that went straight into an op which takes `dtype=`."""
    noop_casts: int = 0
    elements: int = 0
    """Elements that a constructor took one by one from a Python sequence, on either side."""
    pairs: int = 0
    """Reductions that computed both values and indices."""
    values_read: int = 0
    indices_read: int = 0
    sorts: int = 0
    sorts_read_whole: int = 0
    regrown: int = 0
    """Concatenations, on either side, whose input held an earlier result of the same call."""
    regrown_bytes: int = 0
    rebuilds: int = 0
    """Ops that made the very constant that they had made before, and modules and state dicts made again."""
    broadcast_copies: int = 0
    """Calls of `repeat` that `expand` could stand for."""
    softmaxes: int = 0
    unread_bytes: int = 0
    """Of the results of products, scalings and softmaxes, the bytes of those that no op read as a whole."""
    detours: int = 0
    """Products with an inverse, a diagonal matrix or a one-hot tensor, and sorts of the order that a sort gave."""
    tensor_collectives: int = 0
    """Blocking collectives of tensors."""
    collectives: int = 0
    """Barriers, and collectives of objects."""
    reductions: int = 0
    """Backward passes in which DDP reduced the gradients."""
    early_reductions: int = 0
    """Of those, the ones that another followed before an optimizer stepped."""
    cleanups: int = 0
    """Calls of `empty_cache` and `gc.collect`."""
    clock_reads: int = 0
    early_clock_reads: int = 0
    """Clock readings with device ops queued since the last sync."""
    batches: int = 0
    inline_batches: int = 0
    unpinned_batches: int = 0
    worker_restarts: int = 0
    inline_samples: int = 0
    """Those of the batches that the main process loaded on the CPU."""
    samples_from_files: int = 0
    """Of those, the ones for whose batch it read a file. Only Linux tells."""
    checked_ops: int = 0
    """Ops run under anomaly detection."""
    blocked_ops: int = 0
    """Ops run under `CUDA_LAUNCH_BLOCKING`."""
    unprofiled_ops: int = 0
    """Ops run under a profiler that records the host alone."""
    compiles: int = 0
    """Calls of `torch.compile`, whose code then ran eagerly."""
    mixed: int = 0
    """Calls that CUDA would reject for the side that a tensor is on."""
    strays: int = 0
    """Uses of a tensor that the simulated device counts as the host's, though it may have lost track of it."""
    unsimulated: Counter[str] = field(default_factory=Counter)
    """Uses of what the simulated device cannot run, by a name such as "CUDA graphs". With any, a run is not whole."""
    draws: int = 0
    """Ops that drew random numbers."""
    host_draws: int = 0
    host_ops: int = 0
    host_reads: int = 0

    @property
    def syncs(self) -> int:
        return self.causes.total()

    @property
    def debug_ops(self) -> int:
        return max(self.checked_ops, self.blocked_ops)

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: getattr(self, name) + getattr(other, name) for name in _COUNTED})

    def to_json(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in _COUNTED}
        return {name: dict(value) if isinstance(value, Counter) else value for name, value in found.items() if value}

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> Counts:
        counts = cls(**found)
        counts.causes, counts.unsimulated = Counter(counts.causes), Counter(counts.unsimulated)
        return counts


_COUNTED = tuple(each.name for each in fields(Counts))


@dataclass(slots=True)
class Visits:
    """What happened on the rows of one watch."""

    hits: int = 0
    laps: int = 0
    """Backward jumps within the rows: a loop's iterations."""
    graphs: int = 0
    backwards: int = 0
    """Of those graph nodes, the ones that a backward pass went through."""
    late_backwards: int = 0
    """Of those, the ones that it reached after the rows had run again."""
    compiled: int = 0
    """The hits within a call that `torch.compile` wraps."""

    def __add__(self, other: Visits) -> Visits:
        return Visits(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))
