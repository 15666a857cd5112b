"""Code that an earlier revision had, but that could not be parsed there. Its findings then are unknown."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

from torchlint import catalogue
from torchlint.driver.changes.moves import CodeAt
from torchlint.driver.jobs import Job, perform
from torchlint.driver.report import NO_CODE, FileReport
from torchlint.files.code import Code, split_lines
from torchlint.settings import Resolver, Settings

_Line = tuple[int, int]
"""The cell, which is 1 in a script, and the row."""


def drop_findings_on_old_lines(
    reports: Sequence[FileReport], earlier: Sequence[FileReport], before: CodeAt, now: CodeAt, resolver: Resolver
) -> list[Path]:
    """In code that has been mended since, a finding is old if its line is. Returns the files with such code."""
    present, mended = {report.path: report for report in reports}, []
    for past in earlier:
        if (was := before(past.path)) is None or was == (code := now(past.path)):
            continue
        report = present.get(past.path)
        broken = _broken_cells(past, was, resolver)
        if not broken or (report and code and _broken_cells(report, code, resolver) >= broken):
            continue
        mended.append(past.path)
        if report:
            old = {line for line, (cell, _) in _kept_lines(was, report.code).items() if cell in broken}
            report.findings = [
                finding
                for finding in report.findings
                if finding.code == catalogue.UNREADABLE or (finding.cell or 1, finding.location.row) not in old
            ]
    return mended


def _broken_cells(report: FileReport, code: Code, resolver: Resolver) -> set[int]:
    findings = report.analysed
    if code == NO_CODE:
        return {1}
    if catalogue.UNREADABLE not in resolver.for_file(report.path).codes_for(str(report.path)):
        findings = perform(Job(str(report.path), code, Settings(codes=frozenset({catalogue.UNREADABLE})))).findings
    return {finding.cell or 1 for finding in findings if finding.code == catalogue.UNREADABLE}


def _kept_lines(before: Code, now: Code) -> dict[_Line, _Line]:
    """For each line that has changed in indentation at most, where it was."""
    old, new = _lines(before), _lines(now)
    blocks = SequenceMatcher(None, list(old.values()), list(new.values())).get_matching_blocks()
    was, is_now = list(old), list(new)
    return {is_now[block.b + step]: was[block.a + step] for block in blocks for step in range(block.size)}


def _lines(code: Code) -> dict[_Line, str]:
    cells = enumerate(map(split_lines, code.cells), 1)
    return {(cell, row): line.strip() for cell, lines in cells for row, line in enumerate(lines, 1)}
