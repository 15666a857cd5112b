"""What a codemod returns."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import libcst as cst

from torchlint.findings import Applicability
from torchlint.knowledge.captures import Capture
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
    survives: Capture = Capture.NONE
    """The graphs into which the new code can be turned wherever the old could. In others it is not offered."""
    works_on: tuple[cst.BaseExpression, ...] = ()
    """The tensors and arrays to which it applies other ops than before, which not every kind of them has."""
    group: str = ""
    """Rewrites of one group may interleave in a pass, so that a hundred of them do not take a hundred passes.

    A recipe may name a group if none of its rewrites can spoil another: each has proved that nothing outside its own
    edits sees the variables that it changes, and the new names of two are the same only for the same value.
    """
    drops_upload: bool = False
    """Whether it takes away a blocking upload, and with it a sync."""


def rewrite(
    action: str,
    replacements: Iterable[Replacement],
    assuming: Iterable[str] = (),
    group: str = "",
    *,
    survives: Capture = Capture.NONE,
    on: Iterable[cst.BaseExpression] = (),
    drops_upload: bool = False,
) -> Rewrite:
    made = Rewrite(
        Applicability.SAFE, action, tuple(dict.fromkeys(replacements)), survives, tuple(on), group, drops_upload
    )
    return reduce(assume, dict.fromkeys(assuming), made)


def assume(made: Rewrite, assumption: str) -> Rewrite:
    """A rewrite is safe exactly when it assumes nothing, so no unsafe one can leave its assumptions unnamed."""
    link = "assuming" if made.applicability is Applicability.SAFE else "and"
    return made._replace(applicability=Applicability.UNSAFE, message=f"{made.message}, {link} that {assumption}")
