"""One `PublishDiagnosticsParams` a line, for each file with findings. Characters count UTF-16 units, from 0."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torchlint.driver.report import FileReport
from torchlint.files.code import LINE_END
from torchlint.findings import Finding, Location, Related, Severity
from torchlint.output.terminal import View

_SEVERITIES = {Severity.ERROR: 1, Severity.WARNING: 2, Severity.INFO: 3}


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    for report in reports:
        if report.findings:
            cells = [LINE_END.split(cell) for cell in report.code.cells] or [[]]
            diagnostics = [_diagnostic(finding, cells[(finding.cell or 1) - 1]) for finding in report.findings]
            yield json.dumps({"uri": report.path.as_uri(), "diagnostics": diagnostics})


def _diagnostic(finding: Finding, lines: list[str]) -> dict[str, Any]:
    diagnostic = {
        "range": {"start": _position(finding.location, lines), "end": _position(finding.end_location, lines)},
        "severity": _SEVERITIES[finding.severity],
        "code": finding.code,
        "source": "torchlint",
        "message": finding.message,
    }
    if finding.related:
        diagnostic["relatedInformation"] = list(map(_related, finding.related))
    return diagnostic | ({"data": {"cell": finding.cell}} if finding.cell else {})


def _related(place: Related) -> dict[str, Any]:
    start = {"line": 0 if place.cell else place.row - 1, "character": 0}
    return {
        "location": {"uri": Path(place.filename).as_uri(), "range": {"start": start, "end": start}},
        "message": place.label,
    }


def _position(location: Location, lines: list[str]) -> dict[str, int]:
    before = lines[location.row - 1][: location.column - 1] if location.row <= len(lines) else ""
    return {"line": location.row - 1, "character": location.column - 1 + sum(ord(c) > 0xFFFF for c in before)}
