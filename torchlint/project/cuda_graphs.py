"""The functions that run while a CUDA graph is captured.

A program that works keeps its syncs out of the capture by some condition, so no call under a condition is followed.
"""

from __future__ import annotations

from torchlint.project.context import Hop
from torchlint.project.heat import hop_at
from torchlint.project.ids import CallId, FunctionId, LoopId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.regions import entry_points, functions_among, instances
from torchlint.project.summary import FunctionKind, Manner
from torchlint.project.terms import NOTHING
from torchlint.queries import query


@query()
def recorded(linker: Linker) -> dict[FunctionId, Hop]:
    """Each of them, with the place where the nearest capture starts."""
    found: dict[FunctionId, Hop] = {}
    waiting = sorted(_entries(linker))
    for function, start in waiting:
        # The run that warms up has filled every cache.
        if function not in found and linker.function(function).kind not in (FunctionKind.CACHED, FunctionKind.NEVER):
            found[function] = start
            calls = (call for call in calls_in(linker, function) if _always_runs(linker, call))
            waiting += ((callee, start) for call in calls for callee in _sure_callees(linker, call))
    return found


def _entries(linker: Linker) -> set[tuple[FunctionId, Hop]]:
    found: set[tuple[FunctionId, Hop]] = set()
    for file, summary in linker.sources.items():
        for row, calls, targets in summary.recordings:
            functions = [callee for number in calls for callee in _sure_callees(linker, CallId(file, number))]
            for values in (linker.values.term(file, target) for target in targets):
                choices = functions_among(values) | entry_points(linker, instances(values))
                functions += choices if len(choices) == 1 else ()
            found.update((function, hop_at(linker, file, 0, row)) for function in functions)
    return found


def _sure_callees(linker: Linker, call: CallId) -> list[FunctionId]:
    if linker.call(call).manner is not Manner.CALLS:
        return []
    return [edge.function for edge in linker.graph.edges_from(call) if linker.certainly_runs(edge)]


def _always_runs(linker: Linker, call_id: CallId) -> bool:
    call = linker.call(call_id)
    spot, is_certain = call.spot, call.is_certain
    while is_certain and not spot.cooling and spot.loop != NOTHING:
        loop = linker.loop(LoopId(call_id.file, spot.loop))
        spot, is_certain = loop.spot, loop.is_certain
    return is_certain and not spot.cooling
