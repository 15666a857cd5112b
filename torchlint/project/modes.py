"""What a function's callers have set up: autograd, `eval()` and data parallelism."""

from __future__ import annotations

from torchlint.knowledge.names import is_in_suite
from torchlint.project.linker import Linker, Ref, contents
from torchlint.project.loops import call_does
from torchlint.project.modules import users
from torchlint.project.objects import CALLS, callees, callers, lineage
from torchlint.project.summary import NOTHING, Call, Effects
from torchlint.queries import query

_MOST_CALLS = 2


def calls_of(linker: Linker, function: Ref) -> list[tuple[Ref, Call]]:
    """Each call of it, with the function that holds the call."""
    found = callers(linker, function, CALLS) if function[1] else ()
    calls = ((file, linker.summary(file).calls[number]) for file, number, _ in found)
    return [((file, call.spot.function), call) for file, call in calls]


@query(False)
def is_called_without_grad(linker: Linker, function: Ref) -> bool:
    """Whether some caller has autograd off."""
    record = linker.function(function)
    return (record.is_evaluation_hook and record.owner != NOTHING) or any(
        call.grad_mode != "ON" and (call.grad_mode or is_called_without_grad(linker, caller))
        for caller, call in calls_of(linker, function)
    )


def is_called_in_eval(linker: Linker, function: Ref) -> bool:
    calls = calls_of(linker, function)
    return bool(calls) and all(call.follows_eval for _, call in calls)


def is_used_elsewhere(linker: Linker, function: Ref) -> bool:
    """Whether another file, other than a test, calls it or imports it or its class."""
    return bool(_other_users(linker, function))


def is_result_used_elsewhere(linker: Linker, function: Ref) -> bool:
    """Unless each such file is seen to call it, and drops what it returns."""
    others = _other_users(linker, function)
    found = [each for each in callers(linker, function, CALLS) if each.file in others] if others else []
    return others != {each.file for each in found} or any(
        each.is_handed or linker.summary(each.file).calls[each.call].is_used for each in found
    )


def _other_users(linker: Linker, function: Ref) -> set[str]:
    file, record = function[0], linker.function(function)
    name = record.name if record.owner == NOTHING else linker.summary(file).classes[record.owner].name
    importers = (other for other, _ in users(linker.modules, file, name))
    others = (*importers, *(caller[0] for caller, _ in calls_of(linker, function)))
    return {other for other in others if other != file and not is_in_suite(other)}


def given_losses(linker: Linker, function: Ref) -> list[str]:
    """The parameters for which a caller passes a loss that it backpropagates itself."""
    parameters = linker.function(function).positional
    return sorted(
        {parameters[at] for _, call in calls_of(linker, function) for at in call.losses if at < len(parameters)}
    )


def is_data_parallel(linker: Linker, function: Ref) -> bool:
    """Whether it takes a gradient, and it, its class or a caller wraps a model in `DistributedDataParallel`."""
    calls = contents(linker, function[0]).made_by.get(function[1], ())
    trains = any(call_does(linker, function[0], number) & Effects.TRAINS for number in calls)
    return trains and _is_wrapped_around(linker, function)


@query(False)
def _is_wrapped_around(linker: Linker, function: Ref) -> bool:
    file, owner = function[0], linker.function(function).owner
    classes = () if owner == NOTHING else lineage(linker, (file, owner))
    methods = [
        (other, method) for other, cls in classes for method in linker.summary(other).classes[cls].methods.values()
    ]
    return any(_wraps(linker, each, _MOST_CALLS) for each in (function, *methods)) or any(
        _is_wrapped_around(linker, caller) for caller, _ in calls_of(linker, function)
    )


@query(False)
def _wraps(linker: Linker, function: Ref, depth: int) -> bool:
    file = function[0]
    return any(
        linker.summary(file).calls[number].does & Effects.WRAPS
        or (depth and any(_wraps(linker, callee, depth - 1) for callee in callees(linker, file, number, 0)))
        for number in contents(linker, file).made_by.get(function[1], ())
    )
