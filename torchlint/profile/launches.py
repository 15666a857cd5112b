"""Which functions and loops make a trace's launches."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.confirm.frames import short_name
from torchlint.findings import Finding
from torchlint.knowledge.advice import FUSE
from torchlint.plan import advice
from torchlint.plan.loops import MANY_OPS, loop_of_ops
from torchlint.plan.model import Change, ChangeKind, CodePlace, Line
from torchlint.profile.events import Event, EventKind
from torchlint.profile.frames import Caller
from torchlint.profile.places import BACKWARD_NODE, IN_BACKWARD, Pinned, Places, unknown_place
from torchlint.profile.timeline import Timeline
from torchlint.wording import duration, plural

_MOST_LINES = 5
_ONE_BY_ONE = re.compile(r"torch/optim/\w+\.py:(_single_tensor_)?(adamw?|sgd)")


@dataclass(slots=True)
class Tally:
    launches: int = 0
    idle: float = 0
    """How long the GPU waited for them."""
    ops: Counter[str] = field(default_factory=Counter)

    def add(self, launch: Event, idle: float) -> None:
        self.launches += 1
        self.idle += idle
        self.ops[next((op for op in launch.ops() if op.startswith("aten::")), launch.name)] += 1

    @property
    def commonest(self) -> str:
        return ", ".join(f"{count:,} {op}" for op, count in self.ops.most_common(2))


class OpLoop(NamedTuple):
    """A loop that launches many ops."""

    function: CodePlace
    place: CodePlace
    advice: str
    finding: Finding | None = None


@dataclass(slots=True)
class Launches:
    by_function: dict[CodePlace, Tally]
    """Most launches first."""
    loops: dict[OpLoop, Tally]
    """What of those comes from loops."""

    def loops_in(self, function: CodePlace) -> list[CodePlace]:
        return [loop.place for loop in self.loops if loop.function == function]


def launches_of(launches: Mapping[Event, float], places: Places) -> Launches:
    """`launches` gives the idle time before each. With no GPU, ops stand in for them."""
    by_function: dict[CodePlace, Tally] = defaultdict(Tally)
    # By each run of a function, and by what that calls or the line that it is on.
    repeats: dict[tuple[Event | None, str], list[tuple[Event, Caller]]] = defaultdict(list)
    loops: dict[OpLoop, Tally] = defaultdict(Tally)
    for launch, idle in launches.items():
        caller = places.nearest_caller(launch)
        function = _function(launch, caller, places)
        by_function[function].add(launch, idle)
        if caller is None or function == IN_BACKWARD:
            continue
        if launch.kind is EventKind.CALL and _updates_one_tensor(caller):
            loops[OpLoop(function, places.of(launch, caller).place, FUSE)].add(launch, idle)
        elif (holder := caller.inner[0].parent) and holder.end > holder.start:
            run, part = (holder.parent, holder) if caller.is_exact else (holder, caller.inner[0])
            repeats[run, part.name].append((launch, caller))
    # Without its source, a function that calls layers or an optimizer is taken to loop over steps.
    calls_more = {run for (run, _), group in repeats.items() if group[0][1].via}
    for (run, _), group in repeats.items():
        passes = {caller.inner[0].parent if caller.is_exact else caller.inner[0] for _, caller in group}
        if len(passes) >= MANY_OPS and (loop := _loop(*group[0], places, run not in calls_more)):
            for launch, _ in group:
                loops[loop].add(launch, launches[launch])
    return Launches(dict(sorted(by_function.items(), key=lambda item: -item[1].launches)), dict(loops))


def _function(launch: Event, caller: Caller | None, places: Places) -> CodePlace:
    if caller is None:
        return unknown_place(launch)
    is_backward = any(event.name.startswith(BACKWARD_NODE) for event in caller.inner)
    return IN_BACKWARD if is_backward else places.function_of(caller)


def _updates_one_tensor(caller: Caller) -> bool:
    """Whether an optimizer that could be fused is taking its parameters one by one."""
    innermost = next(iter(caller.via), None)
    return bool(innermost and _ONE_BY_ONE.fullmatch(f"{short_name(innermost)}:{innermost.function}"))


def _loop(launch: Event, caller: Caller, places: Places, only_runs_ops: bool) -> OpLoop | None:
    """The loop in which a function repeats one call. One that runs a model is a loop of steps, tokens or layers."""
    pinned = places.of(launch, caller)
    file, function = pinned.file, places.function_of(caller)
    if file is None or file.facts is None:
        return OpLoop(function, function, advice.BATCH_LOOP) if only_runs_ops else None
    facts, rows = file.facts, _rows(pinned)
    flagged = (
        (claim.span.start.row, each)
        for each, claim in file.claims.items()
        if claim.criterion.spans_loop and any(claim.span.start.row <= row <= claim.span.end.row for row in rows)
    )
    found: dict[int, Finding | None] = dict(flagged)
    found = found or {first: None for row in rows if (first := loop_of_ops(facts, row))}
    if not found:
        return None
    row = min(found)
    place = pinned.place._replace(row=row, code=file.code(row), candidates=(), near=None)
    finding = found[row]
    return OpLoop(function, place, finding.advice if finding else advice.BATCH_LOOP, finding)


def _rows(pinned: Pinned) -> list[int]:
    return [pinned.place.row] if pinned.place.row else [each.row for each in pinned.place.candidates]


def launch_changes(launches: Launches, timeline: Timeline) -> Iterator[Change]:
    groups: dict[str, dict[OpLoop, Tally]] = defaultdict(dict)
    for loop, tally in sorted(launches.loops.items(), key=lambda item: (-item[1].idle, -item[1].launches)):
        groups[loop.advice][loop] = tally
    for sentence, group in groups.items():
        gain, count = sum(tally.idle for tally in group.values()), sum(tally.launches for tally in group.values())
        noun = "launch" if timeline.launches else "op"
        lines = (Line(loop.place, plural(tally.launches, noun), "", (), loop.finding) for loop, tally in group.items())
        saving = timeline.saving(gain) if timeline.launches else f"{count:,} ops"
        yield Change(ChangeKind.LAUNCH, sentence, gain, saving, tuple(lines))
    whole = sum(tally.idle for tally in launches.by_function.values())
    if (gain := whole - sum(tally.idle for tally in launches.loops.values())) > 1:
        waited_for = (item for item in launches.by_function.items() if item[1].idle >= 1)
        top = sorted(waited_for, key=lambda item: -item[1].idle)[:_MOST_LINES]
        lines = (Line(place, duration(tally.idle), plural(tally.launches, "launch")) for place, tally in top)
        yield Change(ChangeKind.LAUNCH, advice.FEWER_LAUNCHES, gain, timeline.saving(gain), tuple(lines))
