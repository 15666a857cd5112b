"""Writes the fixed files, all or none, since they were run together."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from torchlint.confirm.fixing.versions import Version
from torchlint.errors import UsageError, cause
from torchlint.files.code import Unreadable
from torchlint.files.documents import decode_document, read_file
from torchlint.files.writing import ChangedMeanwhile, replace_file
from torchlint.fixing.applying.diff import ChangedText, changes
from torchlint.output.terminal import View


def changed_texts(versions: Sequence[Version], view: View) -> dict[Path, ChangedText]:
    """Raises `UsageError` if a file no longer holds the text that was run."""
    found = {}
    for version in versions:
        path = version.file.path
        try:
            document = decode_document(path, read_file(path))
            if document.code != version.file.original.code:
                raise ChangedMeanwhile
            [found[path]] = changes(document, version.code)
        except (Unreadable, OSError, UnicodeError) as error:
            raise _refusal(path, error, view) from error
    return found


def save(texts: dict[Path, ChangedText], view: View) -> None:
    """Raises `UsageError`, with every file as it was."""
    begun = []
    try:
        for path, text in texts.items():
            begun.append(path)
            replace_file(path, text.after, text.before)
    except BaseException as error:
        for path in begun:
            # It fails for a file that does not hold the fixed text, which needs no restoring.
            with contextlib.suppress(OSError):
                replace_file(path, texts[path].before, texts[path].after)
        if isinstance(error, OSError):
            raise _refusal(begun[-1], error, view) from error
        raise


def _refusal(path: Path, error: Exception, view: View) -> UsageError:
    why = cause(error) if isinstance(error, OSError) else str(error)
    return UsageError(f"no file was fixed, because of {view.name(path)}: {why}.")
