"""Findings by the code that they stand in, so that they can be paired between two versions of that code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from torchlint.files.code import Code
from torchlint.findings import Finding
from torchlint.lint.fingerprints import outlines_of


class Place(NamedTuple):
    path: Path
    scope: str
    """The dotted name of a function or class. It is empty for the file itself."""


class Sighting(NamedTuple):
    finding: Finding
    place: Place
    statement: str
    flagged: str
    shape: str
    above: str
    below: str
    """Those two are the statements next to its own."""


Key = Callable[[Sighting], Hashable]
# The closest likeness first. The neighbours tell a statement from a copy of it.
_IN_PLACE: tuple[Key, ...] = (
    lambda each: (each.place, each.statement, each.flagged, each.above, each.below),
    lambda each: (each.place, each.statement, each.flagged, each.above),
    lambda each: (each.place, each.statement, each.flagged, each.below),
    lambda each: (each.place, each.statement, each.flagged),
    lambda each: (each.place, each.flagged, each.above),
    lambda each: (each.place, each.flagged),
)


def sightings(path: Path, code: Code, findings: Iterable[Finding]) -> Iterable[Sighting]:
    for finding, outline in outlines_of(code, findings):
        texts = outline.statement(finding), outline.flagged(finding), outline.shape(finding)
        yield Sighting(finding, Place(path, outline.scope(finding)), *texts, *outline.neighbours(finding))


class Pairing:
    """Each old finding accounts for one new one at most, of the same severity or a lower one."""

    def __init__(self, old: Iterable[Sighting], new: Iterable[Sighting]) -> None:
        self.old = sorted(old, key=lambda each: each.finding.severity.level)
        self.new = sorted(new, key=lambda each: -each.finding.severity.level)
        """Both hold what has no partner yet."""

    def pair_in_place(self) -> None:
        for key in _IN_PLACE:
            self.pair(key)

    def pair(self, key: Key, fits: Callable[[Sighting, Sighting], bool] = lambda old, new: True) -> None:
        alike = defaultdict(list)
        for old in self.old:
            alike[key(old)].append(old)
        left, used = [], set()
        for new in self.new:
            candidates = alike.get(key(new), [])
            fitting = (
                i for i, old in enumerate(candidates) if _accounts_for(old.finding, new.finding) and fits(old, new)
            )
            if (index := next(fitting, None)) is None:
                left.append(new)
            else:
                used.add(id(candidates.pop(index)))
        self.old, self.new = [old for old in self.old if id(old) not in used], left


def _accounts_for(old: Finding, new: Finding) -> bool:
    is_same_cause = new.code in (old.code, *old.stands_for) or old.code in new.stands_for
    return is_same_cause and old.severity.level >= new.severity.level


class Spared(NamedTuple):
    """The findings in a file's code that must not be fixed."""

    code: Code
    findings: tuple[Finding, ...]

    def others(self, code: Code, findings: list[Finding]) -> list[Finding]:
        """The rest of the findings in that code, or in what fixes have made of it."""
        pairing = Pairing(sightings(Path(), self.code, self.findings), sightings(Path(), code, findings))
        if code == self.code:
            pairing.pair(lambda each: (each.finding.cell, each.finding.location, each.finding.end_location))
        pairing.pair_in_place()
        left = {each.finding for each in pairing.new}
        return [finding for finding in findings if finding in left]
