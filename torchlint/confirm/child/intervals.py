"""What a process did between the ends of two steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .protocol import REPORTED, ProjectFrame, Tally, TracedWait, Work


@dataclass(slots=True)
class Interval:
    waits: dict[TracedWait, Tally] = field(default_factory=dict)
    work: dict[ProjectFrame | None, Work] = field(default_factory=dict)
    layers: set[object] = field(default_factory=set)
    """The modules that were called from outside any model, and the sites that applied weights there."""
    load: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By the indices of `Load.sides`."""
    host_calls: int = 0
    """Those of models that never used the device."""

    def add_wait(self, wait: TracedWait, tally: Tally) -> None:
        self.waits[wait] = self.waits.get(wait, Tally()).plus(tally)

    def add_work(self, at: ProjectFrame | None, work: Work) -> None:
        self.work[at] = self.work.get(at, Work()).plus(work)

    def extend(self, later: Interval) -> None:
        for wait, tally in later.waits.items():
            self.add_wait(wait, tally)
        for at, work in later.work.items():
            self.add_work(at, work)
        self.layers |= later.layers
        self.load += later.load
        self.host_calls += later.host_calls

    def is_on_host(self) -> bool:
        """Whether most of the model's work was, by the most telling kind of op."""
        kind = max((kind for kind, _ in self.load), default=0)
        return self.load[kind, False] > self.load[kind, True]

    def reconciled(self) -> Interval:
        """Of CUDA's own reports, keep those beyond what the tracer counted for the same call."""
        if all(wait.cause != REPORTED for wait in self.waits):
            return self
        waits = {wait: tally for wait, tally in self.waits.items() if wait.cause != REPORTED}
        counted: Counter[object] = Counter()
        for wait, tally in waits.items():
            counted[wait.path, wait.op] += tally.syncs
        for wait, tally in self.waits.items():
            if wait.cause == REPORTED:
                known = min(counted[wait.path, wait.op], tally.syncs)
                counted[wait.path, wait.op] -= known
                if more := tally.syncs - known:
                    waits[wait] = tally._replace(syncs=more, bursts=min(tally.bursts, more), laps=min(tally.laps, more))
        return replace(self, waits=waits)


def joined(intervals: Iterable[Interval]) -> Interval:
    whole = Interval()
    for each in intervals:
        whole.extend(each)
    return whole
