"""One editor's session: what is open, and what the editor has been told."""

from __future__ import annotations

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchlint import __version__
from torchlint.server.diagnostics import diagnostic
from torchlint.server.documents import Documents
from torchlint.server.projects import Projects, unsaved
from torchlint.server.protocol import StrictProtocol
from torchlint.server.reviews import DocumentReview, Reviewer
from torchlint.server.schedule import Schedule
from torchlint.server.worker import Worker

# A selector without `notebook` means the same as "*", but clients built on lsprotocol cannot read one.
# It takes every cell, because VS Code asks for a notebook's fixes at the first one, which is often Markdown.
_NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook("*")], save=True)


class Session(LanguageServer):
    def __init__(self, worker: Worker) -> None:
        super().__init__("torchlint", __version__, notebook_document_sync=_NOTEBOOKS, protocol_cls=StrictProtocol)
        self.documents = Documents()
        self.reviewer = Reviewer(worker, self._tell_once, lambda: unsaved(self.documents.all()))
        self.schedule = Schedule(self._lint)
        self.is_shut_down = False
        self._projects = Projects()
        self._published: dict[str, set[str]] = {}
        """For each document, the texts whose diagnostics the editor holds."""
        self._reviews: dict[str, DocumentReview] = {}
        self._only_if_changed: set[str] = set()
        """The documents that are being linted again for what happened to others."""
        self._watched: set[str] = set()
        self._told: set[str] = set()

    async def review_of(self, uri: str) -> DocumentReview | None:
        """Of the script, or the notebook around a cell, as it is now. None if it changes before that is known."""
        owner = self.documents.owner(uri)
        asked_about = self.documents.get(owner)
        review = await self.schedule.result(owner)
        return review if review and review.document == asked_about else None

    def forget(self, uri: str) -> None:
        self.schedule.drop(uri)
        self._keep_only(uri, set())
        self._reviews.pop(uri, None)
        self.project_changed()

    def project_changed(self, on_disk: bool = True) -> None:
        """Another file may have changed an open document's findings. A review under way may have read it too soon."""
        self._only_if_changed.update(idle := self.schedule.idle())
        for uri in self.schedule.all() if on_disk else idle:
            self.schedule.soon(uri)

    def settings_changed(self) -> None:
        self._only_if_changed.clear()
        self._told.clear()
        self.schedule.all_again()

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

    async def _lint(self, uri: str) -> DocumentReview | None:
        if (document := self.documents.get(uri)) is None:
            self._keep_only(uri, set())
            return None
        folders = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        plan = self._projects.plan(document, folders)
        if plan.problem:
            self._tell_once(plan.problem)
        if plan.job and plan.job.settings.baseline:
            self.watch(plan.job.settings.baseline.name)
        review = await self.reviewer.review(document, plan)
        before, self._reviews[uri] = self._reviews.get(uri), review
        is_aside = uri in self._only_if_changed and before is not None and before.document == document
        self._only_if_changed.discard(uri)
        if before is None or before.document.code != document.code:
            self.project_changed(on_disk=False)
        if is_aside and before is not None and before.findings == review.findings:
            return review
        self._keep_only(uri, {text.uri for text in document.texts})
        for text in document.texts:
            diagnostics = [diagnostic(finding, text) for finding in review.findings_in(text)]
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(text.uri, diagnostics, text.version))
        return review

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
