"""What the parent asks of a traced process, and what comes back. Both sides import this, so it imports no torch."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, fields, replace
from enum import Enum
from typing import Any, NamedTuple

FOLDER_VARIABLE = "TORCHLINT_TRACE"
"""The environment variable that names the run's folder. The plan goes in there, and a trace a process comes out."""
PLAN_FILE = "plan.json"
TRACE_SUFFIX = ".trace"


class Cause(str, Enum):
    """Why the host waited for the device."""

    READ = "read"
    DOWNLOAD = "download"
    UPLOAD = "upload"
    SHAPE = "dynamic shape"
    CHECK = "error check"
    EXPLICIT = "explicit"


class Probe(str, Enum):
    """A measurement that patches something or slows every op, and so is only taken when a finding needs it."""

    CLOCKS = "clocks"
    COLLECTIONS = "collections"
    LOADERS = "loaders"
    PROFILER = "profiler"
    DEBUG_MODES = "debug modes"
    GRAPHS = "graphs"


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
    blocking_pinned_uploads: int = 0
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
    cleanups: int = 0
    """Calls of `empty_cache` and `gc.collect`."""
    clock_reads: int = 0
    early_clock_reads: int = 0
    """Clock readings with device ops queued since the last sync."""
    batches: int = 0
    inline_batches: int = 0
    unpinned_batches: int = 0
    worker_restarts: int = 0
    debug_ops: int = 0
    """Ops run under anomaly detection or `CUDA_LAUNCH_BLOCKING`."""
    unprofiled_ops: int = 0
    """Ops run under a profiler that records the host alone."""
    compiles: int = 0
    """Calls of `torch.compile`, whose code then ran eagerly."""
    mixed: int = 0
    """Calls that CUDA would reject for the side that a tensor is on."""
    host_ops: int = 0
    host_reads: int = 0

    @property
    def syncs(self) -> int:
        return self.causes.total()

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: getattr(self, name) + getattr(other, name) for name in _COUNTED})

    def to_json(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in _COUNTED} | {"causes": dict(self.causes)}
        return {name: value for name, value in found.items() if value}

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> Counts:
        counts = cls(**found)
        counts.causes = Counter(counts.causes)
        return counts


_COUNTED = tuple(each.name for each in fields(Counts))


class Frame(NamedTuple):
    """The instruction that a project frame was running. Columns count UTF-8 bytes from 0; Python 3.10 has none."""

    filename: str
    row: int
    end_row: int
    column: int | None
    end_column: int | None


@dataclass(frozen=True, slots=True)
class Watch:
    """Rows whose runs are counted, whether or not they touch a tensor."""

    filename: str
    first_row: int
    last_row: int
    graphs: bool = False
    """Whether to follow the autograd graphs that these rows record or keep."""
    kept: str = ""
    """The dotted name of a value that these rows store without computing on it."""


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

    def __add__(self, other: Visits) -> Visits:
        return Visits(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


@dataclass(frozen=True, slots=True)
class Plan:
    device: str
    """`auto`, `cuda` or `simulated`."""
    parent: int
    """The id of torchlint's process. A traced process does not outlive it."""
    roots: tuple[str, ...] = ()
    """Real paths of the folders and files that are the project's own code."""
    watches: tuple[Watch, ...] = ()
    probes: tuple[Probe, ...] = ()

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> Plan:
        found = json.loads(text)
        watches = tuple(Watch(**watch) for watch in found["watches"])
        return cls(found["device"], found["parent"], tuple(found["roots"]), watches, tuple(map(Probe, found["probes"])))


@dataclass(slots=True)
class Trace:
    """All that one process, or one run of a snippet, saw."""

    sites: list[tuple[tuple[Frame, ...], Counts]] = field(default_factory=list)
    """Counts by the project frames on the stack, innermost first. Library work with no project caller has none."""
    visits: list[Visits] = field(default_factory=list)
    """One for each watch of the plan."""
    device: str = ""
    """`cuda` or `simulated`; empty if torch was never imported."""
    refusal: str = ""
    """Why this interpreter cannot be traced, and what to do about it."""
    blind: bool = False
    """Whether a debugger or a coverage tool took over the line tracer, so that visits are missing."""
    finished: bool = False
    """False for a snapshot of a process that was still running."""

    def to_json(self) -> dict[str, Any]:
        return {
            "sites": [(frames, counts.to_json()) for frames, counts in self.sites],
            "visits": [asdict(visits) for visits in self.visits],
            **{name: getattr(self, name) for name in ("device", "refusal", "blind", "finished")},
        }

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> Trace:
        sites = [(tuple(Frame(*each) for each in stack), Counts.from_json(counts)) for stack, counts in found["sites"]]
        return replace(cls(**found), sites=sites, visits=[Visits(**visits) for visits in found["visits"]])
