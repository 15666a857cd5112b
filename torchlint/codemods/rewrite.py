"""What a codemod returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchlint.findings import Applicability
from torchlint.source.positions import Span


class Replacement(NamedTuple):
    span: Span
    """Offsets into `Source.text`. An empty span inserts."""
    text: str


class Rewrite(NamedTuple):
    applicability: Applicability
    message: str
    """What is done and, for an unsafe fix, what is assumed."""
    replacements: tuple[Replacement, ...]


def rewrite(action: str, replacements: Iterable[Replacement], assuming: Iterable[str] = ()) -> Rewrite:
    """A rewrite is safe exactly when it assumes nothing, so no unsafe one can leave its assumptions unnamed."""
    assumptions = list(dict.fromkeys(assuming))
    edits = tuple(dict.fromkeys(replacements))
    if not assumptions:
        return Rewrite(Applicability.SAFE, action, edits)
    return Rewrite(Applicability.UNSAFE, f"{action}, assuming that {', and that '.join(assumptions)}", edits)
