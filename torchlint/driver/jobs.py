"""One file's work, as a worker process receives and does it. A worker reads and writes no file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint import catalogue
from torchlint.driver.baseline import new_findings
from torchlint.driver.changes.sightings import Spared
from torchlint.driver.loading import import_for_good
from torchlint.files.code import Code
from torchlint.findings import Finding
from torchlint.lint.filters import filtered
from torchlint.lint.fingerprints import Fingerprint
from torchlint.project.context import ALONE, Context
from torchlint.settings import Settings

if TYPE_CHECKING:
    from torchlint.fixing.applying.passes import Fixed

# About as many characters as repay the patching of libcst.
_LEAST_TO_HURRY = 5_000


@dataclass(frozen=True, slots=True)
class Job:
    filename: str
    code: Code
    settings: Settings
    fix: bool = False
    unsafe: bool = False
    recorded: tuple[Fingerprint, ...] = ()
    """The baseline's findings in this file, which are not fixed."""
    context: Context = ALONE
    summarises: bool = False
    may_return: bool = False
    """Whether another job with this code may follow, for which its tree is worth keeping."""
    spared: Spared | None = None
    """More findings that are neither reported nor fixed."""

    def reported(self, code: Code, findings: list[Finding]) -> list[Finding]:
        """Those of the findings in this code that the filters let through, and that no record excuses."""
        findings = new_findings(self.recorded, code, filtered(findings, self.settings))
        return self.spared.others(code, findings) if self.spared else findings

    def widened(self) -> Job:
        return replace(self, settings=self.settings.widened())


@dataclass(frozen=True, slots=True)
class Outcome:
    findings: list[Finding]
    """In the code as it was given, and whether or not they are `reported`."""
    fixed: Fixed | None = None
    fault: str = ""
    summary: bytes = b""
    """Packed, which is how the cache holds it. It is empty unless the job summarises and the file parses."""
    asked: bytes = b""
    """The questions that the file's rules asked, packed too."""
    faulty_project: Path | None = None
    """The project's root, if the fault is that of the whole project, so that each of its files has it."""
    ties: frozenset[tuple[str, str]] | None = None
    """Those of its `Review`, if there was one."""

    def narrowed(self, job: Job) -> Outcome | None:
        """The job's outcome, given this one of the widened job. None if a dropped rule has shaped what is left."""
        dropped = job.settings.dropped
        if not dropped:
            return self
        kept = [finding for finding in self.findings if finding.code not in dropped]
        # A suppression is judged only if its rules have run.
        if self.ties is None or self.fault or any(finding.code == catalogue.UNUSED_SUPPRESSION for finding in kept):
            return None
        is_tied = any(code not in dropped and other in dropped for code, other in self.ties)
        return None if is_tied else replace(self, findings=kept)


def shows_no_tensor(job: Job) -> bool:
    """Whether neither the text nor the settings give a rule anything to start from."""
    from torchlint.lint.screen import has_signs

    options = job.settings.options
    return not (job.code.is_notebook or options.hot or options.sync_functions or has_signs(job.code.text()))


def perform(job: Job, may_hurry: bool = False) -> Outcome:
    from torchlint.files.compiling import compiles

    is_alone = not job.summarises and job.context == ALONE
    if is_alone and shows_no_tensor(job) and compiles(job.code.text(), syntax_only=True):
        return Outcome([], ties=frozenset())
    import_for_good("torchlint.lint.linter")
    from torchlint.lint.engine import RuleError
    from torchlint.syntax.parsing import hurry, keep

    if may_hurry and job.code.size > _LEAST_TO_HURRY:
        hurry()
    if may_hurry and job.may_return and not job.code.is_notebook:
        keep(job.code.text())
    try:
        return _lint_or_fix(job)
    except RuleError as error:
        return Outcome([], fault=f"{error.culprit} raised {describe(error.__cause__ or error)}")
    except MemoryError:
        raise
    except Exception as error:
        return Outcome([], fault=f"torchlint raised {describe(error)}")


def _lint_or_fix(job: Job) -> Outcome:
    from torchlint.fixing.applying.passes import BadFix
    from torchlint.lint import linter
    from torchlint.project.packing import pack

    if not job.fix:
        review = linter.review(job.code, job.settings, job.filename, job.context, job.summarises)
        outcome = Outcome(review.findings, ties=review.ties)
        return replace(outcome, summary=pack(review.summary), asked=pack(review.asked)) if review.summary else outcome
    sieve = job.reported if job.recorded or job.spared else None
    try:
        fixed = linter.fix(job.code, job.settings, job.filename, unsafe=job.unsafe, sieve=sieve, context=job.context)
    except BadFix as error:
        findings = linter.review(job.code, job.settings, job.filename, job.context).findings
        return Outcome(findings, fault=f"{error}, so the file is unchanged")
    return Outcome(fixed.before, fixed if fixed.counts else None)


def describe(error: BaseException) -> str:
    """The error and the line that raised it, which is what a bug report needs of a traceback."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__, limit=-1)
    where = f" at {Path(frames[0].filename).name}:{frames[0].lineno}" if frames else ""
    return f"{type(error).__name__}{where}: {error}"
