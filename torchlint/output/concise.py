"""One line a finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.fixing.applying.passes import is_fixable
from torchlint.output.terminal import View, printable


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    for report in reports:
        name = view.name(report.path)
        for finding in report.findings:
            mark = " [*]" if is_fixable(finding, view.unsafe) else ""
            yield f"{view.heading(name, finding)}{mark} {printable(finding.message)}"
