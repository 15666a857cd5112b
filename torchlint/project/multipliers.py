"""What makes code run many times in one step: a loop around it, a loop around a call to it, or a stack of layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, cast

from torchlint.project.context import Hop
from torchlint.project.heat import hop_at, spot_heat
from torchlint.project.ids import FunctionId, LoopId
from torchlint.project.linker import Linker
from torchlint.project.loops import Pace, pace, takes_batches
from torchlint.project.objects import MOST_GUESSES, Edge, Route
from torchlint.project.summary import FunctionKind, Spot, Unit
from torchlint.project.terms import NOTHING
from torchlint.queries import query


class Multiplier(NamedTuple):
    unit: Unit
    hop: Hop
    """The loop."""


def at_spot(linker: Linker, file: str, spot: Spot) -> Multiplier | None:
    """A loop that names its unit beats one that only counts, and then the nearest wins."""
    if spot.cooling:
        return None
    if spot.loop == NOTHING:
        holders = (number for number in (spot.in_lambda, spot.function) if number != NOTHING)
        return _clearest(function_multiplier(linker, FunctionId(file, number)) for number in holders)
    loop_id = LoopId(file, spot.loop)
    loop, loop_pace = linker.loop(loop_id), pace(linker, loop_id)
    if loop_pace is Pace.EPOCH or takes_batches(linker, loop_id):
        return None
    hop = hop_at(linker, file, spot.function, loop.row)
    if loop_pace is Pace.STEP and hop in spot_heat(linker, file, spot).path[:1]:
        # Its passes are the steps. A sequence has many tokens all the same.
        return Multiplier(loop.unit, hop) if loop.unit is Unit.TOKEN else None
    unit = loop.unit or (Unit.PASS if loop_pace is Pace.STEP else None)
    if unit is None or loop_pace is Pace.SHORT:
        return at_spot(linker, file, loop.spot)
    own = Multiplier(unit, hop)
    outer = at_spot(linker, file, loop.spot) if own.unit is Unit.PASS else None
    return own if outer is None or outer.unit is Unit.PASS else outer


@query()
def function_multiplier(linker: Linker, function: FunctionId) -> Multiplier | None:
    given = linker.given.answers.get(function_multiplier.__name__, ())
    if function.number < len(given):
        return cast("Multiplier | None", given[function.number])
    record = linker.function(function)
    if record.kind in (FunctionKind.NEVER, FunctionKind.CACHED, FunctionKind.CONSTRUCTOR, FunctionKind.SET_UP):
        return None
    found = [
        at_spot(linker, edge.call.file, linker.call(edge.call).spot)
        for edge in linker.graph.edges_to(function)
        if _is_hot_call(linker, edge)
    ]
    if record.name == "forward" and record.owner != NOTHING:
        maker = linker.summaries[function.file].classes[record.owner].methods.get("__init__")
        found.append(None if maker is None else _stacked(linker, FunctionId(function.file, maker)))
    return _clearest(found)


def _is_hot_call(linker: Linker, edge: Edge) -> bool:
    if edge.route is Route.BOUND or len(linker.graph.callees[edge.call]) > MOST_GUESSES:
        return False
    return spot_heat(linker, edge.call.file, linker.call(edge.call).spot).is_hot


@query()
def _stacked(linker: Linker, builder: FunctionId) -> Multiplier | None:
    """The loop in which a model's constructor calls this function, itself or by way of others, to make its layers."""
    found = []
    for edge in linker.graph.edges_to(builder):
        file, spot, caller = edge.call.file, linker.call(edge.call).spot, linker.holder(edge.call)
        if edge.route is not Route.CALLED or not _builds_model(linker, caller):
            continue
        # A loop that neither counts nor names layers makes different things, such as the losses of a config.
        if spot.loop == NOTHING or (loop := linker.loop(LoopId(file, spot.loop))).is_short or loop.unit is None:
            found.append(_stacked(linker, caller))
        else:
            found.append(Multiplier(Unit.LAYER, hop_at(linker, file, spot.function, loop.row)))
    return _clearest(found)


def _builds_model(linker: Linker, function: FunctionId) -> bool:
    """Whether it is a constructor, or a helper that a constructor calls."""
    callers = (linker.holder(edge.call) for edge in linker.graph.edges_to(function))
    return any(linker.function(each).kind is FunctionKind.CONSTRUCTOR for each in (function, *callers))


def _clearest(found: Iterable[Multiplier | None]) -> Multiplier | None:
    """The order is total, so that a recursion settles."""
    return min(filter(None, found), key=lambda it: (it.unit is Unit.PASS, it.unit.name, it.hop[:2]), default=None)
