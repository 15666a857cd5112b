"""One editor's session: what is open, and what the editor has been told."""

from __future__ import annotations

import asyncio
import contextlib

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchlint import __version__
from torchlint.driver.jobs import Job, Outcome
from torchlint.files.code import Code
from torchlint.server.diagnostics import diagnostic
from torchlint.server.documents import Documents
from torchlint.server.project_worker import Answer, Request
from torchlint.server.projects import Projects, unsaved
from torchlint.server.protocol import StrictProtocol
from torchlint.server.reviews import DocumentReview, Reviewer
from torchlint.server.schedule import Schedule
from torchlint.server.worker import Worker

# A selector without `notebook` means the same as "*", but clients built on lsprotocol cannot read one.
# It takes every cell, because VS Code asks for a notebook's fixes at the first one, which is often Markdown.
_NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook("*")], save=True)
# How long a request for fixes waits for the project. An editor that fixes on save holds up the saving meanwhile.
SECONDS_TO_WAIT = 10


class Session(LanguageServer):
    """Each version of a document is reviewed twice: at once by itself, and then in its project.

    Any change cancels the reviews in the project of all documents, so one that has ended is never stale.
    """

    def __init__(self, for_files: Worker[Job, Outcome], for_projects: Worker[Request, Answer]) -> None:
        super().__init__("torchlint", __version__, notebook_document_sync=_NOTEBOOKS, protocol_cls=StrictProtocol)
        self.documents = Documents()
        self.is_shut_down = False
        self._reviewer = Reviewer(for_files, for_projects, self._tell_once, lambda: unsaved(self.documents.all()))
        self._own, self._in_project = Schedule(self._review_own), Schedule(self._review_in_project)
        self._projects = Projects()
        self._published: dict[str, set[str]] = {}
        """For each document, the texts whose diagnostics the editor holds."""
        self._shown: dict[str, DocumentReview] = {}
        self._watched: set[str] = set()
        self._told: set[str] = set()

    def check(self, uri: str) -> None:
        self._own.now(uri)
        self.project_changed(first=uri)

    def edited(self, uri: str) -> None:
        self._own.after_edit(uri)
        self.project_changed(first=uri)

    def forget(self, uri: str) -> None:
        self._own.drop(uri)
        self._in_project.drop(uri)
        self._keep_only(uri, set())
        self._shown.pop(uri, None)
        self._reviewer.forget(uri)
        self.project_changed()

    def project_changed(self, first: str = "") -> None:
        """A file has changed, which may change the findings of any open document."""
        for uri in sorted(self._own.all(), key=lambda uri: uri != first):
            self._in_project.soon(uri)

    def settings_changed(self) -> None:
        self._told.clear()
        self._own.all_again()
        self.project_changed()

    def shut_down(self) -> None:
        self.is_shut_down = True
        self._own.drop_all()
        self._in_project.drop_all()

    async def review_of(self, uri: str) -> DocumentReview | None:
        """What is shown for the script, or the notebook around a cell. None if it changes before that is known."""
        owner = self.documents.owner(uri)
        asked_about = self.documents.get(owner)
        await self._own.result(owner)
        review = self._shown.get(owner)
        return review if review and review.document == asked_about else None

    async def review_to_fix(self, uri: str) -> DocumentReview | None:
        """Like `review_of`, but in the project as it is now. If that takes too long, it is the draft."""
        owner = self.documents.owner(uri)
        asked_about = self.documents.get(owner)
        try:
            review = await asyncio.wait_for(self._in_project.result(owner), SECONDS_TO_WAIT)
        except asyncio.TimeoutError:
            review = await self._own.result(owner)
        return review if review and review.document == asked_about else None

    async def fix_all(self, review: DocumentReview) -> Code | None:
        """None if there is no safe fix, if the project takes too long, or if another document changes meanwhile."""
        before = self.documents.all()
        with contextlib.suppress(asyncio.TimeoutError):
            fixed = await asyncio.wait_for(self._reviewer.fix(review), SECONDS_TO_WAIT if review.plan.root else None)
            return fixed if self.documents.all() == before else None
        return None

    def watch(self, *names: str) -> None:
        """Ask the editor to report changes to files with these names, if it can."""
        workspace = self.client_capabilities.workspace
        watching = workspace.did_change_watched_files if workspace else None
        new = [name for name in names if name not in self._watched]
        if not (new and watching and watching.dynamic_registration):
            return
        self._watched.update(new)
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(f"**/{n}") for n in new])
        registration = types.Registration(f"torchlint {new[0]}", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        self.client_register_capability(types.RegistrationParams([registration]))

    async def _review_own(self, uri: str) -> DocumentReview | None:
        if (document := self.documents.get(uri)) is None:
            self._keep_only(uri, set())
            return None
        folders = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        plan = self._projects.plan(document, folders)
        if plan.problem:
            self._tell_once(plan.problem)
        if plan.job and plan.job.settings.baseline:
            self.watch(plan.job.settings.baseline.name)
        review = await self._reviewer.own_review(document, plan)
        self._publish(review)
        return review

    async def _review_in_project(self, uri: str) -> DocumentReview | None:
        draft = await self._own.result(uri)
        if draft is None or not draft.is_draft:
            return draft
        review = await self._reviewer.in_project(draft)
        if _diagnostics(review) != _diagnostics(self._shown[uri]):
            self._publish(review)
        return review

    def _publish(self, review: DocumentReview) -> None:
        document = review.document
        self._shown[document.uri] = review
        self._keep_only(document.uri, {text.uri for text in document.texts})
        for text, diagnostics in zip(document.texts, _diagnostics(review), strict=True):
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(text.uri, diagnostics, text.version))

    def _keep_only(self, uri: str, texts: set[str]) -> None:
        """Clear the diagnostics of the document's other texts, which are closed or no longer Python."""
        for gone in sorted(self._published.pop(uri, set()) - texts):
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(gone, []))
        if texts:
            self._published[uri] = texts

    def _tell_once(self, problem: str) -> None:
        """A problem comes back with each keystroke, and a message for each would bury the editor."""
        if problem not in self._told:
            self._told.add(problem)
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"torchlint: {problem}"))


def _diagnostics(review: DocumentReview) -> list[list[types.Diagnostic]]:
    """Those of each of the document's texts."""
    return [[diagnostic(finding, text) for finding in review.findings_in(text)] for text in review.document.texts]
