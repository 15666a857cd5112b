"""What a codemod returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchlint.findings import Applicability
from torchlint.syntax.positions import Span


class Replacement(NamedTuple):
    span: Span
    """Offsets into `Source.text`. An empty span inserts."""
    text: str


class Rewrite(NamedTuple):
    applicability: Applicability
    message: str
    """What is done and, for an unsafe fix, what is assumed."""
    replacements: tuple[Replacement, ...]
    group: str = ""
    """Rewrites of one group may interleave in a pass, so that a hundred of them do not take a hundred passes.

    A recipe may name a group if none of its rewrites can spoil another: each has proved that nothing outside its own
    edits sees the variables that it changes, and the new names of two are the same only for the same value.
    """


def rewrite(action: str, replacements: Iterable[Replacement], assuming: Iterable[str] = (), group: str = "") -> Rewrite:
    """A rewrite is safe exactly when it assumes nothing, so no unsafe one can leave its assumptions unnamed."""
    assumptions = list(dict.fromkeys(assuming))
    edits = tuple(dict.fromkeys(replacements))
    if not assumptions:
        return Rewrite(Applicability.SAFE, action, edits, group)
    return Rewrite(Applicability.UNSAFE, f"{action}, assuming that {', and that '.join(assumptions)}", edits, group)
