"""The unit to which the tracer charges what it counts."""

from __future__ import annotations

from types import CodeType

from ...evidence.counts import Counts
from .protocol import ProjectFrame


class CallPath:
    """The project's frames on one stack, innermost first, and what happened under them."""

    __slots__ = ("_codes", "counts", "frames")

    def __init__(self, frames: tuple[ProjectFrame, ...], codes: list[CodeType]) -> None:
        self.frames = frames
        self.counts = Counts()
        # A path is looked up by the ids of its code objects, which therefore must stay alive.
        self._codes = codes
