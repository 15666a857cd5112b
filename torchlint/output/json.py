"""An array of findings in ruff's shape."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from torchlint.driver.report import FileReport
from torchlint.findings import Edit, Finding, Fix
from torchlint.output.terminal import View


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    yield json.dumps([json_item(finding) for report in reports for finding in report.findings], indent=2)


def json_item(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity.value,
        "message": finding.message,
        "filename": finding.filename,
        **_place(finding),
        "fix": finding.fix and _fix(finding.fix),
    }


def _fix(fix: Fix) -> dict[str, Any]:
    edits = [{"content": edit.content, **_place(edit)} for edit in fix.edits]
    words = {"message": fix.message, "assumptions": list(fix.assumptions)}
    return {"applicability": fix.applicability.value, **words, "edits": edits}


def _place(part: Finding | Edit) -> dict[str, Any]:
    return {"cell": part.cell, "location": part.location._asdict(), "end_location": part.end_location._asdict()}
