"""Sets a run beside an earlier JSON report."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchlint.confirm.child.protocol import Work
from torchlint.confirm.step_costs import CodeLine, StepCosts
from torchlint.errors import UsageError, cause

_MEANS = ("syncs", *Work._fields)
_LEAST_CHANGE = 1e-6


class Line(NamedTuple):
    place: CodeLine
    code: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class Comparison:
    name: str
    """The earlier report's file."""
    means: dict[str, float] | None
    """Its means, if it measured a step."""
    syncs: int
    """Its syncs in the whole run."""
    lines: list[Line]
    """Syncs a step. Once compared, only where they changed."""


def read_report(name: str) -> Comparison:
    try:
        report = json.loads(Path(name).read_bytes())
        if report["mode"] != "program":
            raise UsageError(f"{name} is a report of snippets. --compare needs one of a traced program.")
        rows = [*report["lines"], *report.get("outside", ())]
        places = (CodeLine(str(row.get("filename", "")), int(row.get("row", 0))) for row in rows)
        lines = [
            Line(place, str(row.get("code", "")), float(row.get("syncs_per_step", 0)), 0)
            for place, row in zip(places, rows, strict=True)
        ]
        # The reports of the first releases have no steps.
        means = {key: float(report["per_step"][key]) for key in _MEANS} if report.get("per_step") else None
        return Comparison(name, means, sum(int(row["syncs"]) for row in rows), lines)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {cause(error)}.") from error
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{name} is not a report of `torchlint confirm --output-format json`.") from error


def compared(earlier: Comparison, step_costs: StepCosts) -> Comparison:
    """Lines are matched by their file's name and their code, since an edit moves rows, and CI has other folders."""
    now = [Line(source.place, source.place.code, 0, source.per_step) for source in step_costs.sources]
    alike: dict[tuple[str, str], list[Line]] = defaultdict(list)
    for line in (*earlier.lines, *now) if earlier.means and step_costs.is_measured else ():
        alike[os.path.basename(line.place.filename), line.code].append(line)
    lines = (
        group[-1]._replace(before=sum(line.before for line in group), after=sum(line.after for line in group))
        for group in alike.values()
    )
    changed = [line for line in lines if abs(line.after - line.before) > _LEAST_CHANGE]
    changed.sort(key=lambda line: (line.before - line.after, line.place))
    return Comparison(earlier.name, earlier.means, earlier.syncs, changed)
