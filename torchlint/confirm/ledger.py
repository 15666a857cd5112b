"""Picks out of a trace what bears on one claim."""

from __future__ import annotations

from collections import defaultdict

from torchlint.confirm.child.protocol import ProjectFrame, Trace
from torchlint.confirm.claims import Claim
from torchlint.confirm.syntax import Extent, Point
from torchlint.evidence.counts import Counts, Visits
from torchlint.evidence.criteria import Evidence


class Ledger:
    """A trace, indexed by file."""

    def __init__(self, trace: Trace) -> None:
        self.total = sum((counts for _, counts in trace.sites), Counts())
        self._sites: dict[str, list[tuple[tuple[ProjectFrame, ...], Counts]]] = defaultdict(list)
        self.lines: dict[tuple[str, int], Counts] = defaultdict(Counts)
        """By the file and the row of the innermost project frame."""
        for frames, counts in trace.sites:
            for filename in {frame.filename for frame in frames}:
                self._sites[filename].append((frames, counts))
            if frames:
                self.lines[frames[0].filename, frames[0].row] += counts

    def evidence(self, claim: Claim, visits: Visits) -> Evidence:
        inside = around = inclusive = clocks = Counts()
        watch = claim.watch
        rows = range(watch.first_row, watch.last_row + 1)
        for frames, counts in self._sites[watch.filename]:
            here = [frame for frame in frames if frame.filename == watch.filename]
            if any(frame.row in rows or frame.row in claim.clock_rows for frame in here):
                clocks += counts
            within = [frame for frame in here if frame.row in rows and _is_within(frame, claim.span)]
            if within:
                inclusive += counts
            if frames[0] in within:
                inside += counts
            elif is_about(frames[0], claim):
                around += counts
        return Evidence(visits, inside, around, inclusive, clocks, self.total)


def is_about(frame: ProjectFrame, claim: Claim) -> bool:
    """Whether the instruction is the claim's own, or takes its value."""
    watch = claim.watch
    is_near = frame.filename == watch.filename and watch.first_row <= frame.row <= watch.last_row
    return is_near and _extent(frame).overlaps(claim.span)


def _is_within(frame: ProjectFrame, span: Extent) -> bool:
    if frame.column is None:
        return span.start.row <= frame.row <= span.end.row
    return span.contains(_extent(frame))


def _extent(frame: ProjectFrame) -> Extent:
    """Without columns, an instruction may be about any later row of its statement."""
    if frame.column is None or frame.end_column is None:
        return Extent(Point(frame.row, 0), Point(1 << 31, 0))
    return Extent(Point(frame.row, frame.column), Point(frame.end_row, frame.end_column))
