"""The files with any choice of their fixes.

Each version is made by the linter itself, pass by pass, so no fix is ever applied to text that it was not made for.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from torchlint.confirm.fixing.moves import Moves, Source, Stretch
from torchlint.driver.baseline import new_findings
from torchlint.driver.jobs import Job
from torchlint.files.code import Code
from torchlint.findings import Applicability, Finding
from torchlint.fixing.applying.splicing import adds_import, splice
from torchlint.lint import linter


class Key(NamedTuple):
    """Names a fix in every version, by where its finding starts in the original."""

    path: Path
    offset: int
    code: str
    is_uncovered: bool
    """Whether the finding starts in text that another fix wrote."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A fix. Its places are those of the original, whichever pass made it."""

    key: Key
    finding: Finding
    flagged: Stretch
    edited: tuple[Stretch, ...]
    """Without the imports that it adds."""
    is_safe: bool
    twins: tuple[Candidate, ...] = ()
    """Those of other findings that the very same edits fix."""

    @property
    def stretches(self) -> tuple[Stretch, ...]:
        """All that it edits or is about."""
        return (self.flagged, *self.edited, *(twin.flagged for twin in self.twins))


@dataclass(frozen=True, eq=False)
class Version:
    file: File
    code: Code
    source: Source
    moves: Moves
    fixes: tuple[Candidate, ...]
    """In the order in which they were applied."""

    def finding(self, fix: Candidate) -> Finding:
        """The fix's finding, moved to where its code is now."""
        return _at(fix.finding, self.source, self.moves.stretch(fix.flagged))


class File:
    def __init__(self, job: Job, findings: Sequence[Finding]) -> None:
        self.path, self.real_path, self._job = Path(job.filename), os.path.realpath(job.filename), job
        self.original = Version(self, job.code, Source(job.code.text()), Moves(), ())
        self.offered = list(self._candidates(findings, self.original.source, Moves()).values())
        """The fixes of the text as it is. Others come to light once these are applied."""
        self._made: list[tuple[dict[Key, bool], Version]] = []

    def version(self, wanted: Callable[[Key], bool]) -> Version:
        """Raises `BadFix`."""
        if not any(wanted(fix.key) for fix in self.offered):
            return self.original
        for answers, version in self._made:
            if all(wanted(key) == answer for key, answer in answers.items()):
                return version
        job, answers, moves = self._job, {}, Moves()
        fixes: dict[Key, Candidate] = {}

        def sieve(code: Code, findings: list[Finding]) -> list[Finding]:
            nonlocal moves
            source = Source(code.text())
            offered = self._candidates(new_findings(job.recorded, code, findings), source, moves)
            answers.update({fix.key: wanted(fix.key) for fix in offered.values()})
            _, applied = splice(code, [each for each, fix in offered.items() if answers[fix.key]])
            for fix in map(offered.__getitem__, applied):
                fixes[fix.key] = _joined(fixes[fix.key], fix) if fix.key in fixes else fix
            edits = dict.fromkeys(edit for each in applied if each.fix for edit in each.fix.edits)
            moves = moves.then(
                (Stretch(source.offset(edit.location), source.offset(edit.end_location)), edit.content)
                for edit in edits
            )
            return applied

        code = linter.fix(job.code, job.settings, job.filename, unsafe=True, sieve=sieve, context=job.context).code
        version = Version(self, code, Source(code.text()), moves, tuple(fixes.values())) if fixes else self.original
        self._made.append((answers, version))
        return version

    def _candidates(self, findings: Sequence[Finding], source: Source, moves: Moves) -> dict[Finding, Candidate]:
        by_edits = defaultdict(list)
        for finding in findings:
            if finding.fix:
                by_edits[finding.fix.edits].append(finding)
        found = {}
        for alike in by_edits.values():
            first, *twins = (self._candidate(finding, source, moves) for finding in alike)
            found[alike[0]] = replace(first, twins=tuple(twins), is_safe=all(each.is_safe for each in (first, *twins)))
        return found

    def _candidate(self, finding: Finding, source: Source, moves: Moves) -> Candidate:
        assert finding.fix is not None
        back, start = moves.reversed(), source.offset(finding.location)
        offset, is_old = back.character(start)
        flagged = Stretch(offset, back.stretch(Stretch(start, source.offset(finding.end_location))).end)
        edited = tuple(
            back.stretch(Stretch(source.offset(edit.location), source.offset(edit.end_location)))
            for edit in finding.fix.edits
            if not adds_import(edit)
        )
        placed = finding if moves == Moves() else _at(finding, self.original.source, flagged)
        is_safe = finding.fix.applicability is Applicability.SAFE
        return Candidate(Key(self.path, offset, finding.code, not is_old), placed, flagged, edited, is_safe)


def _joined(first: Candidate, second: Candidate) -> Candidate:
    """Findings of one rule that start at one place, as in a chain of calls, stand or fall together."""
    return replace(first, edited=first.edited + second.edited, is_safe=first.is_safe and second.is_safe)


def _at(finding: Finding, source: Source, stretch: Stretch) -> Finding:
    start, end = map(source.location, stretch)
    return replace(finding, location=start, end_location=end, first_end=None)


@dataclass(frozen=True, slots=True)
class Variant:
    """A version of each file that has a fix."""

    versions: tuple[Version, ...]

    @classmethod
    def of(cls, files: Sequence[File], wanted: Callable[[Key], bool]) -> Variant:
        return cls(tuple(file.version(wanted) for file in files))

    @property
    def fixes(self) -> list[Candidate]:
        """Each comes after those that it needs."""
        return [fix for version in self.versions for fix in version.fixes]

    @property
    def keys(self) -> frozenset[Key]:
        return frozenset(fix.key for fix in self.fixes)
