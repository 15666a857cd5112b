"""Which of a file's functions may run which. A method of an unknown object goes by its name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import libcst as cst

from torchlint.queries import query
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope

Edges = dict[Scope, set[Scope]]


def possible_callees(facts: Facts, call: Call) -> tuple[Scope, ...]:
    """The file's functions that the call runs, or else its methods of that name."""
    if call.callees or call.qualified or call.op or call.receiver is None:
        return call.callees
    return _methods(facts).get(call.name, ())


@query()
def _methods(facts: Facts) -> dict[str, tuple[Scope, ...]]:
    found: dict[str, tuple[Scope, ...]] = {}
    for scope in facts.tables.definitions.functions.values():
        if scope.owner is not None:
            found[scope.name] = (*found.get(scope.name, ()), scope)
    return found


@query()
def generators(facts: Facts) -> set[Scope]:
    return {owner(facts, node) for node in facts.tree.of(cst.Yield)}


def with_siblings(scope: Scope) -> list[Scope]:
    """The function, and the other methods of any object that has it."""
    family = () if scope.owner is None else (scope.owner, *scope.owner.ancestors, *scope.owner.subclasses)
    return [scope, *(method for cls in family for method in cls.methods.values())]


def with_callees(facts: Facts, scopes: Iterable[Scope]) -> set[Scope]:
    return _closure(scopes, _edges(facts)[0])


def with_callers(facts: Facts, scopes: Iterable[Scope]) -> set[Scope]:
    return _closure(scopes, _edges(facts)[1])


@query()
def _edges(facts: Facts) -> tuple[Edges, Edges]:
    """Each function's callees, and each one's callers. A function may also run those that it defines."""
    callees: Edges = defaultdict(set)
    callers: Edges = defaultdict(set)
    edges = [(call.site.scope, each) for call in facts.tables.calls.values() for each in possible_callees(facts, call)]
    functions = facts.tables.definitions.functions.values()
    edges += ((inner.parent, inner) for inner in functions if inner.parent and inner.parent.parent)
    for caller, callee in edges:
        callees[caller].add(callee)
        callers[callee].add(caller)
    return callees, callers


def _closure(start: Iterable[Scope], edges: Edges) -> set[Scope]:
    found = set(start)
    waiting = list(found)
    while waiting:
        more = edges[waiting.pop()] - found
        found |= more
        waiting += more
    return found
