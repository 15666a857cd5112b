"""Findings as the editor shows them."""

from __future__ import annotations

from lsprotocol import types

from torchlint import catalogue
from torchlint.findings import Finding, Severity
from torchlint.server.text import Text

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Finding, text: Text) -> types.Diagnostic:
    return types.Diagnostic(
        range=text.range(finding.location, finding.end_location),
        message=finding.message,
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        code_description=types.CodeDescription(catalogue.rules()[finding.code].path.as_uri()),
        source="torchlint",
    )
