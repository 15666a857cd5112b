"""A project's summaries and call graph, with the answers that have been worked out from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from torchlint.project.context import ALONE, Context
from torchlint.project.evaluation import Evaluator
from torchlint.project.fixpoint import Fixpoint
from torchlint.project.graph import CallGraph, build_graph
from torchlint.project.ids import CallId, FunctionId, LoopId
from torchlint.project.modules import Modules
from torchlint.project.objects import Edge, Route
from torchlint.project.program import Program
from torchlint.project.summary import Summary
from torchlint.queries import QueryCache, query


class Linker(Program):
    def __init__(
        self,
        modules: Modules,
        summaries: Mapping[str, Summary],
        outsiders: Collection[str] = (),
        given: Context = ALONE,
    ) -> None:
        super().__init__(modules, summaries, outsiders)
        self.given = given
        """Where one file is linked by itself, what the others told it."""
        self._fixpoint = Fixpoint(is_final=True)

    @cached_property
    def graph(self) -> CallGraph:
        return build_graph(self)

    @cached_property
    def values(self) -> Evaluator:
        return Evaluator(self, self.graph, self._fixpoint)

    def forget(self) -> None:
        """Frees all that can be worked out again from the graph, which stays."""
        self._fixpoint.release()
        self._fixpoint, self.answers = Fixpoint(is_final=True), QueryCache()
        vars(self).pop("values", None)

    def callees(self, call: CallId) -> list[FunctionId]:
        """What the call may run, without the functions that it is only handed."""
        return [edge.function for edge in self.graph.edges_from(call) if not edge.is_handed]

    def holder(self, call: CallId) -> FunctionId:
        """The function in which the call stands."""
        return FunctionId(call.file, self.call(call).spot.function)

    def certainly_runs(self, edge: Edge) -> bool:
        """Not if the function is one of several, an override, a guess by its name, or only handed over."""
        others = (each for each in self.graph.edges_from(edge.call) if each.function != edge.function)
        return edge.route is Route.CALLED and all(each.is_handed for each in others)


@dataclass(slots=True)
class Body:
    """What runs on every pass through a function or a loop: in no inner loop, and under no cooling."""

    calls: list[CallId] = field(default_factory=list)
    loops: list[LoopId] = field(default_factory=list)


@query()
def bodies(linker: Linker, file: str) -> dict[tuple[int, int], Body]:
    """By the numbers of the function and of the loop."""
    summary, found = linker.summaries[file], defaultdict[tuple[int, int], Body](Body)
    for number, loop in enumerate(summary.loops):
        if not loop.spot.cooling:
            found[loop.spot.function, loop.spot.loop].loops.append(LoopId(file, number))
    for number, call in enumerate(summary.calls):
        if not call.spot.cooling:
            found[call.spot.function, call.spot.loop].calls.append(CallId(file, number))
    return found


def calls_in(linker: Linker, function: FunctionId) -> list[CallId]:
    """All of them, wherever they stand."""
    return _calls_by_function(linker, function.file).get(function.number, [])


@query()
def _calls_by_function(linker: Linker, file: str) -> dict[int, list[CallId]]:
    found = defaultdict(list)
    for number, call in enumerate(linker.summaries[file].calls):
        found[call.spot.function].append(CallId(file, number))
    return found
