"""The place in the source to which an event is charged."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cache

import libcst as cst

from torchlint.confirm.child.protocol import LibraryFrame
from torchlint.confirm.frames import short_name
from torchlint.plan.loops import rows_of
from torchlint.plan.model import Candidate, CodePlace
from torchlint.profile.events import Event, EventKind
from torchlint.profile.frames import Caller, caller_of, frame_named, is_outside_torch
from torchlint.profile.pinning import Clue, candidates, clue_of
from torchlint.profile.sources import SourceFile, Sources
from torchlint.semantic.facts import Facts

BACKWARD_NODE = "autograd::engine::evaluate_function: "
IN_BACKWARD = CodePlace(function="the backward pass")


@dataclass(frozen=True, slots=True)
class Pinned:
    place: CodePlace
    file: SourceFile | None = None
    nodes: tuple[cst.CSTNode, ...] = ()
    """The expressions that it may be."""

    @property
    def facts(self) -> Facts | None:
        return self.file.facts if self.file else None


class Places:
    def __init__(self, sources: Sources, saved_at: float) -> None:
        self.sources, self._saved_at = sources, saved_at
        self.changed: set[str] = set()
        """The files in which a frame's function is not where the trace says, or that were edited since."""
        self.found_source = False
        self.libraries: Counter[str] = Counter()
        """For each event that was charged to the sources, the package in which it came, if any but torch."""
        self.pin = cache(self._pin)

    def own_caller(self, event: Event) -> Caller | None:
        """The innermost frame in the sources. Failing that, the innermost that is not torch's."""
        own = caller_of(event, self.sources.holds)
        library = next(filter(is_outside_torch, own.via), None) if own else None
        self.libraries[short_name(library).lstrip("/").partition("/")[0] if library else ""] += 1
        return own or caller_of(event, is_outside_torch)

    def nearest_caller(self, event: Event) -> Caller | None:
        """The innermost frame that is not torch's, in whichever library."""
        return caller_of(event, self._is_not_torch)

    def of(self, event: Event, caller: Caller | None, waits: bool = False) -> Pinned:
        if caller is None:
            return Pinned(unknown_place(event))
        return self.pin(caller.frame, caller.is_exact, clue_of(caller.inner), waits)

    def of_loader(self, event: Event) -> CodePlace:
        """Where a batch was asked for."""
        caller = self.own_caller(event)
        return self.pin(caller.frame, caller.is_exact, Clue(event.kind, "", ""), False).place if caller else CodePlace()

    def function_of(self, caller: Caller) -> CodePlace:
        """The lines of one function give one place."""
        line = caller.inner[0].parent
        whole = line.parent if caller.is_exact and line else line
        frame = frame_named(whole.name) if whole and whole.kind is EventKind.FRAME else None
        return self._function(caller.frame)._replace(near=frame and frame.row)

    def _function(self, frame: LibraryFrame) -> CodePlace:
        file = self.sources.file_of(frame)
        self.found_source = self.found_source or file is not None
        return CodePlace(str(file.path) if file else short_name(frame), None, frame.function)

    def _is_not_torch(self, frame: LibraryFrame) -> bool:
        return is_outside_torch(frame) or self.sources.holds(frame)

    def _pin(self, frame: LibraryFrame, is_exact: bool, clue: Clue, waits: bool) -> Pinned:
        file, place = self.sources.file_of(frame), self._function(frame)
        scope = file.scope(frame) if file else None
        if file is not None and file.was_edited(frame, since=self._saved_at):
            self.changed.add(place.filename)
        if file is None or scope is None or file.facts is None:
            if file is not None and not file.problem:
                self.changed.add(place.filename)
            return Pinned(place._replace(row=frame.row) if is_exact else place._replace(near=frame.row))
        facts = file.facts
        nodes = candidates(facts, scope, clue, waits)
        if is_exact:
            here = tuple(node for node in nodes if frame.row in rows_of(facts, node))
            return Pinned(place._replace(row=frame.row, code=file.code(frame.row)), file, here)
        rows = list(dict.fromkeys(map(facts.row, nodes)))
        if len(rows) == 1:
            return Pinned(place._replace(row=rows[0], code=file.code(rows[0])), file, tuple(nodes))
        listed = tuple(Candidate(row, file.code(row)) for row in rows)
        return Pinned(place._replace(candidates=listed, near=frame.row), file, tuple(nodes))


def unknown_place(event: Event) -> CodePlace:
    """For an event with no frame."""
    is_backward = any(op.startswith((BACKWARD_NODE, "torch::autograd::")) or "Backward" in op for op in event.ops())
    return IN_BACKWARD if is_backward else CodePlace()
