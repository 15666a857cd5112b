"""The failures that end a command with status 2."""

from __future__ import annotations

from collections.abc import Iterable


class UsageError(ValueError):
    """A setting, flag, path or baseline that cannot be used. The message names it."""


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest valid spelling. Empty where none is near."""
    from difflib import get_close_matches

    spellings = {spelling.lower(): spelling for spelling in valid}
    nearest = get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean `{spellings[nearest[0]]}`?" if nearest else ""


def cause(error: OSError) -> str:
    """The system's words for the error, without its number and path."""
    return error.strerror or str(error)
