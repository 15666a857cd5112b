"""The call graph of a project: built forwards from every call, and inverted.

Calls give parameters their values, and values tell what a call runs, so both grow together until neither changes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from torchlint.knowledge import names, ops
from torchlint.project.evaluation import Evaluator
from torchlint.project.fixpoint import Fixpoint, Sets
from torchlint.project.ids import CallId, ClassId, FunctionId, TermId
from torchlint.project.objects import (
    ANY_KEY,
    MOST_GUESSES,
    NO_KEY,
    REGISTERED,
    Callee,
    Edge,
    Module,
    Route,
    StoreSlot,
    class_of,
    is_registry,
)
from torchlint.project.program import Program, lineage, method_of
from torchlint.project.summary import CallRecord, Effects, Manner
from torchlint.project.terms import NOTHING, Attribute, Defined
from torchlint.queries import query
from torchlint.values import Kind, Value

_SHORTEST_NAME = 4
_COMMON_METHODS = frozenset(ops.METHODS.union(*map(dir, (list, dict, set, str, bytes))))
_NOTHING_FOUND: frozenset[Edge] = frozenset()


class CallGraph:
    """The calls in a test lead to other files, but do not count among the callers there."""

    is_complete = True

    def __init__(self) -> None:
        self.callees: dict[CallId, list[Edge]] = defaultdict(list)
        self.callers: dict[FunctionId, list[Edge]] = defaultdict(list)
        self.stores: dict[StoreSlot, dict[TermId, None]] = defaultdict(dict)
        self.hooks: set[FunctionId] = set()
        """The functions that are registered as hooks, or put in the place of one, as by `Cls.forward = function`."""

    def edges_from(self, call: CallId) -> Iterable[Edge]:
        return self.callees.get(call, ())

    def edges_to(self, function: FunctionId) -> Sequence[Edge]:
        return self.callers.get(function, ())

    def stored_in(self, slot: StoreSlot) -> Iterable[TermId]:
        return self.stores.get(slot, ())


def build_graph(program: Program) -> CallGraph:
    return _Builder(program).run()


class _Builder:
    is_complete = False

    def __init__(self, program: Program) -> None:
        self._program, self._graph, self._fixpoint = program, CallGraph(), Fixpoint(is_final=False)
        self._values = Evaluator(program, self, self._fixpoint)
        self._resolved, self._runs = Sets(self._fixpoint, self._resolve), Sets(self._fixpoint, self._run_by)
        self._guesses: dict[CallId, list[Edge]] = {}

    def run(self) -> CallGraph:
        program, graph, fixpoint = self._program, self._graph, self._fixpoint
        calls, followed = list[CallId](), Sets(fixpoint, self._follow_store)
        for file, summary in program.summaries.items():
            for number in range(len(summary.stores)):
                _ = followed[file, number]
            calls += (CallId(file, number) for number, call in enumerate(summary.calls) if self._may_run_code(call))
        for call in calls:
            self.edges_from(call)
        fixpoint.settle()
        self._guesses = {call: edges for call in calls if (edges := self._guess(call))}
        for call in self._guesses:
            fixpoint.touch(call)
        fixpoint.settle()
        fixpoint.release()
        del self._values
        for edges in (*graph.callees.values(), *graph.callers.values()):
            edges.sort()
        return graph

    def _may_run_code(self, call: CallRecord) -> bool:
        if call.manner is Manner.READS:
            return call.name in self._program.properties
        if call.manner is Manner.IMPLIES:
            return call.name in self._program.definers
        return call.target != NOTHING or bool(call.handed)

    def edges_from(self, call: CallId) -> Iterable[Edge]:
        return self._resolved[call]

    def edges_to(self, function: FunctionId) -> Sequence[Edge]:
        self._fixpoint.watch((function,))
        return tuple(self._graph.edges_to(function))

    def stored_in(self, slot: StoreSlot) -> Iterable[TermId]:
        self._fixpoint.watch(slot)
        return tuple(self._graph.stored_in(slot))

    def _resolve(self, call_id: CallId) -> frozenset[Edge]:
        found = frozenset(self._edges(call_id, self._program.call(call_id)))
        for edge in found.difference(self._graph.edges_from(call_id)):
            self._graph.callees[call_id].append(edge)
            if self._counts(call_id.file, edge.function.file):
                self._graph.callers[edge.function].append(edge)
                self._fixpoint.touch((edge.function,))
        return found

    def _counts(self, file: str, for_file: str) -> bool:
        return file == for_file or file in self._program.sources

    def _edges(self, call_id: CallId, call: CallRecord) -> Iterator[Edge]:
        file, values = call_id.file, self._values
        for term in call.handed:
            for callee in _callees(values.term(file, term)):
                yield Edge(call_id, callee.function, Route.HANDED)
                if call.effects & Effects.REGISTERS_HOOK and self._counts(file, callee.function.file):
                    self._graph.hooks.add(callee.function)
        if call.target == NOTHING:
            return
        target = self._program.summaries[file].terms[call.target]
        if call.manner is Manner.READS and type(target) is Attribute:
            methods = (each for owner in values.term(file, target.owner) for each in self._methods(owner, call.name))
            yield from (Edge(call_id, method) for method in methods if self._program.function(method).is_property)
            return
        if call.manner is Manner.DECORATES and self._registers(file, call):
            return
        route = Route.BOUND if call.manner is Manner.BINDS else Route.CALLED
        is_resolved = False
        for value in values.term(file, call.target):
            if value.kind is Kind.CLASS:
                self._fill_fields(value, file, call)
            for callee in self._runs[value] if value.const else ():
                is_resolved = True
                yield Edge(call_id, callee.function, route, callee.offset)
        if type(target) is Attribute and call.name in self._program.definers and not is_resolved:
            self._fixpoint.watch(call_id)
            yield from self._guesses.get(call_id, ())

    def _methods(self, owner: Value, name: str) -> list[FunctionId]:
        cls = class_of(owner)
        return [] if cls is None else self._values.methods(owner, cls, name)

    def _run_by(self, value: Value) -> frozenset[Callee]:
        """What a call of the value runs."""
        if value.kind is Kind.CLASS and (cls := class_of(value)):
            constructor = method_of(self._program, cls, "__init__")
            return frozenset({Callee(constructor)} if constructor else ())
        if value.kind is Kind.INSTANCE and (cls := class_of(value)):
            name = "__call__" if self._methods(value, "__call__") else "forward"
            return _callees(self._values.attribute(value, name))
        return _callees([value])

    def _registers(self, file: str, call: CallRecord) -> bool:
        """Puts what `@REGISTRY.method(...)` decorates into the registry, whether or not its class is the project's."""
        summary = self._program.summaries[file]
        if type(decorated := summary.terms[call.args[0]]) is Defined:
            definitions = summary.functions if decorated.kind is Kind.FUNCTION else summary.classes
            self._store(StoreSlot(REGISTERED, definitions[decorated.number].name), file, call.args[0])
        registries = list(filter(is_registry, self._values.term(file, call.keywords.get("@", NOTHING))))
        for registry in registries:
            assert isinstance(registry.const, TermId)
            self._store_item(registry.const, NO_KEY, file, call.args[0])
        return bool(registries)

    def _fill_fields(self, value: Value, file: str, call: CallRecord) -> None:
        """The constructor of a dataclass or of a named tuple is not written out."""
        program, cls = self._program, class_of(value)
        if cls is not None and program.cls(cls).fields and method_of(program, cls, "__init__") is None:
            owners = {name: each for each in reversed([*lineage(program, cls)]) for name in program.cls(each).fields}
            for name, term in (*zip(owners, call.args, strict=False), *call.keywords.items()):
                if name in owners:
                    self._store(StoreSlot(owners[name], name), file, term)

    def _follow_store(self, subject: tuple[str, int]) -> frozenset[Edge]:
        file, number = subject
        store = self._program.summaries[file].stores[number]
        for owner in self._values.term(file, store.owner):
            if store.is_item and type(owner.const) is TermId:
                self._store_item(owner.const, store.name, file, store.value)
            elif (
                not store.is_item and isinstance(owner.const, (ClassId, Module)) and not self._wraps(owner, store.name)
            ):
                self._store(StoreSlot(owner.const, store.name), file, store.value)
        if not store.is_item and store.name in names.STEP_HOOKS and file in self._program.sources:
            self._graph.hooks.update(callee.function for callee in _callees(self._values.term(file, store.value)))
        return _NOTHING_FOUND

    def _wraps(self, owner: Value, name: str) -> bool:
        """Whether it replaces a method of one object, which may be of any subclass. That shows nothing of the rest."""
        return owner.kind is Kind.INSTANCE and not owner.proven and bool(self._methods(owner, name))

    def _store_item(self, container: TermId, key: str, file: str, term: int) -> None:
        self._store(StoreSlot(container, key), file, term)
        self._store(StoreSlot(container, ANY_KEY), file, term)

    def _store(self, slot: StoreSlot, file: str, term: int) -> None:
        source = TermId(file, term)
        if file in self._program.sources and source not in self._graph.stores[slot]:
            self._graph.stores[slot][source] = None
            self._fixpoint.touch(slot)

    def _guess(self, call_id: CallId) -> list[Edge]:
        """What a call on an unknown object may run, by the name of its method or else by the object's own."""
        program, call = self._program, self._program.call(call_id)
        definers: Collection[ClassId] = program.definers.get(call.name, ())
        if not definers or call.manner is not Manner.CALLS or call.target == NOTHING:
            return []
        target = program.summaries[call_id.file].terms[call.target]
        if type(target) is not Attribute or any(not edge.is_handed for edge in self._graph.edges_from(call_id)):
            return []
        owners = [owner for owner in self._values.term(call_id.file, target.owner) if not is_registry(owner)]
        if owners and not any(owner.kind in (Kind.UNKNOWN, Kind.NONE) or class_of(owner) for owner in owners):
            return []
        is_common = call.name in _COMMON_METHODS or call.name in names.LIBRARY_METHODS
        if is_common or len(definers) > (MOST_GUESSES if "_" in call.name.strip("_") else 1):
            receiver = call.spelled.rpartition(".")[0].rpartition(".")[2].replace("_", "").lower()
            definers = _namesakes(program, receiver, call.name)
        methods = (FunctionId(cls.file, program.cls(cls).methods[call.name]) for cls in definers)
        return [Edge(call_id, method, Route.GUESSED) for method in methods]


@query()
def _namesakes(program: Program, variable: str, method: str) -> list[ClassId]:
    """The few classes with the method that a variable is named after: `agent` and `SACAgent`, `mylog` and `Log`."""
    named = (
        (cls, program.cls(cls).name.lower()) for cls in program.definers[method] if len(variable) >= _SHORTEST_NAME
    )
    found = [cls for cls, name in named if name.endswith(variable) or variable.endswith(name)]
    return found if len(found) <= MOST_GUESSES else []


def _callees(values: Iterable[Value]) -> frozenset[Callee]:
    return frozenset(value.const for value in values if type(value.const) is Callee)
