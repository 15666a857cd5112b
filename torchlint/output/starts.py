"""The few places to start with: the functions with the most severe findings, those of training first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from torchlint import catalogue
from torchlint.driver.report import FileReport
from torchlint.findings import Finding, Severity
from torchlint.lint.fingerprints import outlines_of
from torchlint.output.summary import by_severity
from torchlint.output.terminal import View, place_of

_MOST = 3


class Start(NamedTuple):
    place: str
    """That of its most severe finding."""
    what: str


def places_to_start(reports: Sequence[FileReport], view: View) -> list[Start]:
    """Empty for a report that is hardly longer than this list would be, or that has only `info`."""
    if sum(len(report.findings) for report in reports) <= _MOST:
        return []
    groups = defaultdict(list)
    for report in reports:
        for finding, outline in outlines_of(report.code, filter(_costs, report.findings)):
            groups[view.name(report.path), finding.cell, outline.scope(finding)].append(finding)
    ranked = sorted(groups.items(), key=lambda group: _weight(group[1]), reverse=True)[:_MOST]
    return [_start(name, scope, findings) for (name, _, scope), findings in ranked]


def _costs(finding: Finding) -> bool:
    is_about_speed = finding.code not in (catalogue.UNREADABLE, catalogue.UNUSED_SUPPRESSION)
    return is_about_speed and finding.severity is not Severity.INFO


def _weight(findings: list[Finding]) -> tuple[tuple[int, bool], int, int, int]:
    errors = sum(finding.severity is Severity.ERROR for finding in findings)
    return max(map(_urgency, findings)), errors, len(findings), sum(finding.fix is not None for finding in findings)


def _urgency(finding: Finding) -> tuple[int, bool]:
    """Training takes far more steps than a script that evaluates or exports a model."""
    return finding.severity.level, finding.is_in_training


def _start(name: str, scope: str, findings: list[Finding]) -> Start:
    worst = max(findings, key=_urgency)
    where = f"in `{scope}`" if scope else "at the top level"
    return Start(place_of(name, worst), f"{by_severity(findings, with_zeros=False)} {where}")
