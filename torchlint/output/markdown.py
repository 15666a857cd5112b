"""For a pull request or a job's summary: the most severe findings first, and `info` folded away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from torchlint.driver.report import FileReport
from torchlint.files.code import LINE_END
from torchlint.findings import Finding, Severity
from torchlint.fixing.applying.passes import is_fixable
from torchlint.output import markup
from torchlint.output.starts import places_to_start
from torchlint.output.summary import by_severity
from torchlint.output.terminal import View, place_of
from torchlint.wording import plural

# GitHub refuses a comment of more than 65,536 characters.
_MOST_CHARACTERS = 60_000
_MOST_CODE = 100
_HEADER = ("Where", "Rule", "Code", "Finding")


def render(reports: Sequence[FileReport], view: View) -> Iterator[str]:
    found = [(finding, report) for report in reports for finding in report.findings]
    view = view.from_root()
    yield from (f"### torchlint: {by_severity((f for f, _ in found), with_zeros=False) or 'nothing to report'}", "")
    if starts := places_to_start(reports, view):
        listed = (f"1. {markup.code(place)}: {markup.prose(what)}" for place, what in starts)
        yield from ("Start with:", "", *listed, "")
    major: list[Sequence[str]] = []
    minor: list[Sequence[str]] = []
    room = _MOST_CHARACTERS
    for finding, report in sorted(found, key=lambda pair: -pair[0].severity.level):
        row = _row(finding, report, view)
        if (room := room - len("".join(markup.table((), [row])))) < 0:
            break
        (minor if finding.severity is Severity.INFO else major).append(row)
    table = partial(markup.table, _HEADER)
    yield from table(major) if major else ()
    yield from markup.folded(f"{len(minor):,} info", table(minor)) if minor else ()
    if left := len(found) - len(major) - len(minor):
        yield f"There is no room for {plural(left, 'more finding')}. Run `torchlint` to see all."


def flagged_line(finding: Finding, report: FileReport) -> str:
    lines = LINE_END.split(report.code.text(finding.cell)) if report.code.cells else []
    line = lines[finding.location.row - 1] if finding.location.row <= len(lines) else ""
    if len(line.strip()) <= _MOST_CODE:
        return markup.code(line)
    start = finding.location.column - 1
    cut = "..." * bool(line[:start].strip()) + line[start : start + _MOST_CODE]
    return markup.code(cut + "..." * (len(line) > start + _MOST_CODE))


def _row(finding: Finding, report: FileReport, view: View) -> tuple[str, ...]:
    fix = f" **Has {'a safe' if is_fixable(finding, unsafe=False) else 'an unsafe'} fix.**" if finding.fix else ""
    return (
        markup.code(place_of(view.name(report.path), finding)),
        f"{finding.code} {finding.severity.value}",
        flagged_line(finding, report),
        markup.prose(finding.message) + fix,
    )
