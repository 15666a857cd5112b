"""The closing count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from torchlint.driver.report import FileReport
from torchlint.findings import Finding, Severity
from torchlint.fixing.applying.passes import is_fixable
from torchlint.output.concise import FIXABLE_MARK
from torchlint.wording import plural


def closing_count(reports: Sequence[FileReport], unsafe: bool, fixing: bool, only_new: bool) -> Iterator[str]:
    findings = [finding for report in reports for finding in report.findings]
    if any(report.fixed for report in reports):
        yield f"Fixed {_fixed(reports)}."
    checked = plural(sum(bool(report.findings) or not report.fault for report in reports), "file")
    noun = "new finding" if only_new else "finding"
    if not findings:
        yield f"No {noun}s in {checked}."
        return
    flagged = sum(bool(report.findings) for report in reports)
    yield f"{plural(len(findings), noun)} in {flagged:,} of {checked}."
    yield f"{by_severity(findings)}."
    fixable = sum(is_fixable(finding, unsafe) for finding in findings)
    more = sum(finding.fix is not None for finding in findings) - fixable
    if fixable and not fixing:
        command = "--fix --unsafe-fixes" if unsafe else "--fix"
        others = f", and {more:,} more with `--unsafe-fixes`" if more else ""
        yield f"{FIXABLE_MARK} {fixable:,} fixable with `{command}`{others}."
    elif more:
        yield f"{more:,} fixable with `--fix --unsafe-fixes`."


def by_severity(findings: Iterable[Finding], with_zeros: bool = True) -> str:
    counts = Counter(finding.severity for finding in findings)
    shown = (severity for severity in reversed(Severity) if with_zeros or counts[severity])
    return ", ".join(f"{counts[s]:,} info" if s is Severity.INFO else plural(counts[s], s.value) for s in shown)


def stale_count(baseline: str, count: int) -> str:
    verb, them = ("excuses", "it") if count == 1 else ("excuse", "them")
    return f"{plural(count, 'record')} in {baseline} {verb} nothing any more. `--write-baseline` drops {them}."


def closing_diff_count(reports: Sequence[FileReport]) -> str:
    return f"Would fix {_fixed(reports)}." if any(report.fixed for report in reports) else "Nothing to fix."


def _fixed(reports: Sequence[FileReport]) -> str:
    count = sum(report.fixed.total() for report in reports)
    return f"{plural(count, 'finding')} in {plural(sum(bool(report.fixed) for report in reports), 'file')}"
