"""Fixes as a unified diff. It is made of a script's own bytes, so that `patch` and `git apply` take it."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from torchlint.files.code import Code
from torchlint.files.documents import Document


class ChangedText(NamedTuple):
    """A script, or one cell of a notebook, before and after its fixes."""

    cell: int | None
    before: bytes
    after: bytes


def changes(document: Document, fixed: Code) -> list[ChangedText]:
    if not fixed.is_notebook:
        return [ChangedText(None, document.with_code(document.code), document.with_code(fixed))]
    cells = enumerate(zip(document.code.cells, fixed.cells, strict=True), 1)
    return [ChangedText(number, _cell_bytes(old), _cell_bytes(new)) for number, (old, new) in cells if old != new]


def diff_lines(name: str, change: ChangedText) -> Iterator[bytes]:
    """The lines of the change's unified diff. Each ends in a line feed."""
    from difflib import diff_bytes, unified_diff

    # A tab is how `patch` knows where a name with a space ends.
    label = (f"{name}:cell {change.cell}" if change.cell else name + "\t" * (" " in name)).encode()
    for line in diff_bytes(unified_diff, list(BytesIO(change.before)), list(BytesIO(change.after)), label, label):
        yield from [line] if line.endswith(b"\n") else [line + b"\n", b"\\ No newline at end of file\n"]


def _cell_bytes(text: str) -> bytes:
    return text.removesuffix("\n").encode(errors="backslashreplace") + b"\n"
