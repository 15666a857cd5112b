"""What the parent asks of a traced process, and what comes back. Both sides import this, so it imports no torch."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field, fields, replace
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from ...evidence.counts import Counts, Probe, Visits

FOLDER_VARIABLE = "TORCHLINT_TRACE"
"""The environment variable that names the run's folder. The plan goes in there, and a trace a process comes out."""
PLAN_FILE = "plan.json"
TRACE_SUFFIX = ".trace"
"""Such a file has a line of JSON, and then a line with the number of each watch that was first hit since."""
ANOMALY_CHECK = "detect_anomaly"
"""The `op` of the read by which anomaly detection looks for NaN in a gradient."""
OPTIMIZER_FILE = "optimizer"
FEWEST_LAPS = 3
"""What comes less often is no loop, but two pieces of set-up."""
REPORTED = "reported by CUDA"
"""The cause of a sync that CUDA reported, and the tracer did not expect."""
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")


class Stage(Enum):
    """Under a limit on steps, a process keeps an empty file whose suffix says how far it is."""

    STEPPING = "stepping"
    SAVING = "saving"
    """It is writing a profiler's trace, which may take long."""
    STOPPED = "stopped"
    PARKED = "parked"


class ProjectFrame(NamedTuple):
    """The instruction that a project frame was running. Columns count UTF-8 bytes from 0; Python 3.10 has none."""

    filename: str
    row: int
    end_row: int
    column: int | None
    end_column: int | None


class LibraryFrame(NamedTuple):
    filename: str
    row: int
    function: str


class TracedWait(NamedTuple):
    """What is known of a sync."""

    at: ProjectFrame | None
    """The innermost project frame."""
    cause: str
    op: str
    """The torch function that was called, or the node that a backward pass was at."""
    via: tuple[LibraryFrame, ...] = ()
    """The frames between `at` and the sync, innermost first."""
    origin: TracedWait | None = None
    """In a backward pass, the sync of the forward op that it repeats."""
    path: tuple[ProjectFrame, ...] = ()
    """All project frames, innermost first."""

    @property
    def is_backward(self) -> bool:
        return "Backward" in self.op

    @classmethod
    def from_json(cls, found: list[Any]) -> TracedWait:
        at, cause, op, via, origin, path = found
        frames, own = tuple(LibraryFrame(*each) for each in via), tuple(ProjectFrame(*each) for each in path)
        return cls(at and ProjectFrame(*at), cause, op, frames, origin and cls.from_json(origin), own)


class Tally(NamedTuple):
    """The syncs of one `TracedWait`, in some part of a run."""

    syncs: int = 0
    bursts: int = 0
    """Those that did not follow straight on their like. Saving a model is one burst."""
    laps: int = 0
    """Those since whose last like a model had run."""
    start: int = 0
    end: int = 0
    """How many device ops the process had launched at the first and at the last."""

    def plus(self, later: Tally) -> Tally:
        if not self.syncs:
            return later
        return Tally(
            self.syncs + later.syncs, self.bursts + later.bursts, self.laps + later.laps, self.start, later.end
        )


class Rhythm(NamedTuple):
    """When a `TracedWait` came, in steps that had ended before it."""

    times: int = 0
    first: int = 0
    last: int = 0
    longest_pause: int = 0
    first_syncs: int = 0
    later_syncs: int = 0

    def then(self, step: int, syncs: int) -> Rhythm:
        if not self.times:
            return Rhythm(1, step, step, 0, syncs)
        pause = max(self.longest_pause, step - self.last)
        return Rhythm(self.times + 1, self.first, step, pause, self.first_syncs, self.later_syncs + syncs)


class Timeline(NamedTuple):
    before: Tally = Tally()
    """Until the first step ended."""
    measured: Tally = Tally()
    after: Tally = Tally()
    """Since the last step ended."""
    rhythm: Rhythm = Rhythm()
    """Of the measured steps."""

    @property
    def total(self) -> int:
        return self.before.syncs + self.measured.syncs + self.after.syncs


class Work(NamedTuple):
    ops: float = 0
    casts: float = 0
    bytes: float = 0

    def plus(self, other: Work, times: float = 1) -> Work:
        return Work(self.ops + other.ops * times, self.casts + other.casts * times, self.bytes + other.bytes * times)


class Clock(IntEnum):
    """What ends a step. The highest that a process has seen holds."""

    NONE = 0
    WEIGHTLESS = 1
    """A module without parameters, such as an activation or a loss."""
    MODULE = 2
    BACKWARD = 3
    OPTIMIZER = 4


@dataclass(frozen=True, slots=True)
class Steps:
    """One phase of a process: the steps of one optimizer or model, with what came before and after them."""

    clock: Clock = Clock.NONE
    count: int = 0
    work: list[tuple[ProjectFrame | None, Work]] = field(default_factory=list)
    """Of the steps after the first."""
    waits: list[tuple[TracedWait, Timeline]] = field(default_factory=list)
    keeper: str = ""
    """The class of the optimizer or the model."""
    is_steady: bool = False
    """Whether each of the steps after the first had as many syncs."""
    is_cut: bool = False
    """Whether it would have gone on, had the process not been ended."""
    calls: float = 1
    """How many of the `count`, in which rhythms are given too, make a step. A shared layer runs often in one."""
    on_host: int = 0
    """In how many of them the model did most of its work on the host, with the calls of a later one that did."""

    @property
    def rounds(self) -> int:
        """The number of steps."""
        return round(self.count / self.calls)

    def to_json(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self)]

    @classmethod
    def from_json(cls, found: list[Any]) -> Steps:
        clock, count, work, waits, *rest = found
        return cls(
            Clock(clock),
            count,
            [(at and ProjectFrame(*at), Work(*each)) for at, each in work],
            [
                (TracedWait.from_json(wait), Timeline(Tally(*before), Tally(*measured), Tally(*after), Rhythm(*rhythm)))
                for wait, (before, measured, after, rhythm) in waits
            ],
            *rest,
        )


class Progress(NamedTuple):
    """How far a process has come. It is only taken under a limit on steps."""

    stacks: list[list[tuple[str, int]]]
    """The file and the row of each project frame, by thread and outermost first."""
    drivers: list[tuple[str, int]]
    """The library frames under which the last step ended."""
    ran: dict[str, list[tuple[int, int]]]
    """The project's rows that have run, each with how often, by file."""
    recent: dict[str, list[int]]
    """Those that have run since the first step ended."""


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
    compiled: bool = False
    """Whether to look for a compiled call around each run."""


@dataclass(frozen=True, slots=True)
class TracePlan:
    device: str
    """`auto`, `cuda` or `simulated`."""
    parent: int
    """The id of torchlint's process. A traced process does not outlive it."""
    roots: tuple[str, ...] = ()
    """Real paths of the folders and files that are the project's own code."""
    watches: tuple[Watch, ...] = ()
    probes: tuple[Probe, ...] = ()
    most_steps: int | None = None
    trial: str = ""
    """For `confirm --fix`, the folder that holds the texts to run, and takes the values that they give."""
    noise: float = 0
    """In a trial, the fraction by which each parameter starts off."""

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> TracePlan:
        found = json.loads(text)
        watches = tuple(Watch(**watch) for watch in found["watches"])
        probes = tuple(map(Probe, found["probes"]))
        return replace(cls(**found), roots=tuple(found["roots"]), watches=watches, probes=probes)


@dataclass(slots=True)
class Trace:
    """All that one process, or one run of a snippet, saw."""

    sites: list[tuple[tuple[ProjectFrame, ...], Counts]] = field(default_factory=list)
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
    stopped: bool = False
    """Whether it reached the limit on steps."""
    stopped_early: bool = False
    """Whether it did so before the training that its code speaks of."""
    phases: list[Steps] = field(default_factory=list)
    load: list[list[int]] = field(default_factory=list)
    """As `Load.sides`."""
    progress: Progress | None = None
    process: int = 0
    group: int = 0
    time: float = 0
    """When it was saved."""
    script: str = ""
    """`sys.argv[0]`."""
    runs_project: bool = False
    """Whether the script is the project's, or project code was seen to work."""
    failure: str = ""
    """How it failed, as a predicate."""
    signalled: list[int] = field(default_factory=list)
    """The processes that it sent a signal and, negated, the groups."""

    @property
    def waits(self) -> list[TracedWait]:
        return list(dict.fromkeys(wait for steps in self.phases for wait, _ in steps.waits))

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "sites": [(frames, counts.to_json()) for frames, counts in self.sites],
            "visits": [asdict(visits) for visits in self.visits],
            "phases": [steps.to_json() for steps in self.phases],
        }

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> Trace:
        sites = [
            (tuple(ProjectFrame(*each) for each in stack), Counts.from_json(counts)) for stack, counts in found["sites"]
        ]
        visits = [Visits(**each) for each in found["visits"]]
        phases, progress = (
            list(map(Steps.from_json, found["phases"])),
            found["progress"] and Progress(*found["progress"]),
        )
        return replace(cls(**found), sites=sites, visits=visits, phases=phases, progress=progress)
