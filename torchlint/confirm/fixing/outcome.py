"""What `confirm --fix` found, as plain data for the report."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from torchlint.confirm.fixing.gains import Cost
from torchlint.confirm.fixing.versions import Version
from torchlint.findings import Finding


class Status(str, Enum):
    KEPT = "kept"
    DIFFERS = "differs"
    FAILS = "fails"
    RACES = "races"
    MOVES_RANDOM_STREAM = "moves-random-stream"
    NO_GAIN = "no-gain"
    NOT_COMPARED = "not-compared"
    NOT_REACHED = "not-reached"


class Judgement(NamedTuple):
    status: Status
    reason: str = ""
    """Whole sentences."""
    cost: Cost | None = None


class Totals(NamedTuple):
    syncs_per_step: float | None
    syncs: int
    ops: int
    loss: float | None
    """The last that a backward pass began at."""


@dataclass(slots=True)
class Outcome:
    fixes: list[tuple[Finding, Judgement]] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    """Of the files that the kept fixes change."""
    without_fix: int = 0
    """How many findings have none."""
    device: str = ""
    runs: int = 0
    before: Totals | None = None
    after: Totals | None = None
    compared: list[str] = field(default_factory=list)
    """In words."""
    is_exact: bool = True
    doubt: str = ""
    """Why the runs could bear out no unsafe fix, in whole sentences."""
    fault: str = ""
    """Why the runs came to no result, in whole sentences."""
    errors: str = ""
    """What the program last said, if it failed."""
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return sum(judgement.status is Status.KEPT for _, judgement in self.fixes)
