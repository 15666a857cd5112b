"""The tables that stand above the plan, in the terminal and on the page."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchlint.output.terminal import View
from torchlint.plan.model import Line
from torchlint.plan.text import details, name_of
from torchlint.profile.operators import OpLine
from torchlint.profile.report import Report
from torchlint.profile.timeline import Idle
from torchlint.wording import duration, percent, plural

_MOST_SYNCS, _MOST_FUNCTIONS, _MOST_OPS = 15, 8, 15
_LAUNCH_BOUND = 0.05
"""Of the time. With less, it does not matter who launches."""


class Row(NamedTuple):
    cells: tuple[str, ...]
    notes: tuple[str, ...] = ()


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    alignments: str
    """For all columns but the last."""
    rows: list[Row]


def tables(report: Report, view: View) -> Iterator[Table]:
    if report.ranks:
        yield _ranks(report)
    if report.ops:
        yield _ops(report, view)
    if report.op is not None:
        return
    if report.has_gpu and report.timeline.idle[Idle.LAUNCH] >= _LAUNCH_BOUND * report.timeline.length:
        yield _launches(report, view)
    if report.syncs:
        yield _syncs(report, view)


def _some(shown: int, whole: int, noun: str) -> str:
    return f" ({shown} of {plural(whole, noun)}; the JSON has all)" if whole > shown else ""


def _ranks(report: Report) -> Table:
    paths = [Path(each.filename) for each in report.ranks]
    has_namesakes = len({path.name for path in paths}) < len(paths)
    names = {str(path): str(path) if has_namesakes else path.name for path in paths}
    rows, name = [], names[report.filename]
    for each in report.ranks:
        times = (each.busy, *each.idle.values())
        shares = [percent(time / each.span) if each.span else "-" for time in times]
        rank = "-" if each.rank is None else str(each.rank)
        cells = (duration(each.span), *shares) if report.has_gpu else ()
        rows.append(Row((rank, str(each.steps), *cells, names[each.filename])))
    titles = ("time", "busy", *(cause.value for cause in Idle)) if report.has_gpu else ()
    header = ("rank", "steps", *titles, "file")
    title = f"The traces. The rest is of {name}{', which idles most' * report.has_gpu}"
    return Table(title, header, ">" * (len(header) - 1), rows)


def _ops(report: Report, view: View) -> Table:
    lines = report.ops if report.op else report.ops[:_MOST_OPS]
    times = ("CPU", "GPU") if report.has_gpu else ("CPU",)
    rows = [
        Row(
            (f"{line.count:,}", *map(duration, (line.cpu, line.gpu)[: len(times)]), *_where(line, view)),
            (*details(Line(line.place, "", "")), *_within(line, report.op)),
        )
        for line in lines
    ]
    total = plural(sum(line.count for line in report.ops), "call")
    title = f"The lines that lead to {total} of `{report.op}`" if report.op else "The lines with most ops"
    header = ("calls" if report.op else "ops", *times, "line", "code")
    return Table(title + _some(len(lines), len(report.ops), "line"), header, ">" * (1 + len(times)) + "<", rows)


def _where(line: OpLine, view: View) -> tuple[str, str]:
    return name_of(line.place, view), line.place.code


def _within(line: OpLine, op: str | None) -> Iterator[str]:
    others = [(name, count) for name, count in line.within.most_common() if name not in (op, f"aten::{op}")]
    if op and others:
        yield ", ".join(f"{count:,} inside {name}" for name, count in others[:4]) + ", ..." * (len(others) > 4)


def _launches(report: Report, view: View) -> Table:
    functions = report.launches.by_function
    rows = []
    for place, tally in list(functions.items())[:_MOST_FUNCTIONS]:
        loops = dict.fromkeys(
            f"many in a loop{f', by line {loop.row}' if loop.row else ''}" for loop in report.launches.loops_in(place)
        )
        rows.append(
            Row((f"{tally.launches:,}", duration(tally.idle), name_of(place, view), tally.commonest), (*loops,))
        )
    title = f"The functions with most launches{_some(len(rows), len(functions), 'function')}"
    return Table(title, ("launches", "GPU idle", "function", "mostly"), ">><", rows)


def _syncs(report: Report, view: View) -> Table:
    # A long wait that gains nothing is what a reader of the raw trace would ask about.
    longest = sorted(report.syncs, key=lambda line: -line.waited)[: _MOST_SYNCS // 3]
    lines = [line for index, line in enumerate(report.syncs) if index < _MOST_SYNCS - len(longest) or line in longest]
    rows = []
    for line in lines:
        times = map(duration, (line.waited, line.alone, line.together))
        cells = (f"{len(line.numbers):,}", *times, line.label, name_of(line.place, view), "")
        rows.append(Row(cells, (f"{line.why}.",) if line.why else ()))
    title = "Syncs: how long the CPU waited, and what removing each could gain, alone and with its neighbours" + _some(
        len(lines), len(report.syncs), "line"
    )
    return Table(title, ("count", "waited", "alone", "together", "cause", "line", ""), ">>>><<", rows)
