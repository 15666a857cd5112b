"""What one step costs, line by line."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from torchlint.confirm import rates, remedies
from torchlint.confirm.child.protocol import Clock, LibraryFrame, ProjectFrame, Steps, Timeline, TracedWait, Work
from torchlint.confirm.remedies import Remedy


class CodeLine(NamedTuple):
    """A line. `OUTSIDE` stands for work that no line of the project called."""

    filename: str
    row: int

    @property
    def code(self) -> str:
        return linecache.getline(self.filename, self.row).strip()


OUTSIDE = CodeLine("", 0)
_PLACES = 9
"""Ten lines of 0.1 syncs a step must meet a budget of 1."""


class Phase(Enum):
    EVERY_STEP = auto()
    OCCASIONAL = auto()
    """It came in no more than half of the steps, and is no rollout that feeds them."""
    ELSEWHERE = auto()
    """In the steps of another process or phase than the one with most syncs."""
    SET_UP = auto()
    """Before the first step ended, or after the last. Where no step was measured, this is all."""


@dataclass(frozen=True, slots=True)
class SyncSource:
    """The syncs of one line that have one cause and one remedy."""

    place: CodeLine
    phase: Phase
    cause: str
    via: LibraryFrame | None
    remedy: Remedy
    total: int = 0
    per_step: float = 0

    @property
    def syncs(self) -> float:
        """The number of syncs in a step or, for set-up, in the whole run."""
        return self.total if self.phase is Phase.SET_UP else self.per_step


@dataclass(frozen=True, slots=True)
class StepCosts:
    """Of the process, and the phase in it, with most syncs a step. The means leave out the first step."""

    clock: Clock = Clock.NONE
    steps: int = 0
    keeper: str = ""
    """The class of the optimizer or the model that ends a step."""
    processes: int = 0
    phases: int = 0
    """How many had steps."""
    syncs: float = 0
    work: dict[CodeLine, Work] = field(default_factory=dict)
    sources: list[SyncSource] = field(default_factory=list)
    """Costliest first."""
    calls: float = 1
    """How often a step calls the keeper."""

    @property
    def is_measured(self) -> bool:
        return self.steps > 1

    @property
    def total(self) -> int:
        """The syncs of the whole run."""
        return sum(source.total for source in self.sources)

    @property
    def means(self) -> dict[str, float] | None:
        totals = {name: round(sum(getattr(each, name) for each in self.work.values()), 6) for name in Work._fields}
        return {"syncs": self.syncs, **totals} if self.is_measured else None


def step_costs_of(
    processes: Sequence[Sequence[Steps]],
    place: Callable[[ProjectFrame | None], CodeLine],
    remedy: Callable[[TracedWait], Remedy],
) -> StepCosts:
    """Those of a run. Each process is given as the steps of its phases."""
    phases = (steps for process in processes for steps in process)
    ranked = sorted(
        phases, key=lambda steps: (steps.count > 1, mean_syncs(steps), bool(steps.work), steps.clock, steps.count)
    )
    busiest = ranked[-1] if ranked else Steps()
    totals: Counter[TracedWait] = Counter()
    in_steps: dict[TracedWait, tuple[Phase, float]] = {}
    for steps in ranked:
        for wait, timeline in steps.waits:
            totals[wait] += timeline.total
            if timeline.measured.syncs:
                phase = _phase(timeline, steps) if steps is busiest else Phase.ELSEWHERE
                in_steps[wait] = phase, rates.per_step(timeline, steps)
    sources = []
    for wait, total in totals.items():
        phase, per_step = in_steps.get(wait, (Phase.SET_UP, 0))
        cause, via = remedies.cause_of(wait), remedies.library_frame(wait)
        sources.append(SyncSource(place(wait.at), phase, cause, via, remedy(wait), total, per_step))
    work: dict[CodeLine, Work] = defaultdict(Work)
    for at, each in busiest.work if busiest.count > 1 else ():
        work[place(at)] = work[place(at)].plus(each, busiest.calls / (busiest.count - 1))
    stepping = [sum(steps.count > 1 for steps in process) for process in processes]
    return StepCosts(
        busiest.clock,
        busiest.rounds,
        busiest.keeper,
        sum(map(bool, stepping)),
        sum(stepping),
        mean_syncs(busiest),
        dict(work),
        _merged(sources),
        busiest.calls,
    )


def mean_syncs(steps: Steps) -> float:
    return round(sum(rates.per_step(timeline, steps) for _, timeline in steps.waits), _PLACES)


def _phase(timeline: Timeline, steps: Steps) -> Phase:
    """A rollout comes before the steps that it feeds, and a validation after those that it judges."""
    is_rollout = timeline.before.syncs and not timeline.after.syncs
    runs = timeline.measured.bursts if is_rollout else timeline.rhythm.times
    return Phase.EVERY_STEP if 2 * runs * steps.calls > steps.count - 1 else Phase.OCCASIONAL


def _merged(sources: Iterable[SyncSource]) -> list[SyncSource]:
    alike: dict[SyncSource, list[SyncSource]] = defaultdict(list)
    for source in sources:
        alike[replace(source, total=0, per_step=0)].append(source)
    merged = (
        replace(key, total=sum(each.total for each in group), per_step=sum(each.per_step for each in group))
        for key, group in alike.items()
    )
    return sorted(merged, key=lambda source: (-source.per_step, -source.total, source.place))
