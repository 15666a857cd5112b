"""One short line a finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.findings import Finding
from torchlint.fixing.applying.passes import is_fixable
from torchlint.output.terminal import SEVERITY_COLOURS, View, printable

FIXABLE_MARK = "[*]"


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    for report in reports:
        name = view.name(report.path)
        yield from (one_line(name, finding, view) for finding in report.findings)


def one_line(name: str, finding: Finding, view: View) -> str:
    mark = f" {FIXABLE_MARK}" if is_fixable(finding, view.unsafe) else ""
    severity = view.paint(f"[{finding.severity.value}]", SEVERITY_COLOURS[finding.severity])
    return f"{view.heading(name, finding)}{mark} {severity} {printable(finding.summary)}."
