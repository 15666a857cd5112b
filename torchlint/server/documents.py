"""The scripts and notebooks that the editor has open."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from lsprotocol import types

from torchlint.files.code import Code
from torchlint.server.text import Buffer

# How VS Code names a cell, also where it sends one as a document of its own.
_CELL_SCHEME = "vscode-notebook-cell:"


@dataclass(frozen=True)
class OpenDocument:
    """What is linted as a whole, at one moment: a script, or the Python cells of a notebook."""

    uri: str
    texts: tuple[Buffer, ...]
    is_notebook: bool

    @cached_property
    def code(self) -> Code:
        return Code(tuple(text.source for text in self.texts), self.is_notebook)

    def text(self, cell: int | None) -> Buffer:
        """The script, or the cell that a finding or an edit names."""
        return self.texts[(cell or 1) - 1]

    def named(self, uri: str) -> Buffer | None:
        return next((text for text in self.texts if text.uri == uri), None)


class Documents:
    """A change to something that is not open is passed over."""

    def __init__(self) -> None:
        self.encoding = "utf-16"
        self._texts: dict[str, Buffer] = {}
        self._notebooks: dict[str, list[types.NotebookCell]] = {}

    def open(self, items: Iterable[types.TextDocumentItem]) -> None:
        for item in items:
            self._texts[item.uri] = Buffer(item.uri, item.version, item.language_id, item.text, self.encoding)

    def change(
        self, name: types.VersionedTextDocumentIdentifier, changes: Iterable[types.TextDocumentContentChangeEvent]
    ) -> None:
        if name.uri in self._texts:
            self._texts[name.uri] = self._texts[name.uri].changed(changes, name.version)

    def close(self, names: Iterable[types.TextDocumentIdentifier]) -> None:
        for name in names:
            self._texts.pop(name.uri, None)

    def open_notebook(self, notebook: types.NotebookDocument) -> None:
        self._notebooks[notebook.uri] = list(notebook.cells)

    def change_notebook(self, uri: str, changes: types.NotebookDocumentCellChanges) -> None:
        if (cells := self._notebooks.get(uri)) is None:
            return
        if structure := changes.structure:
            array = structure.array
            cells[array.start : array.start + array.delete_count] = array.cells or ()
            # A cell whose language changes is closed and opened again under one name.
            self.close(structure.did_close or ())
            self.open(structure.did_open or ())
        updated = {cell.document: cell for cell in changes.data or ()}
        cells[:] = [updated.get(cell.document, cell) for cell in cells]
        for content in changes.text_content or ():
            self.change(content.document, content.changes)

    def close_notebook(self, uri: str) -> None:
        for cell in self._notebooks.pop(uri, ()):
            self._texts.pop(cell.document, None)

    def owner(self, uri: str) -> str:
        """The notebook that holds this cell. Anything else is its own owner."""
        owners = (name for name, cells in self._notebooks.items() if any(cell.document == uri for cell in cells))
        return next(owners, uri)

    def all(self) -> list[OpenDocument]:
        return list(filter(None, map(self.get, dict.fromkeys(map(self.owner, self._texts)))))

    def get(self, uri: str) -> OpenDocument | None:
        """None for what is closed, or holds no Python."""
        if uri in self._notebooks:
            names = [cell.document for cell in self._notebooks[uri] if cell.kind == types.NotebookCellKind.Code]
        else:
            names = [uri]
        texts = tuple(text for name in names if (text := self._texts.get(name)) and _is_python(text))
        return OpenDocument(uri, texts, uri in self._notebooks or uri.startswith(_CELL_SCHEME)) if texts else None


def _is_python(text: Buffer) -> bool:
    return "python" in text.language.lower() or text.uri.endswith(".py")
