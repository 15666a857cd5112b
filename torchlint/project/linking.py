"""Works out a file's context, and whether that changes anything that its rules asked when it stood alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from torchlint.project import modes, values
from torchlint.project.captures import captured
from torchlint.project.context import ALONE, Context, Heat, Level, Region
from torchlint.project.heat import function_heat, spot_heat
from torchlint.project.linker import Linker, Ref
from torchlint.project.loaders import loader_use
from torchlint.project.loops import call_does, each_pass_does, pace, reads_loader
from torchlint.project.modules import module_of, surroundings
from torchlint.project.regions import region
from torchlint.project.sharing import reached_elsewhere
from torchlint.project.summary import NOTHING, Spot

Asked = Sequence[Sequence[Any]]
"""Each is the name of a question, its arguments, and the `repr` of the answer that the file got by itself."""


def _heat(linker: Linker, file: str, *spot: Any) -> Heat:
    return _seen_from(file, spot_heat(linker, file, Spot(*spot)))


def _level(linker: Linker, file: str, *spot: Any) -> Level:
    return spot_heat(linker, file, Spot(*spot)).level


def _is_called_through(linker: Linker, file: str, *spot: Any) -> bool:
    return bool(spot_heat(linker, file, Spot(*spot)).through)


def _only_infers(linker: Linker, file: str, *spot: Any) -> bool:
    return spot_heat(linker, file, Spot(*spot)).only_infers


def _is_optional(linker: Linker, file: str, *spot: Any) -> bool:
    return spot_heat(linker, file, Spot(*spot)).is_optional


def _each_pass_does(linker: Linker, file: str, function: int, loop: int, deed: int) -> bool:
    return bool(each_pass_does(linker, file, function, loop) & deed)


def _call_does(linker: Linker, file: str, call: int, deed: int) -> bool:
    return bool(call_does(linker, file, call) & deed)


def _region(linker: Linker, function: Ref) -> Region | None:
    found = region(linker, function)
    return found._replace(hop=found.hop._replace(file="")) if found and found.hop.file == function[0] else found


def _has_switch(linker: Linker, file: str, name: str) -> bool:
    return name in linker.given.switches or any(other != file for other in linker.modules.switches.get(name, ()))


def _is_around(linker: Linker, file: str, name: str) -> bool:
    return name in linker.given.surroundings or name in surroundings(linker.modules, file)


def _is_reached(linker: Linker, file: str, name: str) -> bool:
    return name in reached_elsewhere(linker, file)


def _of_function(question: str, linker: Linker, file: str, function: int) -> Any:
    given = linker.given.of_functions
    return given[question].get(function) if given else _OF_FUNCTIONS[question](linker, (file, function)) or None


_OF_FUNCTIONS: dict[str, Callable[[Linker, Ref], Any]] = {
    "is called without grad": modes.is_called_without_grad,
    "is called in eval": modes.is_called_in_eval,
    "is data parallel": modes.is_data_parallel,
    "is used elsewhere": modes.is_used_elsewhere,
    "is result used elsewhere": modes.is_result_used_elsewhere,
    "given losses": modes.given_losses,
    "region": _region,
    "captured": captured,
    "misdeclared": values.misdeclared,
}


QUESTIONS: dict[str, Callable[..., Any]] = {
    "heat": _heat,
    "level": _level,
    "is called through": _is_called_through,
    "only infers": _only_infers,
    "is optional": _is_optional,
    "each pass does": _each_pass_does,
    "call does": _call_does,
    "pace": pace,
    "reads loader": reads_loader,
    "has switch": _has_switch,
    "is around": _is_around,
    "is reached": _is_reached,
    "loader use": loader_use,
    **{question: partial(_of_function, question) for question in _OF_FUNCTIONS},
}


def context_for(linker: Linker, file: str, asked: Asked | None, root: str) -> Context:
    """`ALONE` where the file's findings are certainly those that it has by itself. With no `asked`, never."""
    summary = linker.summary(file)
    functions = range(len(summary.functions))
    context = Context(
        root,
        file,
        tuple(sorted(summary.variables.keys() & linker.modules.patched.get(module_of(file), ()))),
        arguments=_filled((number, values.arguments(linker, file, number)) for number in functions[1:]),
        results=values.results(linker, file),
        inherited=_filled((number, values.inherited(linker, file, number)) for number in range(len(summary.classes))),
    )
    is_same = asked is not None and all(
        repr(QUESTIONS[name](linker, file, *given)) == was for name, given, was in asked
    )
    if is_same and not context.has_values and not context.patched:
        return ALONE
    does: dict[tuple[int, str], int] = {}
    for number, call in enumerate(summary.calls):
        if (call.target != NOTHING or call.handed) and (more := call_does(linker, file, number) & ~call.does):
            does[call.spot.function, call.spelled] = int(more)
    return context._replace(
        heats={number: _seen_from(file, function_heat(linker, (file, number))) for number in functions},
        of_functions={
            name: _filled((number, ask(linker, (file, number))) for number in functions)
            for name, ask in _OF_FUNCTIONS.items()
        },
        switches=tuple(sorted(name for name in linker.modules.switches if _has_switch(linker, file, name))),
        surroundings=tuple(sorted(surroundings(linker.modules, file))),
        reached=tuple(sorted(reached_elsewhere(linker, file))),
        does=does,
        loaders={number: loader_use(linker, file, number) for number in range(len(summary.loaders))},
    )


def _filled(pairs: Iterable[tuple[int, Any]]) -> dict[int, Any]:
    return {key: value for key, value in pairs if value}


def _seen_from(file: str, heat: Heat) -> Heat:
    return heat._replace(path=tuple(hop._replace(file="") if hop.file == file else hop for hop in heat.path))
