"""The waits of a trace by line, each with its remedy and with what that could gain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.confirm import remedies
from torchlint.confirm.child.protocol import ANOMALY_CHECK, LibraryFrame, TracedWait
from torchlint.confirm.frames import short_name
from torchlint.confirm.remedies import Remedy
from torchlint.evidence.counts import Counts
from torchlint.findings import Finding
from torchlint.knowledge import advice, ops
from torchlint.knowledge.ops import Cause
from torchlint.plan.advice import PIN_AND_MOVE
from torchlint.plan.model import Change, CodePlace, Line
from torchlint.profile.events import Event, EventKind
from torchlint.profile.frames import frames_of
from torchlint.profile.places import BACKWARD_NODE, Pinned, Places
from torchlint.profile.timeline import Timeline
from torchlint.profile.waits import Wait, WaitCause
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.wording import duration, plural

_OWN_REMEDIES = {
    WaitCause.IN_OP: Remedy(
        "The op itself waits, as a convolution does while cuDNN tries algorithms for a new shape: record later steps, "
        "and keep shapes the same",
        False,
    ),
    WaitCause.PAGEABLE: Remedy(
        "A copy into memory that is not pinned waits even if it is `non_blocking`: copy less often", False
    ),
    WaitCause.FREE: Remedy(
        "Giving memory back to CUDA waits for the GPU. That is usual in the first steps. Later, leave out "
        "`empty_cache()` if the steps call it, or else use less memory",
        False,
    ),
}
_SPELLINGS = {"is_nonzero": "__bool__", "index": "__getitem__", "index_put_": "__setitem__"}
_LOOKS_FOR_NAN = ("aten::item", "aten::is_nonzero")
_ANY_SYNC = "TL106"
_SLOW_COPY = 200
"""From so many microseconds, a copy from pageable memory is large enough to block."""
_ABOUT_THE_SAME = 1.25


@dataclass(frozen=True, slots=True)
class SyncLine:
    """The waits of one place that have one cause."""

    place: CodePlace
    cause: WaitCause
    op: str
    """The outermost one, as the profiler names it."""
    via: LibraryFrame | None
    remedy: Remedy
    finding: Finding | None
    numbers: tuple[int, ...] = ()
    """Of its waits, among those of the trace."""
    waited: float = 0
    copied: float = 0
    """The part of that in which its own copies ran."""
    alone: float = 0
    together: float = 0
    """What it gains once its neighbours are removed too."""

    @property
    def why(self) -> str:
        """Why its gain differs from its wait."""
        if self.together > _ABOUT_THE_SAME * self.alone:
            return "A neighbouring sync hides it: remove one, and the CPU waits at the other"
        if self.alone * _ABOUT_THE_SAME >= self.waited:
            return ""
        if self.copied > (self.waited - self.alone) / 2:
            return "The rest of the wait is mostly its own copy, which has to be made anyway"
        return "The rest of the wait is GPU work that has to be done anyway"

    @property
    def label(self) -> str:
        """Its cause, with the op where no code can be shown."""
        return self.cause.value if self.place.code or not self.op else f"{self.cause.value} ({self.op})"

    def shown(self) -> Line:
        notes = (f"in {short_name(self.via)} ({self.via.function})",) if self.via else ()
        return Line(self.place, plural(len(self.numbers), "sync"), self.label, notes, self.finding)


def sync_lines(waits: list[Wait], timeline: Timeline, places: Places) -> list[SyncLine]:
    """The largest gain first."""
    alike: dict[tuple[Pinned, WaitCause, TracedWait, LibraryFrame | None], list[int]] = defaultdict(list)
    for number, wait in enumerate(waits):
        caller = places.own_caller(wait.call)
        via = caller.via if caller else tuple(frames_of(wait.call.outwards()))
        described = _described(wait, via)
        pinned = places.of(wait.call, caller, waits=wait.cause is not WaitCause.PAGEABLE)
        alike[pinned, wait.cause, described, caller and caller.frame].append(number)
    # A line has one remedy for each cause: that of its longest waits.
    merged: dict[tuple[CodePlace, WaitCause, str], SyncLine] = {}
    for key, numbers in sorted(alike.items(), key=lambda item: -sum(waits[each].length for each in item[1])):
        pinned, cause, described, frame = key
        # With no place, only the op tells two lines apart.
        same = pinned.place, cause, "" if pinned.place.filename else described.op
        first = merged.get(same) or _line(pinned, described, frame, [waits[each] for each in numbers])
        merged[same] = replace(first, numbers=tuple(sorted((*first.numbers, *numbers))))
    kept = _kept(list(merged.values()))
    lines = (_measured(line, waits, timeline, kept) for line in merged.values())
    return sorted(lines, key=lambda line: (-line.together, -line.waited))


def sync_changes(lines: list[SyncLine], timeline: Timeline) -> Iterator[Change]:
    groups: dict[Remedy, list[SyncLine]] = defaultdict(list)
    for line in lines:
        groups[line.remedy].append(line)
    kept = _kept(lines)
    for remedy, group in groups.items():
        alone, together = _gains(sorted(each for line in group for each in line.numbers), timeline, kept)
        saving = timeline.saving(together)
        if together > _ABOUT_THE_SAME * alone:
            saving += f", with the other syncs gone; {duration(alone)} alone"
        saving += "" if remedy.removes else "; it may have to stay"
        yield Change(remedy.kind, remedy.advice, together, saving, tuple(line.shown() for line in group))


def _kept(lines: list[SyncLine]) -> list[int]:
    return [number for line in lines if not line.remedy.removes for number in line.numbers]


def _gains(numbers: Sequence[int], timeline: Timeline, kept: list[int]) -> tuple[float, float]:
    alone = max(timeline.gains.of(numbers), 0)
    return alone, max(alone, timeline.gains.with_others(numbers, kept))


def _measured(line: SyncLine, waits: list[Wait], timeline: Timeline, kept: list[int]) -> SyncLine:
    own = [waits[number] for number in line.numbers]
    copies = [wait.copy for wait in own if wait.copy]
    alone, together = _gains(line.numbers, timeline, kept)
    return replace(
        line,
        waited=sum(wait.length for wait in own),
        copied=sum(copy.end - copy.start for copy in copies),
        alone=alone,
        together=together,
    )


def _described(wait: Wait, via: tuple[LibraryFrame, ...]) -> TracedWait:
    """The wait as the tracer of `confirm` would tell it, whose remedies then serve."""
    names = wait.call.ops()
    aten = [name.removeprefix("aten::") for name in names if name.startswith("aten::")]
    op = _builtin(wait.call) or (_SPELLINGS.get(aten[0], aten[0]) if aten else "")
    cause = Cause.EXPLICIT if wait.cause in _OWN_REMEDIES else Cause(wait.cause.value)
    if cause is Cause.READ:
        cause = next((ops.WAITS[row] for row in map(ops.row_of_aten, aten) if row in ops.WAITS), cause)
    if names and names[0].startswith(BACKWARD_NODE):
        # The engine itself reads a value only to check a gradient.
        is_check = len(names) > 1 and names[1] in _LOOKS_FOR_NAN
        op = ANOMALY_CHECK if is_check else names[0].removeprefix(BACKWARD_NODE)
    # The row of a frame is seldom the line that ran, so no remedy may go by its code.
    return TracedWait(None, cause.value, op, tuple(frame._replace(row=-1) for frame in via))


def _builtin(call: Event) -> str:
    """The method or function of torch that Python called, if that left a frame."""
    outer = next((event for event in call.outwards() if event.kind < EventKind.OP), None)
    return outer.name if outer and outer.kind is EventKind.BUILTIN else ""


def _line(pinned: Pinned, wait: TracedWait, frame: LibraryFrame | None, alike: list[Wait]) -> SyncLine:
    cause, finding = alike[0].cause, _finding(pinned, Cause(wait.cause))
    in_library = None if frame is None or pinned.file else remedies.known_remedy((*wait.via, frame._replace(row=-1)))
    remedy = (
        _OWN_REMEDIES.get(cause)
        or in_library
        or remedies.remedy_for(wait, Counts(), _advice(pinned, wait, finding) or "")
    )
    if remedy.only_passes_flag and any(map(_is_large_and_pageable, alike)):
        remedy = Remedy(PIN_AND_MOVE)
    if remedy.removes and wait.op != ANOMALY_CHECK and _may_guard_copy(pinned, alike):
        remedy = Remedy(remedy.advice + advice.WAIT_FIRST)
    op = next((name for name in alike[0].call.ops() if name.startswith("aten::")), "")
    return SyncLine(pinned.place, cause, op, remedies.library_frame(wait), remedy, finding)


def _is_large_and_pageable(wait: Wait) -> bool:
    return wait.copy is not None and "Pageable" in wait.copy.copy and wait.copy.end - wait.copy.start >= _SLOW_COPY


def _may_guard_copy(pinned: Pinned, alike: list[Wait]) -> bool:
    facts = pinned.facts
    in_code = facts is not None and any(may_guard_copy(facts, node) for node in pinned.nodes)
    return in_code or any(wait.lands_download for wait in alike)


def _finding(pinned: Pinned, cause: Cause) -> Finding | None:
    """The innermost finding whose advice takes this sync away, or else one on the same line about some sync."""
    row = pinned.place.row
    if pinned.file is None or row is None:
        return None
    claims = pinned.file.claims
    here = [each for each, claim in claims.items() if claim.span.start.row <= row <= claim.span.end.row]
    fitting = [each for each in here if cause in claims[each].criterion.removes or each.code == _ANY_SYNC]
    if pinned.nodes and (facts := pinned.facts):
        positions = facts.source.positions
        spans = [tuple(map(positions.location, positions.span(node))) for node in pinned.nodes]
        fitting = [
            each
            for each in fitting
            if claims[each].criterion.spans_loop
            or any(start < each.end_location and each.location < end for start, end in spans)
        ]
    return max(fitting, key=lambda each: claims[each].span.start, default=None)


def _advice(pinned: Pinned, wait: TracedWait, finding: Finding | None) -> str | None:
    """What the code tells of the remedy. Where the line is not certain, all candidates must agree."""
    if finding is not None:
        return finding.advice
    facts = pinned.facts
    expressions = [node for node in pinned.nodes if isinstance(node, cst.BaseExpression)]
    found = {remedies.advice_from_code(wait, facts, node) for node in expressions} if facts else set()
    return found.pop() if len(found) == 1 else None
