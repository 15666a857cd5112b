"""What a codemod returns."""

from __future__ import annotations

from collections.abc import Iterable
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
    message: str
    """What is done, in a few words."""
    replacements: tuple[Replacement, ...]
    assumptions: tuple[str, ...] = ()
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

    @property
    def applicability(self) -> Applicability:
        """It is safe exactly when it assumes nothing, so no unsafe one can leave its assumptions unnamed."""
        return Applicability.UNSAFE if self.assumptions else Applicability.SAFE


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
    edits, assumptions = tuple(dict.fromkeys(replacements)), tuple(dict.fromkeys(assuming))
    return Rewrite(action, edits, assumptions, survives, tuple(on), group, drops_upload)


def assume(made: Rewrite, assumption: str) -> Rewrite:
    return made._replace(assumptions=tuple(dict.fromkeys((*made.assumptions, assumption))))
