"""What the parent asks of a traced process, and what comes back. Both sides import this, so it imports no torch."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ...evidence.counts import Counts, Probe, Visits

FOLDER_VARIABLE = "TORCHLINT_TRACE"
"""The environment variable that names the run's folder. The plan goes in there, and a trace a process comes out."""
PLAN_FILE = "plan.json"
TRACE_SUFFIX = ".trace"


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
    compiled: bool = False
    """Whether to look for a compiled call around each run."""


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
