"""Findings as the editor shows them."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from torchlint import catalogue
from torchlint.findings import Finding, Related, Severity
from torchlint.server.text import Buffer

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, text: Buffer) -> types.Diagnostic:
    return types.Diagnostic(
        range=text.range(finding.location, finding.end_location),
        message=finding.message,
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        code_description=types.CodeDescription(catalogue.rules()[finding.code].path.as_uri()),
        source="torchlint",
        related_information=[_related(place) for place in finding.related if place.filename] or None,
    )


def _related(place: Related) -> types.DiagnosticRelatedInformation:
    """A cell is named in words, since only an open one has a URI."""
    start = types.Position(0 if place.cell else place.row - 1, 0)
    location = types.Location(Path(place.filename).as_uri(), types.Range(start, start))
    return types.DiagnosticRelatedInformation(location, place.label)
