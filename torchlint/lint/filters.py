"""The settings that choose among findings. They apply after the analysis, so a change to them costs no new one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchlint.findings import Finding
from torchlint.settings import Settings


def filtered(findings: Iterable[Finding], settings: Settings) -> list[Finding]:
    """Those that `min-severity` lets through, without the fixes that `unfixable` forbids."""
    return [
        replace(finding, fix=None) if finding.code in settings.unfixable else finding
        for finding in findings
        if finding.severity.level >= settings.min_severity.level
    ]
