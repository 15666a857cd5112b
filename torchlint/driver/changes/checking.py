"""Checks the work tree or the index, and leaves only the findings that a revision did not have."""

from __future__ import annotations

import filecmp
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from torchlint.driver.baseline import new_findings
from torchlint.driver.cache import Cache
from torchlint.driver.changes.copies import Copy, resolver_in
from torchlint.driver.changes.matching import drop_old_findings
from torchlint.driver.changes.mended import drop_findings_on_old_lines
from torchlint.driver.changes.sightings import Spared
from torchlint.driver.progress import OnProgress
from torchlint.driver.report import NO_CODE, FileReport
from torchlint.driver.runner import Mode, Runner
from torchlint.errors import UsageError
from torchlint.files.code import Code, Unreadable
from torchlint.files.discovery import SUFFIXES, find_files
from torchlint.files.documents import decode_document, read_file
from torchlint.files.git import GitError, repository_root
from torchlint.files.revisions import commits_of, files_of, staged_files
from torchlint.findings import Finding
from torchlint.lint.filters import filtered
from torchlint.settings import Resolver


def reach_of(paths: Sequence[Path], resolver: Resolver) -> list[Path]:
    """Each file with its project, since a change to it can bring a finding to any other file there."""
    reach = dict.fromkeys(paths)
    for path in filter(os.path.isfile, paths):
        if (project := resolver.project_of(path)) and (top := repository_root(path.parent)):
            reach[project if repository_root(project) else top] = None
    return list(reach)


def check_changes(
    runner: Runner, paths: Sequence[Path], files: list[Path], revision: str, staged: bool, on_progress: OnProgress
) -> list[FileReport]:
    """`files` are those under the paths in the work tree. With `staged`, the runner must not fix."""
    try:
        top = _repository_of(paths)
        commits = commits_of(top, revision)
        with tempfile.TemporaryDirectory(prefix="torchlint-") as name:
            scratch = Path(os.path.realpath(name))
            # Even with no cache, a file that two revisions share is analysed once.
            runner = replace(runner, cache=runner.cache or Cache(scratch / "cache"))
            return _Comparison(runner, top, paths, scratch, on_progress).run(files, commits, staged)
    except GitError as error:
        raise UsageError(f"{'--staged' if staged else '--changed-since'}: {error}.") from None


def _repository_of(paths: Sequence[Path]) -> Path:
    tops = [repository_root(path) for path in paths]
    if None in tops:
        raise GitError(f"{paths[tops.index(None)]} is not in a git repository")
    top = min(filter(None, tops), key=lambda top: len(top.parts))
    if not all(path.is_relative_to(top) for path in paths):
        raise GitError("the paths are in more than one repository")
    return top


class _Past(NamedTuple):
    commit: str
    copy: Copy
    reports: list[FileReport]


@dataclass(frozen=True, slots=True)
class _Comparison:
    runner: Runner
    top: Path
    paths: Sequence[Path]
    scratch: Path
    on_progress: OnProgress

    def run(self, files: list[Path], commits: Sequence[str], staged: bool) -> list[FileReport]:
        index = self._copy("index")
        if staged:
            index.fill(self.top, staged_files(self.top))
        locate = index.inside if staged else Path
        # The past goes first: after a commit, the cache still holds it as the present.
        pasts = [self._check_past(commit, files, locate) for commit in commits]
        reports = self._check_index(index) if staged else self._check_work_tree(files)
        for warning in self._keep_new(reports, pasts, locate):
            self.runner.tell(warning)
        if self.runner.mode is not Mode.CHECK:
            reports = self._fix(reports)
            self._keep_new(reports, pasts, locate)
        return reports

    def _keep_new(self, reports: list[FileReport], pasts: list[_Past], locate: Callable[[Path], Path]) -> list[str]:
        """Leaves the findings that no revision had and no record excuses, and returns the warnings."""
        for report in reports:
            report.findings = self._shown(report)
        warnings = [warning for past in pasts for warning in self._drop_old(reports, past, locate)]
        for report in reports:
            if report.findings and (recorded := self.runner.recorded(report.path)):
                # Old findings take their records first, or one would excuse a new twin.
                left = set(new_findings(recorded, report.code, self._hidden(report) + report.findings))
                report.findings = [finding for finding in report.findings if finding in left]
        return warnings

    def _shown(self, report: FileReport) -> list[Finding]:
        return filtered(report.analysed, self.runner.resolver.for_file(report.path))

    def _hidden(self, report: FileReport) -> list[Finding]:
        """The findings that have been taken out of the report, though the filters let them through."""
        reported = set(report.findings)
        return [finding for finding in self._shown(report) if finding not in reported]

    def _copy(self, name: str) -> Copy:
        names = (path.name for path in self.paths if "." in path.name and os.path.isfile(path))
        suffixes = {each[each.rindex(".") :] for each in names}.difference(SUFFIXES)
        return Copy(self.scratch / name, self.top, tuple(suffixes))

    def _drop_old(self, reports: list[FileReport], past: _Past, locate: Callable[[Path], Path]) -> list[str]:
        """Returns a warning for each file that could not be compared in full."""

        def before(path: Path) -> Code | None:
            return _code_at(past.copy.inside(path))

        def now(path: Path) -> Code | None:
            return _code_at(locate(path))

        drop_old_findings(reports, past.reports, before, now)
        if not any(report.findings for report in reports):
            return []
        return [
            f"warning: in {past.commit[:12]}, {os.path.relpath(path, self.top)} could not be parsed. "
            "Findings on lines that it still has count as old, and other old ones may be reported as new."
            for path in drop_findings_on_old_lines(reports, past.reports, before, now, self.runner.resolver)
        ]

    def _check_work_tree(self, files: list[Path]) -> list[FileReport]:
        return replace(self.runner, mode=Mode.CHECK).run(files, self.on_progress)

    def _check_index(self, copy: Copy) -> list[FileReport]:
        runner = self._runner_in(copy, is_past=False)
        return list(map(copy.as_real, runner.run(self._named_in(copy, runner.resolver), self.on_progress)))

    def _check_past(self, commit: str, files: list[Path], locate: Callable[[Path], Path]) -> _Past:
        """Checks the files under the paths, and any other that code may since have moved out of."""
        copy = self._copy(commit[:12])
        copy.fill(self.top, files_of(self.top, commit))
        runner = replace(self._runner_in(copy, is_past=True), tell=lambda problem: None)
        projects, names = set(map(self.runner.resolver.project_of, files)), {file.name for file in files}

        def may_have_lost_code(file: Path) -> bool:
            real = copy.outside(file)
            if not os.path.isfile(locate(real)):
                return file.name in names or any(project and real.is_relative_to(project) for project in projects)
            project = runner.resolver.project_of(file)
            is_near = project is not None and copy.outside(project) in projects
            return is_near and file.is_file() and not filecmp.cmp(file, locate(real), shallow=False)

        named = set(self._named_in(copy, runner.resolver))
        others = set(find_files([copy.inside(self.top)], runner.resolver)) - named
        if copy.suffixes:
            # No search finds what a named file with another suffix was called before.
            unusual = (file for file in copy.inside(self.top).rglob("*") if file.name.endswith(copy.suffixes))
            others.update(file for file in unusual if file.is_file() and not locate(copy.outside(file)).exists())
        reports = runner.run(sorted(named.union(filter(may_have_lost_code, others))), self.on_progress)
        for fault in sorted({report.fault for report in reports if report.fault}):
            self.runner.tell(f"warning: in {commit[:12]}, {fault}. So some old findings may be reported as new.")
        return _Past(commit, copy, list(map(copy.as_real, reports)))

    def _named_in(self, copy: Copy, resolver: Resolver) -> list[Path]:
        return find_files(filter(os.path.lexists, map(copy.inside, self.paths)), resolver)

    def _runner_in(self, copy: Copy, is_past: bool) -> Runner:
        cache = self.runner.cache and self.runner.cache.for_copy(copy.folder, Path(self.top.anchor), is_past)
        resolver = resolver_in(copy, self.runner.resolver, is_past)
        return Runner(resolver, jobs=self.runner.jobs, cache=cache, tell=self.runner.tell)

    def _fix(self, reports: list[FileReport]) -> list[FileReport]:
        """Fixes the findings of these reports and no others."""
        spared = {report.path: Spared(report.code, tuple(old)) for report in reports if (old := self._hidden(report))}
        # The baseline's findings are among the spared, and the check has given its warnings.
        fixer = replace(self.runner, spared=spared, recorded=lambda path: (), tell=lambda problem: None)
        return fixer.run([report.path for report in reports], self.on_progress)


def _code_at(path: Path) -> Code | None:
    with suppress(Unreadable):
        return decode_document(path, read_file(path)).code
    return NO_CODE if os.path.lexists(path) else None
