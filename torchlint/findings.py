"""What a rule reports. Plain data, so that reading findings from the cache needs no parser."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple


class Severity(str, Enum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def level(self) -> int:
        """A number that grows with the severity."""
        return list(Severity).index(self)


class Applicability(str, Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"


class Location(NamedTuple):
    """A place in a file, or in a notebook's cell. Both parts count from 1, and columns count characters."""

    row: int
    column: int


@dataclass(frozen=True, slots=True)
class Edit:
    """Put `content` in place of the text from `location` up to `end_location`. Its lines end in a line feed."""

    content: str
    location: Location
    end_location: Location
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Fix:
    """Edits that are applied together or not at all. An edit that two fixes share, an import, is applied once."""

    applicability: Applicability
    message: str
    """What it does, in a few words."""
    edits: tuple[Edit, ...]
    group: str = field(default="", compare=False, repr=False)
    """Private, and neither printed nor cached: see `Rewrite.group`."""
    assumptions: tuple[str, ...] = ()
    """Clauses that can follow "It assumes that". A fix is safe exactly when it has none."""

    def assuming(self, assumption: str) -> Fix:
        return replace(self, applicability=Applicability.UNSAFE, assumptions=(*self.assumptions, assumption))

    @property
    def description(self) -> str:
        """For a format that has no place for a list."""
        return self.message + "".join(f". It assumes that {each}" for each in self.assumptions)


class Related(NamedTuple):
    """A place on the way from what makes code hot to that code."""

    filename: str
    row: int
    cell: int | None
    message: str

    @property
    def label(self) -> str:
        """The message, with the cell and the line for a format that cannot point into a cell."""
        return f"Cell {self.cell}, line {self.row}: {self.message}" if self.cell else self.message


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    name: str
    severity: Severity
    summary: str
    """What happens. Like `heat` and `advice`, it is a sentence without its full stop."""
    location: Location
    end_location: Location
    heat: str = ""
    """Why the line is hot. Empty where nothing shows that it is."""
    advice: str = ""
    """What to write."""
    fix: Fix | None = None
    filename: str = ""
    cell: int | None = None
    related: tuple[Related, ...] = ()
    is_in_training: bool = field(default=False, repr=False)
    """Private: whether it runs on every step, and nothing shows those steps to be only of inference."""
    stands_for: tuple[str, ...] = field(default=(), repr=False)
    """Private: the codes of the findings whose place it takes. What excuses those excuses it."""
    first_end: tuple[int, int] | None = field(default=None, repr=False)
    """Private: where it spans several like expressions, how many rows down the first one ends, and at which column."""

    @property
    def first_end_location(self) -> Location:
        """The end of the expression that the message is about, without its repeats on later lines."""
        if self.first_end is None:
            return self.end_location
        return Location(self.location.row + self.first_end[0], self.first_end[1])

    @property
    def message(self) -> str:
        return " ".join(f"{part}." for part in (self.summary, self.heat, self.advice) if part)
