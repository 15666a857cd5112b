"""One object. Times are microseconds, of the whole trace."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from torchlint.output.json import json_item
from torchlint.output.terminal import View
from torchlint.profile.report import Report, verdict_of
from torchlint.profile.syncs import SyncLine
from torchlint.profile.timeline import Idle


def render(report: Report, view: View) -> Iterator[str]:
    timeline = report.timeline
    document = {
        **_totals(report.filename, len(report.steps), timeline.length, timeline.busy, timeline.idle),
        "verdict": verdict_of(timeline),
        "notes": report.notes,
        "lines": list(map(_sync, report.syncs)),
        "changes": [
            change.to_json() | {"gain_us": _us(change.gain) if report.has_gpu else None} for change in report.changes
        ],
        "launches": [
            place.to_json()
            | {"count": tally.launches, "idle_us": _us(tally.idle)}
            | {"loops": [loop.row for loop in report.launches.loops_in(place)]}
            for place, tally in report.launches.by_function.items()
            if report.has_gpu
        ],
        "ops": [
            line.place.to_json()
            | {"count": line.count, "cpu_us": _us(line.cpu), "gpu_us": _us(line.gpu) if report.has_gpu else None}
            | {"within": dict(line.within.most_common())}
            for line in report.ops
        ],
        "ranks": [
            _totals(each.filename, each.steps, each.span, each.busy, each.idle)
            | {"verdict": each.verdict, "rank": each.rank}
            for each in report.ranks
        ],
    }
    yield json.dumps(document, indent=2)


def _totals(filename: str, steps: int, span: float, busy: float, idle: Mapping[Idle, float]) -> dict[str, Any]:
    times = {cause.value: _us(time) for cause, time in idle.items()}
    return {"trace": filename, "steps": steps, "span_us": _us(span), "busy_us": _us(busy), "idle_us": times}


def _sync(line: SyncLine) -> dict[str, Any]:
    return line.place.to_json() | {
        "cause": line.cause.value,
        "op": line.op or None,
        "count": len(line.numbers),
        "wait_us": _us(line.waited),
        "gain_us": _us(line.alone),
        "gain_with_neighbours_us": _us(line.together),
        "advice": f"{line.remedy.advice}.",
        "finding": line.finding and json_item(line.finding),
    }


def _us(time: float) -> float:
    return round(time, 3)
