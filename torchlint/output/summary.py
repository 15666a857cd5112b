"""The closing count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.findings import Severity
from torchlint.fixing.applying.passes import is_fixable
from torchlint.wording import plural


def closing_count(reports: Sequence[FileReport], unsafe: bool, fixing: bool) -> Iterator[str]:
    findings = [finding for report in reports for finding in report.findings]
    if any(report.fixed for report in reports):
        yield f"Fixed {_fixed(reports)}."
    checked = plural(sum(bool(report.findings) or not report.fault for report in reports), "file")
    if not findings:
        yield f"No findings in {checked}."
        return
    flagged = sum(bool(report.findings) for report in reports)
    yield f"{plural(len(findings), 'finding')} in {flagged:,} of {checked}."
    counts = Counter(finding.severity for finding in findings)
    errors, warnings = plural(counts[Severity.ERROR], "error"), plural(counts[Severity.WARNING], "warning")
    yield f"{errors}, {warnings}, {counts[Severity.INFO]:,} info."
    fixable = sum(is_fixable(finding, unsafe) for finding in findings)
    more = sum(finding.fix is not None for finding in findings) - fixable
    if fixable and not fixing:
        command = "--fix --unsafe-fixes" if unsafe else "--fix"
        yield f"{fixable:,} fixable with `{command}`" + (f", and {more:,} more with `--unsafe-fixes`." if more else ".")
    elif more:
        yield f"{more:,} fixable with `--fix --unsafe-fixes`."


def closing_diff_count(reports: Sequence[FileReport]) -> str:
    return f"Would fix {_fixed(reports)}." if any(report.fixed for report in reports) else "Nothing to fix."


def _fixed(reports: Sequence[FileReport]) -> str:
    count = sum(report.fixed.total() for report in reports)
    return f"{plural(count, 'finding')} in {plural(sum(bool(report.fixed) for report in reports), 'file')}"
