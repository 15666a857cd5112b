"""Whether the measured steps stand for the recurring device work of a run. Each way in which they may not is a gap.

Every sync must be in the mean, be shown to come once, or have a bound. So must the code that had yet to run.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint.confirm import rates
from torchlint.confirm.ahead import Ahead
from torchlint.confirm.child.protocol import FEWEST_LAPS, LibraryFrame, Steps, Tally, TracedWait
from torchlint.confirm.frames import short_name
from torchlint.confirm.results import Gap
from torchlint.confirm.step_costs import CodeLine, mean_syncs
from torchlint.confirm.tracing import Run
from torchlint.wording import mean, plural

_MOST_PLACES = 4
_RAISE_STEPS = "Raise --steps, or leave it out and let a short run end by itself"


class _Extra(NamedTuple):
    """Syncs that the mean lacks."""

    what: str
    remedy: str
    per_step: float


def of_steps(run: Run, linted: Collection[str], unreached: Collection[CodeLine]) -> Iterator[Gap]:
    """`unreached` are the findings of syncs that never ran. It reads code, so use it on the large stack."""
    phases = [steps for trace in run.processes for steps in trace.phases]
    measured = [steps for steps in phases if steps.count > 1]
    if not measured:
        return
    on_host, on_device = model_work(run)
    if on_host > on_device or not any(steps.work or mean_syncs(steps) for steps in measured):
        yield Gap("Most of the model's work ran on the CPU, where nothing syncs. Tell the program to use CUDA.")
    elif on_host := sum(steps.on_host for steps in measured if steps.on_host >= min(2, steps.count - 1)):
        what = f"In {plural(on_host, 'step')} the model ran on the CPU, where nothing syncs"
        yield Gap(f"{what}. Move it to the GPU, or switch that phase off for this run.")
    busiest = max(measured, key=mean_syncs)
    progress = [trace.progress for trace in run.processes if trace.progress]
    ahead = Ahead(progress, linted) if run.trace.stopped else None
    unseen = list(_unseen(ahead, busiest.rounds, unreached)) if ahead else []
    yield from _with(busiest, unseen)
    for steps in phases:
        # A process without steps works for those of another.
        yield from _outside(steps, steps if steps.count > 1 else busiest, ahead, unseen)
    for steps in measured:
        yield from _late(steps)


def model_work(run: Run) -> tuple[int, int]:
    """On the host and on the device, by the most telling kind of op that the run has."""
    kinds = zip(*(trace.load for trace in run.processes if trace.load), strict=True)
    sides = [[sum(side) for side in zip(*kind, strict=True)] for kind in kinds]
    return next(((host, device) for host, device in reversed(sides) if host or device), (0, 0))


def _unseen(ahead: Ahead, steps: int, unreached: Collection[CodeLine]) -> Iterator[_Extra]:
    if loop := ahead.library_loop():
        name = short_name(LibraryFrame(loop.filename, loop.row, ""))
        what = f"--steps ended a library's loop ({name}:{loop.row}), which may yet validate, log or save"
        yield _Extra(what, "Leave --steps out, and give the library a limit of its own", math.inf)
    elif found := ahead.unseen(steps):
        worst = [place for place, syncs in found.items() if syncs == math.inf] or found
        yield _Extra(f"--steps ended the run before it reached {places(worst)}", _RAISE_STEPS, sum(found.values()))
    if later := list(ahead.may_be_called(unreached)):
        yield _Extra(f"--steps ended the run before it reached the sync at {places(later)}", _RAISE_STEPS, math.inf)
    if loops := list(ahead.later_stages()):
        what = f"--steps ended the run before it reached the later passes of the loop at {places(loops)}"
        yield _Extra(f"{what}, which may differ", _RAISE_STEPS, math.inf)


def _outside(steps: Steps, paced_by: Steps, ahead: Ahead | None, unseen: list[_Extra]) -> Iterator[Gap]:
    """The syncs that no measured step has."""
    own = [(wait, timeline) for wait, timeline in steps.waits if not timeline.measured.syncs]
    due = {
        wait: timeline.total
        for wait, timeline in own
        if ahead
        and steps.is_cut
        and timeline.before.syncs
        and ahead.may_come_round(wait, timeline.before.laps >= FEWEST_LAPS)
    }
    extras = []
    if due:
        what = f"The syncs at {_places_of(due)} came only in the first step, in a loop that --steps ended"
        extras.append(_Extra(what, _RAISE_STEPS, sum(due.values()) / paced_by.rounds))
    before = {wait: timeline.before for wait, timeline in own if wait not in due}
    for loop in (*_loops(before, paced_by), *_loops({wait: timeline.after for wait, timeline in own}, paced_by)):
        syncs, laps = sum(tally.syncs for tally in loop.values()), max(tally.laps for tally in loop.values())
        what = f"A loop outside the measured steps has {plural(syncs, 'sync')}, at {_places_of(loop)}"
        remedy = "Switch it off for this run, or give it a run and a budget of its own"
        if FEWEST_LAPS <= laps <= paced_by.rounds:
            yield Gap(f"{what}: {mean(syncs / laps)} a pass. {remedy}.", syncs / laps)
        else:
            # It is longer than the steps, which so do not stand for the run unless they bear its cost.
            extras.append(_Extra(what, remedy, syncs / paced_by.rounds))
    yield from _with(paced_by, extras, unseen)


def _loops(tallies: dict[TracedWait, Tally], steps: Steps) -> list[dict[TracedWait, Tally]]:
    """The waits that recur around a model, or around more ops than the steps have. Those that take turns are one."""
    most_ops = max(sum(work.ops for _, work in steps.work), FEWEST_LAPS)
    loops: list[dict[TracedWait, Tally]] = []
    end = -1
    for wait, tally in sorted(tallies.items(), key=lambda item: item[1].start):
        if tally.laps >= FEWEST_LAPS or (tally.bursts >= FEWEST_LAPS and tally.end - tally.start > most_ops):
            if tally.start >= end:
                loops.append({})
            loops[-1][wait], end = tally, max(end, tally.end)
    return loops


def _late(steps: Steps) -> Iterator[Gap]:
    if late := [
        wait for wait, timeline in steps.waits if timeline.measured.syncs and rates.began_late(timeline, steps)
    ]:
        syncs = sum(rates.at_the_end(timeline, steps) for _, timeline in steps.waits)
        if syncs > mean_syncs(steps) and not steps.is_steady:
            what = f"The syncs at {_places_of(late)} begin late, and the last steps have {mean(syncs)} each"
            yield Gap(f"{what}. Remove them, or set the budget for those steps.", syncs)


def _with(steps: Steps, extras: Sequence[_Extra], besides: Sequence[_Extra] = ()) -> Iterator[Gap]:
    """A gap for each extra cost. Those with a bound are added up, and one with none fails the budget by itself."""
    others = (each.per_step for each in (*extras, *besides) if each.per_step < math.inf)
    most = mean_syncs(steps) + sum(others)
    for what, remedy, per_step in extras:
        if per_step < math.inf:
            yield Gap(f"{what}. With that, a step may have {mean(most, 2)}. {remedy}.", most)
        else:
            yield Gap(f"{what}. {remedy}.")


def _places_of(waits: Iterable[TracedWait]) -> str:
    return places(CodeLine(wait.at.filename, wait.at.row) for wait in waits if wait.at)


def places(found: Iterable[tuple[str, int]]) -> str:
    ordered = sorted(set(found))
    more = f" and {plural(len(ordered) - _MOST_PLACES, 'more line')}" if len(ordered) > _MOST_PLACES else ""
    listed = ", ".join(f"{Path(filename).name}:{row}" for filename, row in ordered[:_MOST_PLACES])
    return listed + more or "no line of the project"
