"""The questions that a file's rules may put to the project.

Each takes the linker, the file and plain arguments, and gives a plain answer. So the questions that a file asked when
it stood alone can be stored, and put again to the whole project, to see whether it needs a second check.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce, wraps
from operator import or_
from typing import TypeVar, cast

from torchlint.project import (
    captures,
    cuda_graphs,
    downloads,
    loaders,
    loops,
    modes,
    outside_values,
    regions,
    sharing,
    traits,
)
from torchlint.project.context import Hop, Level, LoaderUse, Region, TracedHeat
from torchlint.project.gists import gists
from torchlint.project.heat import spot_heat
from torchlint.project.ids import CallId, ClassId, FunctionId, LoaderId, LoopId
from torchlint.project.linker import Linker
from torchlint.project.multipliers import Multiplier, at_spot, function_multiplier
from torchlint.project.reach import hazards
from torchlint.project.summary import Spot, Traits

Answer = TypeVar("Answer")
Subject = TypeVar("Subject", bound=int | str)
Question = TypeVar("Question", bound=Callable[..., object])

BY_NAME: dict[str, Callable[..., object]] = {}
ABOUT_FUNCTIONS: dict[str, Callable[[Linker, str, int], object]] = {}


def _question(ask: Question) -> Question:
    BY_NAME[ask.__name__] = ask
    return ask


def _about_function(find: Callable[[Linker, FunctionId], Answer]) -> Callable[[Linker, str, int], Answer]:
    """A question that needs other files, so that a file's context holds the answer for each of its functions."""

    def ask(linker: Linker, file: str, function: int) -> Answer:
        given = linker.given.answers.get(find.__name__, ())
        return cast(Answer, given[function]) if function < len(given) else find(linker, FunctionId(file, function))

    ask.__name__ = find.__name__
    ABOUT_FUNCTIONS[ask.__name__] = ask
    return _question(ask)


def _about_traits(find: Callable[[Linker, str, Subject], int]) -> Callable[[Linker, str, Subject], int]:
    """A question whose answers a file's context holds for its own definitions and for its imports."""

    @wraps(find)
    def ask(linker: Linker, file: str, subject: Subject) -> int:
        given = linker.given.traits.get((find.__name__, subject))
        return find(linker, file, subject) if given is None else given

    return _question(ask)


@_about_traits
def traits_when_made(linker: Linker, file: str, cls: int | str) -> int:
    """A class of the file goes by its number, and one that it imports by its dotted name."""
    found = {traits.when_made(linker, it) for it in traits.definitions_of(linker, file, cls) if type(it) is ClassId}
    return reduce(or_, found, 0)


@_question
def is_checking_distribution(linker: Linker, file: str, cls: int | str) -> bool:
    found = traits_when_made(linker, file, cls)
    return bool(found & Traits.IS_DISTRIBUTION and not found & Traits.SKIPS_VALIDATION)


@_question
def makes_state(linker: Linker, file: str, cls: int | str) -> bool:
    return bool(traits_when_made(linker, file, cls) & Traits.MAKES_STATE)


@_about_traits
def traits_when_loading(linker: Linker, file: str, part: int | str) -> int:
    """A class of the file goes by its number, and an imported class or function by its dotted name."""
    kept = Traits.KEEPS_HANDLE * (isinstance(part, str) and traits.is_handle(linker, file, part))
    return reduce(or_, (traits.when_loading(linker, each) for each in traits.definitions_of(linker, file, part)), kept)


@_about_traits
def traits_when_loading_by(linker: Linker, file: str, function: int) -> int:
    return traits.when_loading(linker, FunctionId(file, function))


def compiled_region(linker: Linker, function: FunctionId) -> Region | None:
    found = regions.region(linker, function)
    return found and found._replace(hop=found.hop.seen_from(function.file))


def start_of_capture(linker: Linker, function: FunctionId) -> Hop | None:
    found = cuda_graphs.recorded(linker).get(function)
    return found and found.seen_from(function.file)


is_called_without_grad = _about_function(modes.is_called_without_grad)
is_called_in_eval = _about_function(modes.is_called_in_eval)
is_data_parallel = _about_function(modes.is_data_parallel)
is_used_elsewhere = _about_function(modes.is_used_elsewhere)
is_result_used_elsewhere = _about_function(modes.is_result_used_elsewhere)
ends_queued_work = _about_function(modes.ends_queued_work)
may_await_download = _about_function(downloads.may_await_download)
flags_passed_on = _about_function(modes.flags_passed_on)
given_losses = _about_function(modes.given_losses)
region = _about_function(compiled_region)
cuda_graph = _about_function(start_of_capture)
captured = _about_function(captures.captured)
misdeclared = _about_function(outside_values.misdeclared)
collates_unpinnable = _about_function(loaders.collates_unpinnable)
_about_function(function_multiplier)


@_question
def heat(linker: Linker, file: str, spot: Spot) -> TracedHeat:
    found = spot_heat(linker, file, spot)
    return found._replace(path=tuple(hop.seen_from(file) for hop in found.path))


@_question
def level(linker: Linker, file: str, spot: Spot) -> Level:
    return spot_heat(linker, file, spot).level


@_question
def is_called_through(linker: Linker, file: str, spot: Spot) -> bool:
    return bool(spot_heat(linker, file, spot).through)


@_question
def only_infers(linker: Linker, file: str, spot: Spot) -> bool:
    return spot_heat(linker, file, spot).only_infers


@_question
def is_optional(linker: Linker, file: str, spot: Spot) -> bool:
    return spot_heat(linker, file, spot).is_optional


@_question
def multiplier(linker: Linker, file: str, spot: Spot) -> Multiplier | None:
    found = at_spot(linker, file, spot)
    return found and found._replace(hop=found.hop.seen_from(file))


@_question
def function_does(linker: Linker, file: str, function: int, effect: int) -> bool:
    return bool(loops.function_effects(linker, FunctionId(file, function)) & effect)


@_question
def loop_does(linker: Linker, file: str, loop: int, effect: int) -> bool:
    return bool(loops.loop_effects(linker, LoopId(file, loop)) & effect)


@_question
def call_does(linker: Linker, file: str, call: int, effect: int) -> bool:
    return bool(loops.call_effects(linker, CallId(file, call)) & effect)


@_question
def call_only_does(linker: Linker, file: str, call: int, gist: int, argument: int | str) -> bool:
    return (gist, argument) in gists(linker, CallId(file, call))


@_question
def pace(linker: Linker, file: str, loop: int) -> loops.Pace:
    return loops.pace(linker, LoopId(file, loop))


@_question
def reads_loader(linker: Linker, file: str, loop: int) -> bool:
    return loops.reads_loader(linker, LoopId(file, loop))


@_question
def loader_use(linker: Linker, file: str, loader: int) -> LoaderUse:
    return loaders.loader_use(linker, LoaderId(file, loader))


@_question
def has_switch(linker: Linker, file: str, name: str) -> bool:
    """Whether another file has it, other than a test."""
    return name in linker.given.switches or any(other != file for other in linker.modules.switches.get(name, ()))


@_question
def is_around(linker: Linker, file: str, name: str) -> bool:
    return name in linker.given.surroundings or name in hazards(linker, file)


@_question
def is_reached(linker: Linker, file: str, name: str) -> bool:
    return name in sharing.reached_elsewhere(linker, file)


@_question
def is_touched(linker: Linker, file: str, name: str) -> bool:
    return name in sharing.touched_elsewhere(linker, file)


@_question
def is_constant(linker: Linker, file: str, dotted: str) -> bool:
    return dotted in linker.given.constants or sharing.is_constant(linker, file, dotted)
