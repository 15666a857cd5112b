"""Tells the loops that make steps from those that make epochs, and from all others."""

from __future__ import annotations

from enum import IntEnum, auto

from torchlint.project.ids import CallId, FunctionId, LoaderId, LoopId
from torchlint.project.linker import Body, Linker, bodies, calls_in
from torchlint.project.summary import Effects, Manner
from torchlint.project.terms import NOTHING
from torchlint.queries import query
from torchlint.values import Kind, Value

_HANDED_UP = Effects.TRAINS | Effects.UPDATES | Effects.RUNS_SAME_MODEL | Effects.WAITS
_LOOPS = Effects.HOLDS_STEP_LOOP | Effects.HOLDS_BATCH_LOOP
_EMPTY = Body()


class Pace(IntEnum):
    STEP = auto()
    """Each iteration takes a batch, trains, or runs a model."""
    EPOCH = auto()
    """Each iteration holds a whole step loop, or is part of the start-up."""
    SHORT = auto()
    OTHER = auto()


@query(0)
def function_effects(linker: Linker, function: FunctionId) -> int:
    """The `Effects` of every run of the function. Of its loops, they tell only that they are there."""
    return _effects(linker, bodies(linker, function.file).get((function.number, NOTHING), _EMPTY))


@query(0)
def loop_effects(linker: Linker, loop: LoopId) -> int:
    """The same for every pass through a loop."""
    return _effects(linker, body_of(linker, loop))


def body_of(linker: Linker, loop: LoopId) -> Body:
    return bodies(linker, loop.file).get((linker.loop(loop).spot.function, loop.number), _EMPTY)


def _effects(linker: Linker, body: Body) -> int:
    found = 0
    for call in body.calls:
        found |= call_effects(linker, call)
    for inner in body.loops:
        found |= loop_effects(linker, inner) & _LOOPS
        found |= _LOOPS if takes_batches(linker, inner) else Effects.HOLDS_STEP_LOOP * _drives(linker, inner)
    return found


def call_effects(linker: Linker, call_id: CallId) -> int:
    call = linker.call(call_id)
    found = call.effects | linker.given.effects.get((call.spot.function, call.spelled), 0)
    if (call.target == NOTHING and not call.handed) or call.manner is Manner.DECORATES:
        return found
    # What a model does inside is its own matter, unless it trains.
    taken = Effects.TRAINS if call.effects & Effects.RUNS_MODEL else _HANDED_UP | _LOOPS
    of_any, of_all = 0, _LOOPS
    for edge in linker.graph.edges_from(call_id):
        effects = function_effects(linker, edge.function) & taken
        if edge.is_handed:
            found |= effects
        elif effects or calls_in(linker, edge.function):  # An abstract method does not count.
            of_any, of_all = of_any | effects, of_all & effects
    # One loop among the things that a call may run would make epochs of the steps that run the others.
    return found | (of_any & (of_all | ~_LOOPS))


def loaders_of(linker: Linker, loop: LoopId) -> list[Value]:
    """The loaders that a loop may read. The `const` of each is its `LoaderId`, if it is known where it is made."""
    term = linker.loop(loop).iterable
    return [
        value for value in (linker.values.term(loop.file, term) if term != NOTHING else ()) if value.kind is Kind.LOADER
    ]


@query()
def readers(linker: Linker) -> dict[LoaderId, list[LoopId]]:
    """The loops that read each loader."""
    found: dict[LoaderId, list[LoopId]] = {}
    for file, summary in linker.sources.items():
        for loop in (LoopId(file, number) for number in range(len(summary.loops))):
            for loader in loaders_of(linker, loop):
                if type(loader.const) is LoaderId:
                    found.setdefault(loader.const, []).append(loop)
    return found


def reads_loader(linker: Linker, loop: LoopId) -> bool:
    """Other files are asked only of a loop that itself uploads, runs a model or trains."""
    if linker.loop(loop).reads_loader:
        return True
    return any(linker.call(call).effects for call in body_of(linker, loop).calls) and bool(loaders_of(linker, loop))


def takes_batches(linker: Linker, loop: LoopId) -> bool:
    trains = bool(loop_effects(linker, loop) & Effects.TRAINS) and not linker.loop(loop).starts_up
    return trains or reads_loader(linker, loop)


def _drives(linker: Linker, loop: LoopId) -> bool:
    """Whether each pass runs the same model, or makes a step of an environment, a sampler or a simulation."""
    record = linker.loop(loop)
    drives = loop_effects(linker, loop) & (Effects.RUNS_SAME_MODEL | Effects.STEPS)
    return bool(drives or record.counts_steps) and not (record.counts_epochs or record.is_short or record.starts_up)


@query()
def pace(linker: Linker, loop: LoopId) -> Pace:
    record, effects = linker.loop(loop), loop_effects(linker, loop)
    if reads_loader(linker, loop):
        return Pace.STEP
    if record.starts_up:
        return Pace.EPOCH
    if effects & Effects.HOLDS_BATCH_LOOP:
        return Pace.STEP if effects & Effects.TRAINS and not record.counts_epochs else Pace.EPOCH
    if effects & Effects.TRAINS or _drives(linker, loop):
        return Pace.STEP
    if record.counts_epochs:
        return Pace.EPOCH
    if record.is_short:
        return Pace.SHORT
    return Pace.EPOCH if effects & Effects.HOLDS_STEP_LOOP and not record.is_while else Pace.OTHER
