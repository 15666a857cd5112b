"""What a codemod returns."""

from __future__ import annotations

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
