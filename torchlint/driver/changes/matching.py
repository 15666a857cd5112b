"""Pairs the findings of today with those of an earlier revision. Each earlier one accounts for one at most."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.driver.report import FileReport
from torchlint.files.code import Code
from torchlint.findings import Finding
from torchlint.lint.fingerprints import Outline, outlines_of


class _Sighting(NamedTuple):
    finding: Finding
    path: Path
    scope: str
    statement: str
    flagged: str
    shape: str


_Key = Callable[[_Sighting], Hashable]
_IN_PLACE: tuple[_Key, ...] = (
    lambda each: (each.path, each.scope, each.statement, each.flagged),
    lambda each: (each.path, each.scope, each.flagged),
)
# The likeliest first: a moved file or function, a renamed one, both, and then code that was edited as well.
_ELSEWHERE: tuple[_Key, ...] = (
    lambda each: (each.path.name, each.scope, each.statement, each.flagged),
    lambda each: (each.path, each.statement, each.flagged),
    lambda each: (each.scope, each.statement, each.flagged),
    lambda each: (each.statement, each.flagged),
    lambda each: (each.path, each.flagged),
    lambda each: (each.path, each.scope, each.shape),
    lambda each: (each.scope, each.flagged) if each.scope else each,
)


def drop_old_findings(
    reports: Sequence[FileReport], earlier: Iterable[FileReport], code_now: Callable[[Path], Code]
) -> None:
    """Takes out of the reports what the earlier ones had too, at the same severity or a higher one."""
    earlier_code = {}
    records: list[_Sighting] = []
    for report in earlier:
        earlier_code[report.path] = report.code
        records += _sightings(report)
    new = sorted(
        (each for report in reports for each in _sightings(report)), key=lambda each: -each.finding.severity.level
    )
    records.sort(key=lambda each: each.finding.severity.level)
    for key in _IN_PLACE:
        new, records = _paired_off(new, records, key)
    if new and records:
        records = _departed(records, earlier_code, code_now)
    for key in _ELSEWHERE:
        new, records = _paired_off(new, records, key)
    # A reported finding may have lost its fix to a filter.
    kept = {replace(each.finding, fix=None) for each in new}
    for report in reports:
        report.findings = [finding for finding in report.findings if replace(finding, fix=None) in kept]


def _sightings(report: FileReport) -> Iterable[_Sighting]:
    for finding, outline in outlines_of(report.code, report.analysed):
        texts = outline.statement(finding), outline.flagged(finding), outline.shape(finding)
        yield _Sighting(finding, report.path, outline.scope(finding), *texts)


def _paired_off(new: list[_Sighting], records: list[_Sighting], key: _Key) -> tuple[list[_Sighting], list[_Sighting]]:
    """What is left of both. The findings come most severe first, and the records least severe first."""
    alike = defaultdict(list)
    for record in records:
        alike[key(record)].append(record)
    left, used = [], set()
    for sighting in new:
        candidates = alike.get(key(sighting), [])
        index = next((i for i, each in enumerate(candidates) if _accounts_for(each.finding, sighting.finding)), None)
        if index is None:
            left.append(sighting)
        else:
            used.add(id(candidates.pop(index)))
    return left, [record for record in records if id(record) not in used]


def _accounts_for(old: Finding, new: Finding) -> bool:
    is_same_cause = new.code in (old.code, *old.stands_for) or old.code in new.stands_for
    return is_same_cause and old.severity.level >= new.severity.level


def _departed(records: list[_Sighting], before: Mapping[Path, Code], now: Callable[[Path], Code]) -> list[_Sighting]:
    """Those whose statement has left its place. One that is still there, though cold or silenced, has not moved."""

    @cache
    def lost(path: Path) -> Counter[tuple[str, str]]:
        return _statements(before[path]) - _statements(now(path))

    return [each for each in records if lost(each.path)[each.scope, each.statement] or not before[each.path].cells]


def _statements(code: Code) -> Counter[tuple[str, str]]:
    return Counter(statement for cell in code.cells for statement in Outline(cell).statements())
