"""How often code runs: from the loops around it, and from its callers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from torchlint.project.conditions import most_heat
from torchlint.project.context import Cause, Heat, Hop, Level
from torchlint.project.ids import FunctionId, LoopId
from torchlint.project.linker import Linker
from torchlint.project.loops import Pace, function_effects, loop_effects, pace, takes_batches
from torchlint.project.objects import Edge
from torchlint.project.summary import Cooling, Effects, FunctionKind, Spot
from torchlint.project.terms import NOTHING
from torchlint.queries import query

_NEVER, _SELDOM, _COLD, _ONCE, _UNKNOWN = map(Heat, tuple(Level)[:5])


def spot_heat(linker: Linker, file: str, spot: Spot) -> Heat:
    if spot.cooling is Cooling.ASIDE or (most := most_heat(linker, file, spot.condition)) is Level.NEVER:
        return _NEVER
    if spot.loop == NOTHING:
        around = function_heat(linker, FunctionId(file, spot.function))
    elif spot.cooling is Cooling.EXIT:
        return spot_heat(linker, file, linker.summaries[file].loops[spot.loop].spot)._replace(is_certain=False)
    else:
        around = _loop_heat(linker, LoopId(file, spot.loop))
    if spot.in_lambda != NOTHING and around.level > Level.NEVER and not around.is_hot:
        called = function_heat(linker, FunctionId(file, spot.in_lambda))
        around = called if called.is_hot else around
    return _SELDOM if (spot.cooling or most is Level.SELDOM) and around.level > Level.SELDOM else around


@query(_NEVER)
def _loop_heat(linker: Linker, loop_id: LoopId) -> Heat:
    """The heat of a loop's body."""
    loop, file = linker.loop(loop_id), loop_id.file
    outer, loop_pace = spot_heat(linker, file, loop.spot), pace(linker, loop_id)
    cause = Cause.COMPREHENSION if loop.is_comprehension else Cause.LOOP
    trains = loop_pace is Pace.STEP and loop_effects(linker, loop_id) & Effects.TRAINS
    own = Heat(Level.STEP, cause, (hop_at(linker, file, loop.spot.function, loop.row),), only_infers=not trains)
    if outer.level is Level.NEVER:
        return outer
    if loop_pace is Pace.STEP and _rank(outer) < _rank(own._replace(is_certain=False)):
        # An evaluation is hot under an interval too. A few runs of a model there, to draw samples, are not.
        is_aside = outer.level is Level.SELDOM and not takes_batches(linker, loop_id)
        return own._replace(level=Level.LOOP) if is_aside else own
    if outer.level is Level.STEP or loop_pace is Pace.SHORT:
        return (
            outer
            if loop.is_certain or not outer.is_hot
            else outer._replace(is_certain=False, is_optional=outer.is_optional or loop.is_optional)
        )
    if outer.is_cold or loop_pace is Pace.EPOCH:
        return min(outer, _COLD, key=_rank)
    return own._replace(level=Level.LOOP)


@query(_NEVER)
def function_heat(linker: Linker, function: FunctionId) -> Heat:
    file, number = function
    record = linker.function(function)
    kind, hop = record.kind, hop_at(linker, file, number, record.row)
    if number < len(linker.given.heats):
        return linker.given.heats[number]
    if kind is FunctionKind.NEVER:
        return _NEVER
    if kind is FunctionKind.ONCE or number == 0:
        return _COLD if number else _ONCE
    if kind is FunctionKind.HOOK or function in linker.graph.hooks:
        return Heat(Level.STEP, Cause.HOOK, (hop,), only_infers=record.is_evaluation_hook)
    edges = linker.graph.edges_to(function)
    hottest = _hottest(linker, function, edges)
    # What is handed over may be kept, and called by anything.
    if hottest.level < Level.UNKNOWN and (any(edge.is_handed for edge in edges) or _is_open(linker, function)):
        hottest = _UNKNOWN
    if hottest.level is Level.STEP and (hottest.cause is not Cause.NAME or kind is not FunctionKind.STEP):
        return hottest
    # A file's own top level is often a demonstration, and says little of how the function is used.
    is_seen_cold = hottest.is_cold or (hottest.level is Level.ONCE and any(e.call.file != file for e in edges))
    effects = 0 if is_seen_cold else function_effects(linker, function)
    # Around a loop of steps, as in a pipeline's `__call__`, the rest of the function runs once a run.
    loops = Effects.HOLDS_STEP_LOOP if record.name == "__call__" else Effects.HOLDS_BATCH_LOOP
    makes_steps = "forward" not in record.name and effects & loops
    is_named = kind is FunctionKind.STEP and (not makes_steps or record.name.endswith("step"))
    # One that steps an optimizer on what it is given is itself a step, though its loop is not seen.
    takes_step = kind is FunctionKind.PLAIN and effects & Effects.UPDATES and record.inputs and not makes_steps
    if (is_named and not is_seen_cold) or (takes_step and hottest.level >= Level.UNKNOWN):
        return Heat(Level.STEP, Cause.NAME, (hop,), only_infers=record.is_evaluation_hook)
    if hottest.level is Level.STEP:
        return hottest
    if kind in (FunctionKind.SET_UP, FunctionKind.COMPUTES):
        return max(min(hottest, _COLD, key=_rank), _SELDOM, key=_rank)
    if hottest.level is Level.LOOP and not (record.is_private and len(hottest.path) == 2 and not makes_steps):
        return _UNKNOWN
    return max(hottest, _SELDOM, key=_rank)


def _hottest(linker: Linker, function: FunctionId, edges: Sequence[Edge]) -> Heat:
    record, best = linker.function(function), _NEVER
    for edge in edges:
        call = linker.call(edge.call)
        heat = spot_heat(linker, edge.call.file, call.spot)
        if record.kind is FunctionKind.SET_UP and not call.is_unconditional:
            # Whatever condition stands before `save_checkpoint()` is one that seldom holds.
            heat = min(heat, _COLD, key=_rank)
        if heat.is_hot and heat.level >= best.level:
            heat = heat._replace(
                path=(*heat.path, hop_at(linker, edge.call.file, call.spot.function, call.row)),
                through=record.title,
                is_certain=heat.is_certain and call.is_certain and linker.certainly_runs(edge),
                is_optional=heat.is_optional or call.is_optional,
            )
        best = max(best, heat, key=_rank)
    return best


def _is_open(linker: Linker, function: FunctionId) -> bool:
    """Whether its real callers are not in the project."""
    return not _other_callers(linker, function) or not _has_way_in(linker, function)


def _rank(heat: Heat) -> tuple[int, ...]:
    """Evidence beats a name, and training beats inference. In the end the nearer cause wins, so a recursion settles."""
    return (
        heat.level,
        heat.cause is not Cause.NAME,
        not heat.only_infers,
        not heat.is_optional,
        -len(heat.path),
        heat.is_certain,
    )


def _other_callers(linker: Linker, function: FunctionId) -> list[FunctionId]:
    return [caller for edge in linker.graph.edges_to(function) if (caller := linker.holder(edge.call)) != function]


@query(False)
def _has_way_in(linker: Linker, function: FunctionId) -> bool:
    """False if only functions that call each other lead to it."""
    kind = linker.function(function).kind
    if function.number == 0 or kind in (FunctionKind.NEVER, FunctionKind.ONCE, FunctionKind.HOOK):
        return True
    others = _other_callers(linker, function)
    return not others or any(_has_way_in(linker, other) for other in others)


def hop_at(linker: Linker, file: str, function: int, row: int) -> Hop:
    summary = linker.summaries[file]
    title = summary.functions[function].title
    if not summary.cells:
        return Hop(file, row, None, title)
    offset, cell = summary.cells[max(bisect_left(summary.cells, row, key=lambda cell: cell[0]) - 1, 0)]
    return Hop(file, row - offset, cell, title)
