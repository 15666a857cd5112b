"""SARIF 2.1.0, with each rule's page, the fixes, and fingerprints that outlive moved lines."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchlint import __version__, catalogue
from torchlint.driver.report import FileReport
from torchlint.files.code import LINE_END
from torchlint.findings import Edit, Finding, Fix, Related, Severity
from torchlint.lint.fingerprints import unique_ids
from torchlint.output.terminal import View

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
_ROOT = "%SRCROOT%"
# In a message `{0}` is a placeholder and `[text](0)` a link.
_MESSAGE_ESCAPES = str.maketrans({"{": "{{", "}": "}}"})


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    rules, view = catalogue.rules(), view.from_root()
    run = {
        "tool": {"driver": {"name": "torchlint", "version": __version__, "rules": list(map(_rule, rules.values()))}},
        "originalUriBaseIds": {_ROOT: {"uri": view.cwd.as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [result for report in reports for result in _results(report, view)],
    }
    yield json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: catalogue.RuleInfo) -> dict[str, Any]:
    page = rule.page().translate(_MESSAGE_ESCAPES)
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.name},
        "fullDescription": _message(rule.summary()),
        "help": {"text": page, "markdown": page},
        "properties": {"tags": ["performance"]},
    }


def _results(report: FileReport, view: View) -> Iterator[dict[str, Any]]:
    name = Path(view.name(report.path))
    artifact = _artifact(name)
    ids = unique_ids(name.as_posix(), report.code, report.findings)
    for finding, unique in zip(report.findings, ids, strict=True):
        # A cell's rows are not the file's: the message names them, and the fix has no place to point at.
        place = f"Cell {finding.cell}, line {finding.location.row}: " if finding.cell else ""
        region = {"startLine": 1} if finding.cell else _region(finding)
        result = {
            "ruleId": finding.code,
            "ruleIndex": list(catalogue.rules()).index(finding.code),
            "level": _LEVELS[finding.severity],
            "message": _message(place + finding.message),
            "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
            "partialFingerprints": {"torchlint/v1": unique},
        }
        if finding.related:
            result["relatedLocations"] = [_related(index, place, view) for index, place in enumerate(finding.related)]
        if finding.fix and finding.cell is None:
            line_end = LINE_END.search(report.code.text())
            result["fixes"] = [_fix(finding.fix, artifact, line_end[0] if line_end else "\n")]
        yield result


def _artifact(name: Path) -> dict[str, str]:
    if name.is_absolute():
        return {"uri": name.as_uri()}
    return {"uri": quote(os.fsencode(name.as_posix())), "uriBaseId": _ROOT}


def _related(index: int, place: Related, view: View) -> dict[str, Any]:
    artifact, region = _artifact(Path(view.name(Path(place.filename)))), {"startLine": 1 if place.cell else place.row}
    return {
        "id": index,
        "physicalLocation": {"artifactLocation": artifact, "region": region},
        "message": _message(place.label),
    }


def _fix(fix: Fix, artifact: dict[str, str], line_end: str) -> dict[str, Any]:
    replacements = [
        {"deletedRegion": _region(edit), "insertedContent": {"text": edit.content.replace("\n", line_end)}}
        for edit in fix.edits
    ]
    return {
        "description": _message(fix.description),
        "artifactChanges": [{"artifactLocation": artifact, "replacements": replacements}],
        "properties": {"applicability": fix.applicability.value},
    }


def _region(part: Finding | Edit) -> dict[str, int]:
    (row, column), (end_row, end_column) = part.location, part.end_location
    return {"startLine": row, "startColumn": column, "endLine": end_row, "endColumn": end_column}


def _message(text: str) -> dict[str, str]:
    return {"text": text.translate(_MESSAGE_ESCAPES).replace("](", "\\](")}
