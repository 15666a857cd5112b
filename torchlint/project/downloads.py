"""Which functions can run while a download that another file started is in flight."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from torchlint.knowledge import names
from torchlint.knowledge.switches import Switch
from torchlint.project.ids import CallId, FunctionId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.modules import module_of
from torchlint.project.summary import Function, FunctionKind
from torchlint.queries import query

_STARTS = (Switch.DOWNLOADS_ASYNC, Switch.NEVER_WAITS)


def may_await_download(linker: Linker, function: FunctionId) -> bool:
    """False only if each such copy is awaited where it starts, or belongs to scripts that never run the function."""
    files = (
        file for switch in _STARTS for file in linker.modules.switches.get(switch.name, ()) if file != function.file
    )
    return any(exposed is None or function in exposed for exposed in (_exposed_by(linker, file) for file in files))


@query()
def _exposed_by(linker: Linker, file: str) -> set[FunctionId] | None:
    """All that the scripts run which may start one of the file's downloads. None if any code may start one."""
    starters = linker.summaries[file].downloads if file in linker.summaries else None
    if not starters:
        return None if starters is None else set()
    above = set()
    for function in _closure(linker, {FunctionId(file, number) for number in starters}, _callers):
        if _has_unseen_callers(linker, function):
            return None
        above.add(function)
    implicit = (each for found in _by_name(linker).values() for each in found if _is_implicit(linker.function(each)))
    return set(_closure(linker, above.union(implicit), _callees))


def _closure(
    linker: Linker, found: set[FunctionId], step: Callable[[Linker, FunctionId], set[FunctionId]]
) -> Iterator[FunctionId]:
    waiting = list(found)
    for function in waiting:
        yield function
        more = step(linker, function) - found
        found |= more
        waiting += more


def _callers(linker: Linker, function: FunctionId) -> set[FunctionId]:
    """A call that the graph has not resolved goes by its name."""
    calls = [edge.call for edge in linker.graph.edges_to(function)]
    return set(map(linker.holder, [*calls, *_unresolved(linker).get(linker.function(function).name, ())]))


def _callees(linker: Linker, function: FunctionId) -> set[FunctionId]:
    found: set[FunctionId] = set()
    for call in calls_in(linker, function):
        found.update(edge.function for edge in linker.graph.edges_from(call))
        found.update(() if linker.callees(call) else _by_name(linker).get(linker.call(call).name, ()))
    return found


@query()
def _unresolved(linker: Linker) -> dict[str, list[CallId]]:
    found = defaultdict(list)
    for file, summary in linker.sources.items():
        for number, call in enumerate(summary.calls):
            if call.name in _by_name(linker) and not linker.callees(CallId(file, number)):
                found[call.name].append(CallId(file, number))
    return found


@query()
def _by_name(linker: Linker) -> dict[str, list[FunctionId]]:
    found = defaultdict(list)
    for file, summary in linker.sources.items():
        for number, function in enumerate(summary.functions):
            if function.name and function.name not in names.CONSTRUCTORS:
                found[function.name].append(FunctionId(file, number))
    return found


def _is_implicit(function: Function) -> bool:
    """Whether Python or a framework may run it, with no call that names it."""
    is_special = function.name.endswith("__") and function.name not in names.CONSTRUCTORS
    return is_special or function.is_property or function.name == "forward" or function.kind is FunctionKind.HOOK


def _has_unseen_callers(linker: Linker, function: FunctionId) -> bool:
    if function.number == 0:
        is_script = function.file.endswith((".py", ".ipynb"))
        return not is_script or any(taken.module == module_of(function.file) for taken in linker.modules.importers)
    return _is_implicit(linker.function(function)) or not _callers(linker, function) - {function}
