"""From paths to reports. All reading and writing happens here, in the one process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from torchlint import catalogue
from torchlint.driver.baseline import Baseline, new_findings
from torchlint.driver.cache import Cache
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.report import NO_CODE, FileReport
from torchlint.driver.workers import Death, available_cores, run_jobs
from torchlint.errors import cause
from torchlint.files.code import Unreadable
from torchlint.files.documents import Document, decode_document, read_file
from torchlint.files.writing import replace_file
from torchlint.fixing.applying.diff import changes
from torchlint.fixing.applying.passes import Fixed, is_fixable
from torchlint.settings import Resolver, Settings


class Mode(Enum):
    CHECK = auto()
    FIX = auto()
    DIFF = auto()


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    data: bytes
    document: Document
    job: Job


@dataclass
class Runner:
    resolver: Resolver
    mode: Mode = Mode.CHECK
    unsafe: bool = False
    jobs: int | None = None
    """The most worker processes. None or 0 means one a core."""
    cache: Cache | None = None
    baseline_for: Callable[[Settings], Baseline | None] = lambda settings: None
    read: Callable[[Path], bytes] = field(default=read_file)
    write: Callable[[Path, bytes, bytes], None] = field(default=replace_file)
    """Given the path, the new bytes and the bytes that were read."""

    def run(self, paths: Iterable[Path], on_done: Callable[[], None] = lambda: None) -> list[FileReport]:
        """A report for each path, in the order of the paths whatever the number of workers."""
        reports: dict[Path, FileReport] = {}
        paths = list(paths)

        def finish(report: FileReport) -> None:
            if not report.findings:
                report.code = NO_CODE
            reports[report.path] = report
            on_done()

        def misses() -> Iterator[tuple[_File, Job]]:
            # Large files go first, so that none is left for one worker while the others idle.
            for path in sorted(paths, key=_size, reverse=True):
                try:
                    file = self._open(path)
                except Unreadable as error:
                    finish(self._unreadable(path, error))
                    continue
                if outcome := self._cached(file.job):
                    finish(self._report(file, outcome))
                else:
                    yield file, file.job

        for file, result in run_jobs(misses(), self.jobs or available_cores()):
            if isinstance(result, Death):
                finish(
                    self._unreadable(file.path, Unreadable(f"The process that was checking the file {result.cause}"))
                )
            else:
                self._remember(file.job, result)
                finish(self._report(file, result))
        return [reports[path] for path in paths]

    def _open(self, path: Path) -> _File:
        settings = self.resolver.for_file(path)
        data = self.read(path)
        document = decode_document(path, data)
        baseline = self.baseline_for(settings)
        recorded = baseline.recorded(path) if baseline else ()
        job = Job(str(path), document.code, settings, self.mode is not Mode.CHECK, self.unsafe, recorded)
        return _File(path, data, document, job)

    def _cached(self, job: Job) -> Outcome | None:
        findings = self.cache.load(job.filename, job.code, job.settings) if self.cache else None
        if findings is None:
            return None
        if job.fix and any(is_fixable(found, job.unsafe) for found in new_findings(job.recorded, job.code, findings)):
            return None
        return Outcome(findings)

    def _remember(self, job: Job, outcome: Outcome) -> None:
        # While fixing, the findings of a baseline lose their fixes, which another run may want.
        if self.cache is None or outcome.fault or (job.fix and job.recorded):
            return
        if outcome.fixed and self.mode is Mode.FIX:
            self.cache.store(job.filename, outcome.fixed.code, job.settings, outcome.fixed.findings)
        else:
            self.cache.store(job.filename, job.code, job.settings, outcome.findings)

    def _report(self, file: _File, outcome: Outcome) -> FileReport:
        report = FileReport(file.path, outcome.findings, file.job.code, fault=outcome.fault)
        try:
            if outcome.fixed:
                self._apply(file, outcome.fixed, report)
        except OSError as error:
            report.warning = cause(error)
        except UnicodeError:
            report.warning = "its encoding cannot hold the fixed text"
        report.findings = new_findings(file.job.recorded, report.code, report.findings)
        return report

    def _apply(self, file: _File, fixed: Fixed, report: FileReport) -> None:
        if self.mode is Mode.DIFF:
            report.proposed = changes(file.document, fixed.code)
        else:
            self.write(file.path, file.document.with_code(fixed.code), file.data)
            report.code, report.findings = fixed.code, fixed.findings
        report.fixed = fixed.counts

    def _unreadable(self, path: Path, error: Unreadable) -> FileReport:
        settings = self.resolver.for_file(path)
        findings = [error.finding(str(path))] if catalogue.UNREADABLE in settings.codes_for(str(path)) else []
        baseline = self.baseline_for(settings)
        return FileReport(path, new_findings(baseline.recorded(path) if baseline else (), NO_CODE, findings))


def _size(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
