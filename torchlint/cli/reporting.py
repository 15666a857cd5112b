"""Showing a run's reports: findings and diffs on stdout, and all else on stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TextIO

from torchlint import catalogue
from torchlint.cli.streams import tell, write_bytes, write_lines
from torchlint.driver.baseline import Baselines
from torchlint.driver.report import FileReport
from torchlint.files.code import Unreadable
from torchlint.findings import Finding
from torchlint.fixing.applying.diff import ChangedText, diff_lines
from torchlint.output import concise, statistics
from torchlint.output.summary import closing_count, closing_diff_count, stale_count
from torchlint.output.terminal import CYAN, GREEN, RED, View, columns_of, printable, wants_colour
from torchlint.settings import Settings

_DIFF_COLOURS = {"+": GREEN, "-": RED, "@": CYAN}
_BUG = "This is a bug in torchlint."
_FOR_TERMINALS = ("full", "concise")


def show_findings(reports: Sequence[FileReport], cwd: Path, settings: Settings, stream: TextIO, verbose: bool) -> None:
    view = View(cwd, wants_colour(stream), settings.unsafe_fixes, columns_of(stream), verbose)
    if settings.output_format not in _FOR_TERMINALS:
        reports = list(map(_with_fault, reports))
    flagged = [report for report in reports if report.findings]
    if settings.statistics:
        write_lines(statistics.render(flagged, view, as_json=settings.output_format == "json"), stream)
    else:
        write_lines(import_module(f"torchlint.output.{settings.output_format}").render(flagged, view), stream)


def _with_fault(report: FileReport) -> FileReport:
    """Whoever reads only the report must not take a file that was not checked for a clean one."""
    if not report.fault or report.findings:
        return report
    reason = Unreadable(f"This file was not checked, because of a bug in torchlint: {report.fault}")
    return replace(report, findings=[reason.finding(str(report.path))])


def show_counts(
    reports: Sequence[FileReport], cwd: Path, settings: Settings, baselines: Baselines | None, only_new: bool
) -> None:
    if settings.output_format not in _FOR_TERMINALS:
        return
    for line in closing_count(reports, settings.unsafe_fixes, settings.fix, only_new):
        tell(line)
    for path, count in baselines.stale(reports).items() if baselines else ():
        tell(stale_count(View(cwd).name(path), count))


def tell_findings(reports: Sequence[FileReport], cwd: Path) -> None:
    for line in concise.render(reports, View(cwd)):
        tell(line)


def show_diff(reports: Sequence[FileReport], cwd: Path, quiet: bool) -> None:
    write_diff(diff_of(((report.path, change) for report in reports for change in report.proposed), cwd), cwd)
    tell_findings([replace(report, findings=_unreadable(report)) for report in reports], cwd)
    if not quiet:
        tell(closing_diff_count(reports))


def diff_of(changes: Iterable[tuple[Path, ChangedText]], cwd: Path) -> list[bytes]:
    return [line for path, change in changes for line in diff_lines(printable(View(cwd).name(path)), change)]


def write_diff(lines: Sequence[bytes], cwd: Path) -> None:
    view = View(cwd, wants_colour(sys.stdout))
    if sys.stdout.isatty():
        shown = (printable(line.decode(errors="replace").rstrip("\r\n").expandtabs(4)) for line in lines)
        write_lines(view.paint(line, _DIFF_COLOURS[line[0]]) if line[0] in _DIFF_COLOURS else line for line in shown)
    else:
        write_bytes(b"".join(lines))


def show_problems(reports: Sequence[FileReport], cwd: Path, verb: str = "fixed") -> bool:
    """Name each file that could not be written, and each fault of torchlint's. True if there is such a fault."""
    for report in reports:
        if report.warning:
            tell(f"error: {View(cwd).name(report.path)} was not {verb}: {report.warning}.")
        if report.fault and not report.faulty_project:
            tell(f"error: {View(cwd).name(report.path)}: {report.fault}. {_BUG} `exclude` leaves the file out.")
    for root, fault in {report.faulty_project: report.fault for report in reports if report.faulty_project}.items():
        tell(f"error: {root}: {fault}. {_BUG} --no-project checks each file alone.")
    return any(report.fault for report in reports)


def diff_fails(reports: Sequence[FileReport]) -> bool:
    """A diff fails for what it would change or could not read, as ruff's does, and not for other findings."""
    return any(report.proposed or _unreadable(report) for report in reports)


def _unreadable(report: FileReport) -> list[Finding]:
    return [finding for finding in report.findings if finding.code == catalogue.UNREADABLE]
