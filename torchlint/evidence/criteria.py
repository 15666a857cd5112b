"""The cost that a run must show to confirm a finding. A criterion is given code that ran, and can always fail."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from torchlint.evidence.counts import Counts, Probe, Visits
from torchlint.knowledge.ops import Cause
from torchlint.wording import plural


class Verdict(str, Enum):
    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    NOT_REACHED = "not-reached"
    INCONCLUSIVE = "inconclusive"


CONFIRMED, REFUTED, INCONCLUSIVE = Verdict.CONFIRMED, Verdict.REFUTED, Verdict.INCONCLUSIVE
_ON_HOST = "its tensors were on the CPU"


class Evidence(NamedTuple):
    visits: Visits
    inside: Counts
    """Charged to instructions within the span."""
    around: Counts
    """Charged to the instructions that take its value: the `if` that tests it, or the `print` that shows it."""
    inclusive: Counts
    """`inside`, with the work of the project functions that it called."""
    clocks: Counts
    """Under the rows of the statement and of the clock readings that it uses."""
    everywhere: Counts

    def near(self, cost: Callable[[Counts], int]) -> Counts:
        """What the span did itself if that settles the matter, so that a neighbour's cost is not laid at its door."""
        return self.inside if cost(self.inside) or self.inside.host_reads else self.inside + self.around

    @property
    def touched_tensors(self) -> bool:
        return self.inclusive + self.around != Counts()


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    """A clause that can follow "In 20 runs,"."""
    counts: Counts


class Criterion(NamedTuple):
    rule: Callable[[Evidence], Ruling]
    probes: tuple[Probe, ...] = ()
    needs: str = ""
    """What only the whole program can show, if a snippet cannot decide."""
    spans_loop: bool = False
    """Whether the cost is that of the whole loop whose header is flagged."""
    repeats_earlier: bool = False
    """Whether a snippet needs the earlier conversion that the flagged one repeats."""
    grows_with_calls: bool = False
    """Whether a snippet that has no loop must be called several times."""
    starts_on_host: bool = False
    """Whether a snippet must make what the flagged code moves on the host."""
    removes: tuple[Cause, ...] = ()
    """The syncs that the finding's advice takes away, where it knows more of the code than a trace does."""
    lowers: tuple[str, ...] = ("syncs",)
    """What its fix must lower: attributes of `Counts`, or `graphs`. The first of them that the fix changes decides."""


def absent(counts: Counts, otherwise: str) -> Ruling:
    on_host = (counts.host_ops or counts.host_reads) and not (counts.ops or counts.syncs or counts.bytes)
    return Ruling(REFUTED, _ON_HOST if on_host else otherwise, counts)


def guarded(counts: Counts) -> Ruling:
    """For a finding whose advice would take away a sync that has `guards`."""
    return Ruling(REFUTED, f"its sync prevented {plural(counts.guards, 'race')} with a copy or another stream", counts)


def syncs_from(*causes: Cause) -> Criterion:
    return Criterion(waits_for(*causes), removes=causes)


def waits_for(*causes: Cause) -> Callable[[Evidence], Ruling]:
    def waits(counts: Counts) -> int:
        return sum(counts.causes[cause.value] for cause in causes)

    def rule(evidence: Evidence) -> Ruling:
        counts = evidence.near(waits)
        if waits(counts):
            return Ruling(CONFIRMED, f"the CPU waited for the GPU {plural(waits(counts), 'time')}", counts)
        return absent(counts, "it did not sync")

    return rule


def made_uploads(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.uploads)
    if counts.uploads:
        return Ruling(CONFIRMED, f"it made {plural(counts.uploads, 'upload')}", counts)
    return absent(counts, "it uploaded nothing")


def needs_repeats(evidence: Evidence, ruling: Ruling) -> Ruling:
    if evidence.visits.hits > 1:
        return ruling
    return Ruling(INCONCLUSIVE, "it could not show a cost that comes from running again", ruling.counts)


def grows_with_laps(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not (counts.ops or counts.syncs):
        return absent(counts, "it did no GPU work") if visits.laps else Ruling(INCONCLUSIVE, "it was empty", counts)
    if visits.laps <= visits.hits:
        return Ruling(INCONCLUSIVE, "it went round no more than once a run", counts)
    if counts.ops + counts.syncs <= visits.hits:
        return Ruling(REFUTED, "its GPU work did not grow with its iterations", counts)
    work = f"{plural(counts.ops, 'op')} and {plural(counts.syncs, 'sync')}"
    return Ruling(CONFIRMED, f"{plural(visits.laps, 'iteration')} cost {work}", counts)


def ran_compiled(evidence: Evidence) -> Ruling:
    """A trace runs compiled code eagerly, so it shows only that the line is in a compiled call."""
    visits = evidence.visits
    if visits.compiled:
        return Ruling(CONFIRMED, f"it ran {plural(visits.compiled, 'time')} within a compiled call", evidence.inclusive)
    if evidence.everywhere.compiles:
        return Ruling(REFUTED, "it ran only outside of compiled calls", evidence.inclusive)
    return Ruling(INCONCLUSIVE, "the program compiled nothing", evidence.inclusive)
