"""Reads one trace or several, and reports on the one that idles most."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from torchlint.driver.loading import collector_paused
from torchlint.output.terminal import printable
from torchlint.profile.reading import BadTrace, rank_of, read_trace
from torchlint.profile.report import Measured, RankRow, Report, report_on, verdict_of
from torchlint.profile.sources import Sources
from torchlint.syntax.stack import on_large_stack


def report_on_idlest(
    paths: Sequence[Path],
    sources: Sources,
    op: str | None,
    on_progress: Callable[[str, int, int], None],
    on_problem: Callable[[BadTrace], None],
) -> Report | None:
    """None if no trace could be read. Only two are in memory at a time."""
    rows: list[RankRow] = []
    idlest: tuple[Path, Measured] | None = None
    for path in paths:
        try:
            with collector_paused():
                measured = Measured.of(read_trace(path, partial(on_progress, f"Reading {printable(path.name)}")))
            rank = rank_of(path) if len(paths) > 1 else None
        except BadTrace as problem:
            on_problem(problem)
            continue
        timeline, steps = measured.timeline, len(measured.trace.steps)
        rows.append(
            RankRow(str(path), rank, steps, timeline.length, timeline.busy, timeline.idle, verdict_of(timeline))
        )
        if idlest is None or _idleness(measured) > _idleness(idlest[1]):
            idlest = path, measured
        del measured, timeline
    if idlest is None:
        return None
    report = on_large_stack(partial(report_on, str(idlest[0]), idlest[1], sources, op))
    if len(paths) > 1:
        report.ranks = sorted(rows, key=lambda row: (row.rank is None, row.rank, row.filename))
    return report


def _idleness(measured: Measured) -> tuple[bool, float, int]:
    """With no GPU, the trace that has steps is the one that matters."""
    return bool(measured.trace.work), measured.timeline.idle_share, len(measured.trace.steps)
