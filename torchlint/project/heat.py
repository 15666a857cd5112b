"""How often code runs: from the loops around it, and from its callers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from torchlint.project.context import Heat, Hop, Level
from torchlint.project.linker import Linker, Ref
from torchlint.project.loops import Pace, each_pass_does, pace, takes_batches
from torchlint.project.objects import CALLS, Caller, callers, certainly_runs, fact_of, result
from torchlint.project.summary import NOTHING, Call, Effects, FunctionKind, Spot
from torchlint.queries import query

_NEVER, _SELDOM, _COLD, _ONCE, _UNKNOWN = map(Heat, tuple(Level)[:5])


def spot_heat(linker: Linker, file: str, spot: Spot) -> Heat:
    if spot.cooling == "ASIDE":
        return _NEVER
    if spot.loop != NOTHING and spot.cooling == "EXIT":
        return spot_heat(linker, file, linker.summary(file).loops[spot.loop].spot)._replace(is_certain=False)
    around = (
        function_heat(linker, (file, spot.function)) if spot.loop == NOTHING else _loop_heat(linker, file, spot.loop)
    )
    return _SELDOM if spot.cooling and around.level > Level.SELDOM else around


@query(_NEVER)
def _loop_heat(linker: Linker, file: str, number: int) -> Heat:
    """The heat of a loop's body."""
    loop = linker.summary(file).loops[number]
    outer, loop_pace = spot_heat(linker, file, loop.spot), pace(linker, file, number)
    cause = "comprehension" if loop.form == "comprehension" else "loop"
    trains = loop_pace is Pace.STEP and each_pass_does(linker, file, loop.spot.function, number) & Effects.TRAINS
    own = Heat(Level.STEP, cause, (hop_at(linker, file, loop.spot.function, loop.row),), only_infers=not trains)
    if outer.level is Level.NEVER:
        return outer
    if loop_pace is Pace.STEP and _worth(outer) < _worth(own._replace(is_certain=False)):
        # An evaluation is hot under an interval too. A few runs of a model there, to draw samples, are not.
        is_aside = outer.level is Level.SELDOM and not takes_batches(linker, file, number)
        return own._replace(level=Level.LOOP) if is_aside else own
    if outer.level is Level.STEP or loop_pace is Pace.SHORT:
        return (
            outer
            if loop.is_certain or not outer.is_hot
            else outer._replace(is_certain=False, is_optional=outer.is_optional or loop.is_optional)
        )
    if outer.is_cold or loop_pace is Pace.EPOCH:
        return min(outer, _COLD, key=_worth)
    return own._replace(level=Level.LOOP)


@query(_NEVER)
def function_heat(linker: Linker, function: Ref) -> Heat:
    file, number = function
    record = linker.function(function)
    nature, hop = record.nature, hop_at(linker, file, number, record.row)
    if number in linker.given.heats:
        return linker.given.heats[number]
    if nature == FunctionKind.NEVER:
        return _NEVER
    if nature == FunctionKind.ONCE or number == 0:
        return _COLD if number else _ONCE
    if nature == FunctionKind.HOOK:
        return Heat(Level.STEP, "hook", (hop,), only_infers=record.is_evaluation_hook)
    found = callers(linker, function, CALLS)
    if any(caller.is_handed and _call(linker, caller).does & Effects.REGISTERS_HOOK for caller in found):
        return Heat(Level.STEP, "hook", (hop,))
    hottest = _hottest(linker, function, found)
    # What is handed over may be kept, and called by anything.
    if hottest.level < Level.UNKNOWN and (any(caller.is_handed for caller in found) or _is_open(linker, function)):
        hottest = _UNKNOWN
    if hottest.level is Level.STEP and (hottest.cause != "name" or nature != FunctionKind.STEP):
        return hottest
    # A file's own top level is often a demonstration, and says little of how the function is used.
    is_seen_cold = hottest.is_cold or (hottest.level is Level.ONCE and any(c.file != file for c in found))
    does = 0 if is_seen_cold else each_pass_does(linker, file, number, NOTHING)
    # Around a loop of steps, as in a pipeline's `__call__`, the rest of the function runs once a run.
    loops = Effects.HOLDS_STEP_LOOP if record.name == "__call__" else Effects.HOLDS_BATCH_LOOP
    makes_steps = "forward" not in record.name and does & loops
    is_named = nature == FunctionKind.STEP and (not makes_steps or record.name.endswith("step"))
    # One that steps an optimizer on what it is given is itself a step, though its loop is not seen.
    takes_step = nature == FunctionKind.PLAIN and does & Effects.UPDATES and record.parameters and not makes_steps
    if (is_named and not is_seen_cold) or (takes_step and hottest.level >= Level.UNKNOWN):
        return Heat(Level.STEP, "name", (hop,), only_infers=record.is_evaluation_hook)
    if hottest.level is Level.STEP:
        return hottest
    if nature in (FunctionKind.SET_UP, FunctionKind.COMPUTES):
        return max(min(hottest, _COLD, key=_worth), _SELDOM, key=_worth)
    if hottest.level is Level.LOOP and not (record.is_private and len(hottest.path) == 2 and not makes_steps):
        return _UNKNOWN
    return max(hottest, _SELDOM, key=_worth)


def _hottest(linker: Linker, function: Ref, found: Sequence[Caller]) -> Heat:
    record, heats = linker.function(function), []
    for caller in found:
        call = _call(linker, caller)
        heat = spot_heat(linker, caller.file, call.spot)
        if record.nature == FunctionKind.SET_UP and not call.is_unconditional:
            # Whatever condition stands before `save_checkpoint()` is one that seldom holds.
            heat = min(heat, _COLD, key=_worth)
        if heat.level > Level.SELDOM and any(_seldom_holds(linker, caller.file, guard) for guard in call.guards):
            heat = _SELDOM
        if heat.is_hot:
            path = (*heat.path, hop_at(linker, caller.file, call.spot.function, call.row))
            is_certain = heat.is_certain and call.is_certain and certainly_runs(linker, caller, function)
            heat = heat._replace(path=path, through=record.title, is_certain=is_certain)
            heat = heat._replace(is_optional=heat.is_optional or call.is_optional)
        heats.append(heat)
    return max(heats, key=_worth, default=_NEVER)


def _seldom_holds(linker: Linker, file: str, call: int) -> bool:
    """Whether the call is of a function that tests for an interval."""
    atoms = result(linker, file, call, CALLS)
    return bool(atoms) and all(atom[0] == "fact" and fact_of(linker, atom).role == "SELDOM" for atom in atoms)


def _is_open(linker: Linker, function: Ref) -> bool:
    """Whether its real callers are not in the project."""
    return not _others(linker, function) or not _has_way_in(linker, function)


def _worth(heat: Heat) -> tuple[int, ...]:
    """Evidence beats a name, and training beats inference. In the end the nearer cause wins, so a recursion settles."""
    return (
        heat.level,
        heat.cause != "name",
        not heat.only_infers,
        not heat.is_optional,
        -len(heat.path),
        heat.is_certain,
    )


def _call(linker: Linker, caller: Caller) -> Call:
    return linker.summary(caller.file).calls[caller.call]


def _others(linker: Linker, function: Ref) -> list[Ref]:
    found = ((caller.file, _call(linker, caller).spot.function) for caller in callers(linker, function, CALLS))
    return [other for other in found if other != function]


@query(False)
def _has_way_in(linker: Linker, function: Ref) -> bool:
    """False if only functions that call each other lead to it."""
    if function[1] == 0 or linker.function(function).nature in (
        FunctionKind.NEVER,
        FunctionKind.ONCE,
        FunctionKind.HOOK,
    ):
        return True
    others = _others(linker, function)
    return not others or any(_has_way_in(linker, other) for other in others)


def hop_at(linker: Linker, file: str, function: int, row: int) -> Hop:
    summary = linker.summary(file)
    title = summary.functions[function].title
    if not summary.cells:
        return Hop(file, row, None, title)
    offset, cell = summary.cells[max(bisect_left(summary.cells, row, key=lambda cell: cell[0]) - 1, 0)]
    return Hop(file, row - offset, cell, title)
