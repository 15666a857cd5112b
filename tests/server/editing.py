"""An editor for the tests: pytest-lsp's client on the real server, with its own copy of each text."""

import asyncio
import contextlib
import re
from collections import defaultdict

from harness import COMMAND
from lsprotocol import types
from pytest_lsp import LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

FIX_ALL = "source.fixAll.torchlint"
# Only so that a server that hangs fails the test.
PATIENCE = 120

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def span(line, character, end_line=None, end_character=None):
    end = (line if end_line is None else end_line, character if end_character is None else end_character)
    return types.Range(types.Position(line, character), types.Position(*end))


def summary(diagnostics):
    return [f"{diagnostic.range.start.line} {diagnostic.code}" for diagnostic in diagnostics]


def capabilities(encodings=None):
    """Those of a real editor, which can also watch files and open notebooks."""
    abilities = client_capabilities("visual-studio-code")
    abilities.general.position_encodings = encodings
    abilities.notebook_document = types.NotebookDocumentClientCapabilities(
        types.NotebookDocumentSyncClientCapabilities()
    )
    return abilities


@contextlib.asynccontextmanager
async def running(root, abilities=None, env=None):
    editor = Editor()
    await editor.client.start_io(COMMAND, "server", cwd=root, env=env)
    try:
        params = types.InitializeParams(abilities or capabilities(), root_uri=root.as_uri())
        editor.server = (await asyncio.wait_for(editor.client.initialize_session(params), PATIENCE)).capabilities
        yield editor
        if editor.process.returncode is None:
            await asyncio.wait_for(editor.client.shutdown_session(), PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            editor.process.kill()
        await editor.client.stop()


class Editor:
    def __init__(self):
        self.client = LanguageClient()
        self.server = None
        self.texts, self.versions = {}, defaultdict(int)
        self.published = defaultdict(asyncio.Queue)
        self.shown = {}
        self.watched = []

        def on_diagnostics(params):
            self.shown[params.uri] = params.diagnostics
            self.published[params.uri].put_nowait(params)

        def on_registration(params):
            self.watched += [w["globPattern"] for r in params.registrations for w in r.register_options["watchers"]]

        own = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: on_diagnostics,
            types.CLIENT_REGISTER_CAPABILITY: on_registration,
        }
        register_lsp_features(self.client, DEFAULT_CLIENT_FEATURES | own)

    @property
    def process(self):
        return self.client._server

    def messages(self, about):
        return [shown.message for shown in self.client.messages if str(about) in shown.message]

    async def diagnostics(self, uri):
        """The next that are published for the text as it is now."""
        while True:
            params = await asyncio.wait_for(self.published[uri].get(), PATIENCE)
            if params.version == (self.versions[uri] if uri in self.texts else None):
                return list(params.diagnostics)

    async def settled(self, uri):
        """Those that are shown once the project has been asked, which a request for fixes waits for."""
        await self.actions(uri, span(0, 0))
        while not self.published[uri].empty():
            self.published[uri].get_nowait()
        return list(self.shown[uri])

    def item(self, uri, text, language="python"):
        self.texts[uri] = text
        self.versions[uri] += 1
        return types.TextDocumentItem(uri, language, self.versions[uri], text)

    async def open(self, uri, text):
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self.item(uri, text)))
        return await self.diagnostics(uri)

    def change(self, uri, text, where=None):
        """Replace a range, or the whole text."""
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(*self._change(uri, text, where)))

    async def save(self, uri):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri)))
        return await self.diagnostics(uri)

    def close(self, uri):
        del self.texts[uri]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def file_changed(self, path):
        event = types.FileEvent(path.as_uri(), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    def open_notebook(self, path, *cells):
        """A cell is its Python, or a language and a text. The result is the cells' URIs."""
        items = [
            self.item(cell_uri(path, number), *((cell,) if isinstance(cell, str) else cell[::-1]))
            for number, cell in enumerate(cells)
        ]
        notebook = types.NotebookDocument(path.as_uri(), "jupyter-notebook", 1, list(map(notebook_cell, items)))
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
        return [item.uri for item in items]

    def change_notebook(self, path, **changes):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        name = types.VersionedNotebookDocumentIdentifier(2, path.as_uri())
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(name, event))

    def change_cell(self, path, uri, text, where=None):
        self.change_notebook(
            path, text_content=[types.NotebookDocumentCellContentChanges(*self._change(uri, text, where))]
        )

    async def actions(self, uri, where, **context):
        params = types.CodeActionParams(
            types.TextDocumentIdentifier(uri), where, types.CodeActionContext([], **context)
        )
        return list(await asyncio.wait_for(self.client.text_document_code_action_async(params), PATIENCE))

    async def hover(self, uri, line, character):
        params = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(line, character))
        return await asyncio.wait_for(self.client.text_document_hover_async(params), PATIENCE)

    def applied(self, action):
        """The texts that the action changes, as they would then be."""
        changes = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            assert change.text_document.version == self.versions[change.text_document.uri]
            changes[change.text_document.uri] = change.edits
        return {uri: self._edited(self.texts[uri], edits) for uri, edits in changes.items()}

    def covered(self, uri, where):
        return self.texts[uri][self._offset(self.texts[uri], where.start) : self._offset(self.texts[uri], where.end)]

    def _change(self, uri, text, where):
        self.versions[uri] += 1
        if where is None:
            self.texts[uri], change = text, types.TextDocumentContentChangeWholeDocument(text)
        else:
            self.texts[uri] = self._edited(self.texts[uri], [types.TextEdit(where, text)])
            change = types.TextDocumentContentChangePartial(where, text)
        return types.VersionedTextDocumentIdentifier(self.versions[uri], uri), [change]

    def _edited(self, text, edits):
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: self._offset(text, edit.range.start)):
            start = self._offset(text, edit.range.start)
            assert start >= done, "edits must not overlap"
            pieces += [text[done:start], edit.new_text]
            done = self._offset(text, edit.range.end)
        return "".join(pieces) + text[done:]

    def _offset(self, text, position):
        codec, size = _CODECS[self.server.position_encoding]
        parts = re.split(r"(\r\n|\r|\n)", text)
        before = parts[2 * position.line].encode(codec)[: position.character * size].decode(codec)
        return sum(map(len, parts[: 2 * position.line])) + len(before)


def cell_uri(path, name):
    return f"{path.as_uri().replace('file://', 'vscode-notebook-cell:')}#{name}"


def notebook_cell(item):
    kind = types.NotebookCellKind.Markup if item.language_id == "markdown" else types.NotebookCellKind.Code
    return types.NotebookCell(kind, item.uri)
