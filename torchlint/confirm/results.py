"""What `confirm` found, as plain data for the formats."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.confirm.child.timing import Timing
from torchlint.confirm.comparing import Comparison
from torchlint.confirm.overheads import Overhead
from torchlint.confirm.step_costs import StepCosts
from torchlint.evidence.counts import Counts
from torchlint.evidence.criteria import Verdict
from torchlint.findings import Finding


@dataclass(frozen=True, slots=True)
class FixCheck:
    """The whole snippet, run before and after its fix on the same inputs."""

    agrees: bool | None
    """None where there was nothing to compare."""
    reason: str
    before: Counts
    after: Counts
    timings: tuple[Timing, ...] = ()
    """Before and after, on real CUDA only."""


@dataclass(frozen=True, slots=True)
class Confirmation:
    verdict: Verdict
    reason: str
    hits: int = 0
    counts: Counts = field(default_factory=Counts)
    fix: FixCheck | None = None


class Gap(NamedTuple):
    """A way in which the mean may fall short of what the program's steps cost."""

    text: str
    """Whole sentences, which say what to change."""
    most: float = math.inf
    """The most syncs that a step may have for it. A budget of so many is met all the same."""


@dataclass(slots=True)
class ConfirmResults:
    device: str
    findings: list[tuple[Finding, Confirmation]]
    lines: dict[tuple[str, int], Counts]
    """By file and row."""
    from_snippets: bool = False
    fault: str = ""
    """How the program failed or was stopped, as a predicate."""
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    step_costs: StepCosts = field(default_factory=StepCosts)
    overheads: list[Overhead] = field(default_factory=list)
    comparison: Comparison | None = None
    budget: float | None = None
    """The most syncs that a step may have."""

    @property
    def passes(self) -> bool:
        if self.fault or any(counts.races for counts in self.lines.values()):
            return False
        if self.budget is not None:
            return self.step_costs.is_measured and self.step_costs.syncs <= self.budget and not self.open_gaps
        return all(confirmation.verdict is Verdict.REFUTED for _, confirmation in self.findings)

    @property
    def open_gaps(self) -> list[str]:
        """The descriptions of the gaps that could hide more syncs than the budget allows."""
        budget = math.inf if self.budget is None else self.budget
        return list(
            dict.fromkeys(gap.text for gap in self.gaps if gap.most > budget and not math.isclose(gap.most, budget))
        )

    def costly_lines(self) -> list[tuple[str, int, Counts]]:
        """The lines that touched the device, costliest first."""
        lines = [(*place, each) for place, each in self.lines.items()]
        touched = [
            line
            for line in lines
            if any((line[2].syncs, line[2].cuda_syncs, line[2].ops, line[2].bytes, line[2].races))
        ]
        return sorted(
            touched, key=lambda line: (-line[2].syncs, -line[2].casts, -line[2].bytes, -line[2].ops, line[:2])
        )
