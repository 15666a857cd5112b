"""What the server does with each message of the protocol."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from lsprotocol import types

from torchlint.driver.jobs import Job, Outcome
from torchlint.files.discovery import CONFIG_SUFFIXES, SUFFIXES
from torchlint.server.actions import FIX_ALL, FIX_NOTEBOOK, QUICK_FIX, Actions, is_wanted
from torchlint.server.hover import hover
from torchlint.server.project_worker import Answer, Request
from torchlint.server.session import Session
from torchlint.server.worker import Worker
from torchlint.settings import SETTINGS_FILES

Handler = Callable[[Session, Any], object]
_PROJECT_SUFFIXES = SUFFIXES + CONFIG_SUFFIXES


def serve(for_files: Worker[Job, Outcome], for_projects: Worker[Request, Answer]) -> int:
    """Answer an editor on stdin and stdout until it leaves. The exit status is 0 if it asked for a shutdown first."""
    # pygls warns of what is routine, such as a cancellation that comes after the answer.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    session = Session(for_files, for_projects)
    for method in _SYNCING:
        # `Documents` takes the place of pygls's own copy of the text.
        session.protocol.fm.builtin_features.pop(method, None)
    for method, handler in (_SYNCING | _OTHERS).items():
        session.feature(method)(handler)
    kinds = types.CodeActionOptions([QUICK_FIX, FIX_ALL, FIX_NOTEBOOK])
    session.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_code_action)
    session.start_io()
    return 0 if session.is_shut_down else 1


def _initialize(session: Session, params: types.InitializeParams) -> None:
    session.documents.encoding = session.workspace.position_encoding or session.documents.encoding


def _initialized(session: Session, params: types.InitializedParams) -> None:
    session.watch(*SETTINGS_FILES, *(f"*{suffix}" for suffix in _PROJECT_SUFFIXES))


def _shutdown(session: Session, params: None) -> None:
    session.shut_down()


def _settings_changed(session: Session, params: object) -> None:
    session.settings_changed()


def _files_changed(session: Session, params: types.DidChangeWatchedFilesParams) -> None:
    if params.changes and all(change.uri.endswith(_PROJECT_SUFFIXES) for change in params.changes):
        session.project_changed()
    else:
        session.settings_changed()


def _open(session: Session, params: types.DidOpenTextDocumentParams) -> None:
    session.documents.open([params.text_document])
    session.check(session.documents.owner(params.text_document.uri))


def _change(session: Session, params: types.DidChangeTextDocumentParams) -> None:
    session.documents.change(params.text_document, params.content_changes)
    session.edited(session.documents.owner(params.text_document.uri))


def _save(session: Session, params: types.DidSaveTextDocumentParams) -> None:
    if params.text_document.uri.rpartition("/")[2] in SETTINGS_FILES:
        session.settings_changed()
    else:
        session.check(session.documents.owner(params.text_document.uri))


def _close(session: Session, params: types.DidCloseTextDocumentParams) -> None:
    session.documents.close([params.text_document])
    session.forget(params.text_document.uri)


def _open_notebook(session: Session, params: types.DidOpenNotebookDocumentParams) -> None:
    session.documents.open(params.cell_text_documents)
    session.documents.open_notebook(params.notebook_document)
    session.check(params.notebook_document.uri)


def _change_notebook(session: Session, params: types.DidChangeNotebookDocumentParams) -> None:
    if params.change.cells:
        session.documents.change_notebook(params.notebook_document.uri, params.change.cells)
        session.edited(params.notebook_document.uri)


def _save_notebook(session: Session, params: types.DidSaveNotebookDocumentParams) -> None:
    session.check(params.notebook_document.uri)


def _close_notebook(session: Session, params: types.DidCloseNotebookDocumentParams) -> None:
    session.documents.close_notebook(params.notebook_document.uri)
    session.forget(params.notebook_document.uri)


async def _code_action(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    review = await session.review_to_fix(params.text_document.uri)
    if review is None:
        return []
    workspace = session.client_capabilities.workspace
    actions = Actions(
        review, bool(workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes)
    )
    offered: list[types.CodeAction] = []
    if is_wanted(QUICK_FIX, params.context) and (text := review.document.named(params.text_document.uri)):
        offered += actions.quick_fixes(text, params.range)
    kinds = [kind for kind in (FIX_ALL, FIX_NOTEBOOK) if is_wanted(kind, params.context)]
    if kinds and (fixed := await session.fix_all(review)):
        offered.append(actions.fix_all(kinds[0], fixed))
    # The text may have changed while it was being fixed, and edits to an older text would damage it.
    return offered if session.documents.get(review.document.uri) == review.document else []


async def _hover(session: Session, params: types.HoverParams) -> types.Hover | None:
    review = await session.review_of(params.text_document.uri)
    if review is None or (text := review.document.named(params.text_document.uri)) is None:
        return None
    abilities = session.client_capabilities.text_document
    formats = abilities.hover.content_format if abilities and abilities.hover else None
    is_plain = formats and types.MarkupKind.Markdown not in formats
    kind = types.MarkupKind.PlainText if is_plain else types.MarkupKind.Markdown
    return hover(text, review.findings_in(text), params.position, kind)


_SYNCING: dict[str, Handler] = {
    types.TEXT_DOCUMENT_DID_OPEN: _open,
    types.TEXT_DOCUMENT_DID_CHANGE: _change,
    types.TEXT_DOCUMENT_DID_SAVE: _save,
    types.TEXT_DOCUMENT_DID_CLOSE: _close,
    types.NOTEBOOK_DOCUMENT_DID_OPEN: _open_notebook,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE: _change_notebook,
    types.NOTEBOOK_DOCUMENT_DID_SAVE: _save_notebook,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE: _close_notebook,
}
_OTHERS: dict[str, Handler] = {
    types.INITIALIZE: _initialize,
    types.INITIALIZED: _initialized,
    types.SHUTDOWN: _shutdown,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION: _settings_changed,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES: _files_changed,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: _settings_changed,
    types.TEXT_DOCUMENT_HOVER: _hover,
}
