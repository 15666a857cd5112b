"""A plan as plain data. `confirm` fills it from counts, and `profile` from times."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from torchlint.findings import Finding


class ChangeKind(str, Enum):
    SYNC = "sync"
    LAUNCH = "launch"
    LOADER = "loader"
    MODE = "mode"


class Candidate(NamedTuple):
    row: int
    code: str


class CodePlace(NamedTuple):
    """A place in a program, as far as it is known."""

    filename: str = ""
    row: int | None = None
    function: str = ""
    """Without a file, what stands in for a place, such as "the backward pass"."""
    code: str = ""
    candidates: tuple[Candidate, ...] = ()
    """The lines that it may be where the row is not certain, likeliest first."""
    near: int | None = None
    """Where the row is not certain, one of the function's rows, mostly its first. It tells namesakes apart."""

    def to_json(self) -> dict[str, Any]:
        return {
            "filename": self.filename or None,
            "function": (self.filename and self.function) or None,
            "row": self.row,
            "candidates": [each.row for each in self.candidates],
        }


class Line(NamedTuple):
    """One line's part in a change."""

    place: CodePlace
    amount: str
    cause: str
    notes: tuple[str, ...] = ()
    finding: Finding | None = None


@dataclass(frozen=True, slots=True)
class Change:
    kind: ChangeKind
    advice: str
    """A sentence without its full stop."""
    gain: float
    """In microseconds, which `confirm` only estimates from counts, and does not show."""
    saving: str
    """The gain in words."""
    lines: tuple[Line, ...]
    is_possible: bool = True
    """False where the cost may well have to stay."""

    def to_json(self) -> dict[str, Any]:
        lines = [line.place.to_json() for line in self.lines]
        return {"kind": self.kind.value, "advice": f"{self.advice}.", "lines": lines}


class Share(NamedTuple):
    """A part of the time, or of a step's cost."""

    label: str
    fraction: float
    amount: str


@dataclass(frozen=True, slots=True)
class Plan:
    answer: str
    basis: str
    """What was measured, and how far it can be trusted."""
    shares: tuple[Share, ...] = ()
    changes: tuple[Change, ...] = ()
    """Best first."""


def ranked(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The largest gain first. What may have to stay comes after all that can be done."""
    return tuple(sorted(changes, key=lambda change: (not change.is_possible, -change.gain)))
