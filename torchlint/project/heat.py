"""How often code runs: from the loops around it, and from its callers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from torchlint.project.conditions import most_heat
from torchlint.project.context import HeatCause, Hop, Level, TracedHeat
from torchlint.project.entries import is_inherited_hook, is_offered, is_unused, serves_model
from torchlint.project.ids import FunctionId, LoopId
from torchlint.project.linker import Linker
from torchlint.project.loops import Pace, function_effects, loop_effects, pace, takes_batches
from torchlint.project.modules import dirname
from torchlint.project.objects import MOST_GUESSES, Edge
from torchlint.project.summary import Cooling, Effects, FunctionKind, Spot
from torchlint.project.terms import NOTHING
from torchlint.queries import query

_NEVER, _SELDOM, _COLD, _ONCE, _UNKNOWN = map(TracedHeat, tuple(Level)[:5])
_HOLDS_STEPS = Effects.HOLDS_STEP_LOOP | Effects.HOLDS_BATCH_LOOP


def _rank(heat: TracedHeat) -> tuple[int, ...]:
    """Evidence beats a name, a step beats the request around it, and training beats inference.

    In the end the nearer cause wins, so a recursion settles.
    """
    return (
        heat.level,
        heat.cause is HeatCause.PUBLIC,  # Unlike a loop that makes no steps, it reaches all that is called.
        heat.cause is not HeatCause.NAME,
        heat.cause is not HeatCause.REQUEST,
        not heat.only_infers,
        not heat.is_optional,
        -len(heat.path),
        heat.is_certain,
    )


def spot_heat(linker: Linker, file: str, spot: Spot) -> TracedHeat:
    if spot.cooling is Cooling.ASIDE or (most := most_heat(linker, file, spot.condition)) is Level.NEVER:
        return _NEVER
    if spot.loop == NOTHING:
        around = function_heat(linker, FunctionId(file, spot.function))
    elif spot.cooling is Cooling.EXIT:
        return spot_heat(linker, file, linker.summaries[file].loops[spot.loop].spot)._replace(is_certain=False)
    else:
        around = _loop_heat(linker, LoopId(file, spot.loop))
    if spot.in_lambda != NOTHING and around.level > Level.NEVER:
        called = function_heat(linker, FunctionId(file, spot.in_lambda))
        around = max(around, called, key=_rank) if called.is_hot else around
    return _SELDOM if (spot.cooling or most is Level.SELDOM) and around.level > Level.SELDOM else around


@query(_NEVER, _rank)
def _loop_heat(linker: Linker, loop_id: LoopId) -> TracedHeat:
    """The heat of a loop's body."""
    loop, file = linker.loop(loop_id), loop_id.file
    outer, loop_pace = spot_heat(linker, file, loop.spot), pace(linker, loop_id)
    cause = HeatCause.COMPREHENSION if loop.is_comprehension else HeatCause.LOOP
    trains = loop_pace is Pace.STEP and loop_effects(linker, loop_id) & Effects.TRAINS
    own = TracedHeat(Level.STEP, cause, (hop_at(linker, file, loop.spot.function, loop.row),), only_infers=not trains)
    if outer.level is Level.NEVER:
        return outer
    if loop_pace is Pace.STEP and _rank(outer) < _rank(own._replace(is_certain=False)):
        # An evaluation is hot under an interval too. A few runs of a model there, to draw samples, are not.
        # Nor are those that a constructor makes, to warm up. A `while` loop there is mostly a worker's whole life.
        is_start_up = not loop.is_while and _only_constructs(linker, FunctionId(file, loop.spot.function))
        is_aside = (outer.level is Level.SELDOM or is_start_up) and not takes_batches(linker, loop_id)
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


@query(False)
def _only_constructs(linker: Linker, function: FunctionId) -> bool:
    """Whether it is a constructor, or only constructors call it."""
    edges = linker.graph.edges_to(function)
    return linker.function(function).kind is FunctionKind.CONSTRUCTOR or (
        bool(edges) and all(not edge.is_handed and _only_constructs(linker, linker.holder(edge.call)) for edge in edges)
    )


@query(_NEVER, _rank)
def function_heat(linker: Linker, function: FunctionId) -> TracedHeat:
    """Evidence decides, in this order, and a name only where there is none.

    1. The settings, and what Python, pytest or a framework does with the function.
    2. A step that calls it, and then a server that does.
    3. Its own work, and then its name, if that is a step's. Callers that run it only once beat both.
    4. A name that says that it sets something up.
    5. Its other callers. Where they show nothing, the users of a library.
    """
    if function.number < len(linker.given.heats):
        return linker.given.heats[function.number]
    if (settled := _settled_heat(linker, function)) is not None:
        return settled
    record, called = linker.function(function), _heat_by_callers(linker, function)
    is_step = called.level is Level.STEP
    # Its own evidence beats the same kind from a caller, which in a recursion may be the function itself.
    if is_step and called.cause not in (HeatCause.NAME, HeatCause.REQUEST):
        return called
    if record.kind is FunctionKind.CONSTRUCTOR:
        return called if is_step else _COLD
    if serves_model(linker, function):
        return _own_step(linker, function, HeatCause.REQUEST)._replace(only_infers=True)
    if called.cause is HeatCause.REQUEST:
        return called
    if _updates_weights(linker, function, called) or _is_named_step(linker, function, called):
        return _own_step(linker, function, HeatCause.NAME)
    if is_step:
        return called
    if record.kind in (FunctionKind.SET_UP, FunctionKind.COMPUTES):
        called = min(called, _COLD, key=_rank)
    if not called.is_cold and _is_for_users(linker, function, called):
        return _own_step(linker, function, HeatCause.PUBLIC)._replace(level=Level.LOOP)
    # A loop that makes no steps heats only the private helpers that it calls itself.
    is_reached = called.cause is HeatCause.PUBLIC or (record.is_private and len(called.path) == 2)
    if called.level is Level.LOOP and (not is_reached or _makes_steps(linker, function)):
        return _UNKNOWN
    return max(called, _SELDOM, key=_rank)


def _is_for_users(linker: Linker, function: FunctionId, called: TracedHeat) -> bool:
    """Whether a library offers it. That an example calls it once says nothing of how the users do."""
    if not is_offered(linker, function) or _makes_steps(linker, function):
        return False
    folders = (dirname(edge.call.file) for edge in linker.graph.edges_to(function))
    return called.level is not Level.ONCE or not any(map(linker.modules.is_package, folders))


def _settled_heat(linker: Linker, function: FunctionId) -> TracedHeat | None:
    """The heat of a function on which its callers have no bearing."""
    kind = linker.function(function).kind
    if kind is FunctionKind.NEVER:
        return _NEVER
    if function.number == 0:
        return _ONCE
    if kind is FunctionKind.CACHED or is_unused(linker, function):
        return _COLD
    is_hook = kind is FunctionKind.HOOK or function in linker.graph.hooks or is_inherited_hook(linker, function)
    return _own_step(linker, function, HeatCause.HOOK) if is_hook else None


def _own_step(linker: Linker, function: FunctionId, cause: HeatCause) -> TracedHeat:
    record = linker.function(function)
    hop = hop_at(linker, function.file, function.number, record.row)
    return TracedHeat(Level.STEP, cause, (hop,), only_infers=record.is_evaluation_hook)


def _heat_by_callers(linker: Linker, function: FunctionId) -> TracedHeat:
    edges = linker.graph.edges_to(function)
    hottest = _hottest(linker, function, edges)
    # What is handed over may be kept, and called by anything.
    if hottest.level < Level.UNKNOWN and (any(edge.is_handed for edge in edges) or _is_open(linker, function)):
        return _UNKNOWN
    return hottest


def _updates_weights(linker: Linker, function: FunctionId, called: TracedHeat) -> bool:
    """Whether it steps an optimizer on what it is given, which makes it a step though its loop is not seen."""
    if called.level < Level.UNKNOWN or not linker.function(function).inputs:
        return False
    return bool(function_effects(linker, function) & Effects.UPDATES) and not _makes_steps(linker, function)


def _is_named_step(linker: Linker, function: FunctionId, called: TracedHeat) -> bool:
    """Whether its name is a step's, and neither its callers nor a loop of steps inside it show otherwise."""
    record = linker.function(function)
    if record.kind is not FunctionKind.STEP or called.is_cold:
        return False
    # A file's own top level is often a demonstration, and says little of how the function is used.
    if called.level is Level.ONCE and any(edge.call.file != function.file for edge in linker.graph.edges_to(function)):
        return False
    return record.name.endswith("step") or not _makes_steps(linker, function)


def _makes_steps(linker: Linker, function: FunctionId) -> bool:
    """Whether it holds a loop of steps, as a pipeline's `__call__` does, so that the rest of it runs once a run."""
    name = linker.function(function).name
    loops = Effects.HOLDS_STEP_LOOP if name == "__call__" else Effects.HOLDS_BATCH_LOOP
    return "forward" not in name and bool(function_effects(linker, function) & loops)


def _hottest(linker: Linker, function: FunctionId, edges: Sequence[Edge]) -> TracedHeat:
    record, best = linker.function(function), _NEVER
    for edge in edges:
        call = linker.call(edge.call)
        heat = spot_heat(linker, edge.call.file, call.spot)
        if record.kind in (FunctionKind.SET_UP, FunctionKind.CONSTRUCTOR) and not call.is_unconditional:
            # Whatever condition stands before `save_checkpoint()` is one that seldom holds.
            heat = min(heat, _COLD, key=_rank)
        elif record.kind is FunctionKind.CONSTRUCTOR and heat.cause is HeatCause.REQUEST:
            # Beside making a model for each request, what its constructor does is a small matter.
            heat = _COLD
        if heat.level is Level.LOOP and heat.cause is not HeatCause.PUBLIC:
            around = function_heat(linker, linker.holder(edge.call))
            heat = around if around.cause is HeatCause.PUBLIC else heat
        if heat.is_hot and heat.level >= best.level:
            if (hop := hop_at(linker, edge.call.file, call.spot.function, call.row)) in heat.path[1:]:
                best = max(best, _UNKNOWN, key=_rank)  # A recursion can keep itself neither hot nor cold.
                continue
            is_sure = linker.certainly_runs(edge)
            if not is_sure and not edge.is_handed and function_effects(linker, function) & _HOLDS_STEPS:
                # Of several things that a step may call, one that makes steps of its own is the least likely.
                best = max(best, _UNKNOWN, key=_rank)
                continue
            # Of a long table of functions, such as the callbacks of all events, a step runs few.
            is_one_of_many = record.owner == NOTHING and len(linker.graph.callees[edge.call]) > MOST_GUESSES
            heat = heat._replace(
                path=(*heat.path, hop),
                through=record.title,
                is_certain=heat.is_certain and call.is_certain and is_sure,
                is_optional=heat.is_optional or call.is_optional or is_one_of_many,
            )
        best = max(best, heat, key=_rank)
    return best


def _is_open(linker: Linker, function: FunctionId) -> bool:
    """Whether its real callers are not in the project."""
    return not _other_callers(linker, function) or not _has_way_in(linker, function)


def _other_callers(linker: Linker, function: FunctionId) -> list[FunctionId]:
    return [caller for edge in linker.graph.edges_to(function) if (caller := linker.holder(edge.call)) != function]


@query(False)
def _has_way_in(linker: Linker, function: FunctionId) -> bool:
    """False if only functions that call each other lead to it."""
    if _settled_heat(linker, function) is not None or linker.function(function).kind is FunctionKind.CONSTRUCTOR:
        return True
    others = _other_callers(linker, function)
    return not others or any(_has_way_in(linker, other) for other in others)


def hop_at(linker: Linker, file: str, function: int, row: int) -> Hop:
    summary = linker.summaries[file]
    # A summary has no rows for the calls in a constructor.
    title, row = summary.functions[function].title, row or summary.functions[function].row
    if not summary.cells:
        return Hop(file, row, None, title)
    offset, cell = summary.cells[max(bisect_left(summary.cells, row, key=lambda cell: cell[0]) - 1, 0)]
    return Hop(file, row - offset, cell, title)
