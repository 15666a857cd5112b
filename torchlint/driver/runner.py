"""From paths to reports. All reading and writing happens here, in the one process."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from torchlint import catalogue
from torchlint.driver.baseline import new_findings
from torchlint.driver.cache import Cache
from torchlint.driver.changes.sightings import Spared
from torchlint.driver.checker import Checker
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.progress import OnProgress, begin, unheard
from torchlint.driver.projects import Project
from torchlint.driver.report import NO_CODE, FileReport
from torchlint.driver.unmatched import unmatched_patterns
from torchlint.driver.workers import Death, Team, available_cores
from torchlint.errors import cause
from torchlint.files.code import Unreadable
from torchlint.files.documents import decode_document, read_file
from torchlint.files.writing import replace_file
from torchlint.fixing.applying.diff import changes
from torchlint.fixing.applying.passes import Fixed
from torchlint.lint.fingerprints import Fingerprint
from torchlint.settings import Resolver


class Mode(Enum):
    CHECK = auto()
    FIX = auto()
    DIFF = auto()


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    data: bytes
    """Kept only to be fixed."""
    job: Job


@dataclass
class Runner:
    resolver: Resolver
    mode: Mode = Mode.CHECK
    unsafe: bool = False
    jobs: int | None = None
    """The most worker processes. None or 0 means one a core."""
    cache: Cache | None = None
    recorded: Callable[[Path], tuple[Fingerprint, ...]] = lambda path: ()
    """The findings in a file that are neither reported nor fixed."""
    read: Callable[[Path], bytes] = field(default=read_file)
    write: Callable[[Path, bytes, bytes], None] = field(default=replace_file)
    """Given the path, the new bytes and the bytes that were read."""
    tell: Callable[[str], None] = lambda problem: None
    spared: Mapping[Path, Spared] = field(default_factory=dict)
    """Like `recorded`, for findings that an earlier check has picked out."""

    def run(self, paths: Iterable[Path], on_progress: OnProgress = unheard) -> list[FileReport]:
        """A report for each path, in the order of the paths whatever the number of workers."""
        paths = list(paths)
        by_root: dict[Path | None, list[Path]] = defaultdict(list)
        # Large files go first, so that none is left for one worker while the others idle.
        for path in sorted(paths, key=_size, reverse=True):
            by_root[self.resolver.project_of(path)].append(path)
        for problem in unmatched_patterns(paths, self.resolver, self.read):
            self.tell(problem)
        reports: dict[Path, FileReport] = {}
        with Team(self.jobs or available_cores()) as team:
            checker = Checker(team.run, self.cache)
            for root, group in by_root.items():
                project = None if root is None else Project(root, self.cache)
                found = self._check(group, project, checker, on_progress)
                if project is not None and project.problem:
                    self.tell(project.problem)
                if project is not None and self.mode is Mode.FIX and any(report.fixed for report in found):
                    # What one file's fixes moved may show in another's findings.
                    again = replace(self, mode=Mode.CHECK)._check(group, project, checker, on_progress, True)
                    for report, new in zip(found, again, strict=True):
                        report.findings, report.analysed, report.code = new.findings, new.analysed, new.code
                reports.update(zip(group, found, strict=True))
        return [reports[path] for path in paths]

    def _check(
        self,
        paths: list[Path],
        project: Project | None,
        checker: Checker,
        on_progress: OnProgress,
        follows_fixes: bool = False,
    ) -> list[FileReport]:
        reports: dict[Path, FileReport] = {}
        files: dict[str, _File] = {}
        for path in paths:
            try:
                files[str(path)] = self._open(path)
            except Unreadable as error:
                reports[path] = self._unreadable(path, error)
        jobs = [file.job for file in files.values()]
        # Text from elsewhere, such as stdin, stands in for the file of its name.
        unsaved = {} if self.read is read_file else {file.path: file.job.code for file in files.values()}
        if project is None:
            results, advance = checker.run(jobs), begin("Checking", len(jobs), on_progress)
        else:
            results = project.check(jobs, self.resolver, checker, unsaved, on_progress, follows_fixes)
        for job, result in results:
            file = files[job.filename]
            if isinstance(result, Death):
                report = self._unreadable(
                    file.path, Unreadable(f"The process that was checking the file {result.cause}")
                )
            else:
                report = self._report(file, result)
                report.job = job if report.proposed else None
            reports[file.path] = report if report.analysed else replace(report, code=NO_CODE)
            if project is None:
                advance()
        return [reports[path] for path in paths]

    def _open(self, path: Path) -> _File:
        settings = self.resolver.for_file(path)
        data = self.read(path)
        code, fixes = decode_document(path, data).code, self.mode is not Mode.CHECK
        job = Job(str(path), code, settings, fixes, self.unsafe, self.recorded(path), spared=self.spared.get(path))
        return _File(path, data if fixes else b"", job)

    def _report(self, file: _File, outcome: Outcome) -> FileReport:
        report = FileReport(file.path, outcome.findings, file.job.code, fault=outcome.fault)
        report.faulty_project = outcome.faulty_project
        try:
            if outcome.fixed:
                self._apply(file, outcome.fixed, report)
        except OSError as error:
            report.warning = cause(error)
        except UnicodeError:
            report.warning = "its encoding cannot hold the fixed text"
        report.analysed, report.findings = report.findings, file.job.reported(report.code, report.findings)
        return report

    def _apply(self, file: _File, fixed: Fixed, report: FileReport) -> None:
        document = decode_document(file.path, file.data)
        if self.mode is Mode.DIFF:
            report.proposed = changes(document, fixed.code)
        else:
            self.write(file.path, document.with_code(fixed.code), file.data)
            report.code, report.findings = fixed.code, fixed.findings
        report.fixed = fixed.counts

    def _unreadable(self, path: Path, error: Unreadable) -> FileReport:
        settings = self.resolver.for_file(path)
        findings = [error.finding(str(path))] if catalogue.UNREADABLE in settings.codes_for(str(path)) else []
        return FileReport(path, new_findings(self.recorded(path), NO_CODE, findings), analysed=findings)


def _size(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
