"""Reading a file as a script or a notebook."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from torchlint.errors import cause
from torchlint.files.code import Unreadable
from torchlint.files.decoding import Script
from torchlint.files.limits import MAX_NOTEBOOK_BYTES, MAX_SIZE, too_large
from torchlint.files.notebook import Notebook

Document = Script | Notebook
_CHUNK = 1 << 20


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_file(path: Path) -> bytes:
    """The file's bytes. Raises `Unreadable`, as `decode_document` does."""
    try:
        with path.open("rb") as stream:
            return _read_within(stream, MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_SIZE)
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        reason = "it is a link to nothing" if dangling else cause(error)
        raise Unreadable(f"The {'folder' if _is_folder(path) else 'file'} cannot be read: {reason}") from None


def decode_document(path: Path, data: bytes) -> Document:
    return Notebook(data) if is_notebook(path) else Script(data)


def _read_within(stream: BinaryIO, limit: int) -> bytes:
    """In chunks, because a pipe has no size to ask for and one large read would reserve the whole limit."""
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise too_large(limit)
    return b"".join(chunks)


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False
