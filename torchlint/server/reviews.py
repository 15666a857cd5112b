"""Linting and fixing one version of a document."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint import catalogue
from torchlint.driver.baseline import new_findings
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.workers import Death
from torchlint.files.code import Code, Unreadable
from torchlint.files.limits import MAX_SIZE, too_large
from torchlint.findings import Finding
from torchlint.fixing.applying.passes import is_fixable
from torchlint.server.documents import OpenDocument
from torchlint.server.projects import Plan
from torchlint.server.text import Buffer
from torchlint.server.worker import Request, Worker


@dataclass(frozen=True, slots=True)
class DocumentReview:
    document: OpenDocument
    plan: Plan
    findings: list[Finding]

    def findings_in(self, text: Buffer) -> list[Finding]:
        return [finding for finding in self.findings if self.document.text(finding.cell) is text]


@dataclass(frozen=True, slots=True)
class Reviewer:
    worker: Worker
    report_fault: Callable[[str], None]
    unsaved: Callable[[], Mapping[Path, Code]]

    async def review(self, document: OpenDocument, plan: Plan) -> DocumentReview:
        if plan.job is None:
            return DocumentReview(document, plan, [])
        outcome = await self._run(plan.job, plan.cwd)
        return DocumentReview(document, plan, new_findings(plan.job.recorded, document.code, outcome.findings))

    async def fix(self, review: DocumentReview) -> Code | None:
        """The code after every safe fix, if there is any."""
        job = review.plan.job
        # Without the project's settings, this could change what the project has excluded or accepted.
        if job is None or review.plan.problem or not any(is_fixable(found, unsafe=False) for found in review.findings):
            return None
        outcome = await self._run(replace(job, fix=True), review.plan.cwd)
        return outcome.fixed.code if outcome.fixed else None

    async def _run(self, job: Job, cwd: Path | None) -> Outcome:
        if job.code.size > MAX_SIZE:
            return _unreadable(job, too_large(MAX_SIZE))
        result = await self.worker.run(Request(job, cwd, self.unsaved()))
        if isinstance(result, Death):
            return _unreadable(job, Unreadable(f"The process that was checking the file {result.cause}"))
        if result.note:
            self.report_fault(result.note)
        if result.fault:
            self.report_fault(f"{job.filename or 'An unsaved file'}: {result.fault}. This is a bug in torchlint.")
        return result


def _unreadable(job: Job, error: Unreadable) -> Outcome:
    is_reported = catalogue.UNREADABLE in job.settings.codes_for(job.filename)
    return Outcome([error.finding(job.filename)] if is_reported else [])
