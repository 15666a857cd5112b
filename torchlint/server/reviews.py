"""Linting and fixing one version of a document."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint import catalogue
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.workers import Death
from torchlint.files.code import Code, Unreadable
from torchlint.files.limits import MAX_SIZE, too_large
from torchlint.findings import Applicability, Finding
from torchlint.fixing.applying.passes import is_fixable
from torchlint.server.documents import OpenDocument
from torchlint.server.project_worker import Answer, Request
from torchlint.server.projects import Plan
from torchlint.server.text import Buffer
from torchlint.server.worker import Worker

# What a context knows by its number: functions, classes, lambdas and loaders.
_DEFINITION = re.compile(r"^[ \t]*(?:async +)?(?:def|class) +\w+|lambda\b[^:\n#]*:|DataLoader\(", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class DocumentReview:
    document: OpenDocument
    plan: Plan
    findings: list[Finding]
    is_draft: bool = False
    """Whether the project as it is now has yet to be asked. None of a draft's fixes is marked as safe."""

    def findings_in(self, text: Buffer) -> list[Finding]:
        return [finding for finding in self.findings if self.document.text(finding.cell) is text]


@dataclass(frozen=True, slots=True)
class Reviewer:
    for_files: Worker[Job, Outcome]
    for_projects: Worker[Request, Answer]
    report_fault: Callable[[str], None]
    unsaved: Callable[[], Mapping[Path, Code]]
    _last: dict[str, Job] = field(default_factory=dict)
    """For each document, the job with all that its project last told it."""

    async def own_review(self, document: OpenDocument, plan: Plan) -> DocumentReview:
        """It waits for no other file. The document's last context stands in for them, if that still fits."""
        if (job := plan.job) is None:
            return DocumentReview(document, plan, [])
        last, result = self._last.get(document.uri), None
        if plan.root and last and job.code.size <= MAX_SIZE and _definitions(last.code) == _definitions(job.code):
            options = replace(job.settings.options, config_values=last.settings.options.config_values)
            told = replace(job, settings=replace(job.settings, options=options), context=last.context)
            result = await self.for_files.run(told)
        # A fault may only mean that the context did not fit after all.
        outcome = await self._alone(job) if result is None or _is_fault(result) else self._outcome(job, result)
        findings = job.reported(document.code, outcome.findings)
        # With broken settings it is not known what the project is.
        if plan.root or plan.problem:
            findings = list(map(_unproved, findings))
        return DocumentReview(document, plan, findings, is_draft=plan.root is not None)

    async def in_project(self, draft: DocumentReview) -> DocumentReview:
        """The draft itself, if the project cannot be asked."""
        job, document = draft.plan.job, draft.document
        if job is None or (answer := await self._ask_project(job, draft.plan)) is None:
            return draft
        findings = self._outcome(job, answer.result).findings
        # The context is kept for the text that parses again.
        if not any(finding.code == catalogue.UNREADABLE for finding in findings):
            self._last[document.uri] = answer.job
        return DocumentReview(document, draft.plan, job.reported(document.code, findings))

    async def fix(self, review: DocumentReview) -> Code | None:
        """The code after every safe fix, if there is any."""
        job = review.plan.job
        # Without the project's settings, this could change what the project has excluded or accepted.
        if job is None or review.plan.problem or not any(is_fixable(found, unsafe=False) for found in review.findings):
            return None
        job = replace(job, fix=True)
        if review.plan.root is None:
            fixed = (await self._alone(job)).fixed
        else:
            answer = await self._ask_project(job, review.plan)
            fixed = self._outcome(job, answer.result).fixed if answer else None
        return fixed.code if fixed else None

    def forget(self, uri: str) -> None:
        self._last.pop(uri, None)

    async def _alone(self, job: Job) -> Outcome:
        if job.code.size > MAX_SIZE:
            return _unreadable(job, too_large(MAX_SIZE))
        return self._outcome(job, await self.for_files.run(job))

    async def _ask_project(self, job: Job, plan: Plan) -> Answer | None:
        if plan.cwd is None or plan.root is None or job.code.size > MAX_SIZE:
            return None
        unsaved = {path: code for path, code in self.unsaved().items() if code.size <= MAX_SIZE}
        answer = await self.for_projects.run(Request(job, plan.cwd, plan.root, unsaved))
        if isinstance(answer, Death):
            self.report_fault(f"The process that was reading {plan.root} {answer.cause}, so files are read alone.")
            return None
        if answer.problem:
            self.report_fault(answer.problem)
        if isinstance(answer.result, Outcome) and answer.result.faulty_project:
            self.report_fault(f"{plan.root}: {answer.result.fault}. This is a bug in torchlint.")
            return None
        return answer

    def _outcome(self, job: Job, result: Outcome | Death) -> Outcome:
        if isinstance(result, Death):
            return _unreadable(job, Unreadable(f"The process that was checking the file {result.cause}"))
        if result.fault:
            self.report_fault(f"{job.filename or 'An unsaved file'}: {result.fault}. This is a bug in torchlint.")
        return result


def _definitions(code: Code) -> list[str]:
    return _DEFINITION.findall("\n".join(code.cells))


def _is_fault(result: Outcome | Death) -> bool:
    return isinstance(result, Outcome) and bool(result.fault)


def _unproved(finding: Finding) -> Finding:
    """Another file can forbid a fix, so none is safe until the project has been asked."""
    if finding.fix is None or finding.fix.applicability is not Applicability.SAFE:
        return finding
    return replace(finding, fix=finding.fix.assuming("no other file forbids it"))


def _unreadable(job: Job, error: Unreadable) -> Outcome:
    is_reported = catalogue.UNREADABLE in job.settings.codes_for(job.filename)
    return Outcome([error.finding(job.filename)] if is_reported else [])
