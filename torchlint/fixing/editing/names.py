"""Names for new variables, which shadow nothing and clash with nothing."""

from __future__ import annotations

import builtins
import keyword
from collections.abc import Hashable, Iterator
from itertools import count

import libcst as cst

from torchlint.queries import query
from torchlint.semantic.bindings.variables import home, inspects_variables, owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name

_RESERVED = frozenset({*dir(builtins), *keyword.kwlist})


def fresh_name(facts: Facts, near: cst.CSTNode, wanted: str, meaning: Hashable) -> str | None:
    """A new variable for the code around `near`, or None in a class's body, where it would be an attribute.

    Fixes that are applied in one pass cannot see each other's names, so a name is kept for the first meaning that
    asks for it.
    """
    scope = owner(facts, near)
    cls = facts.tree.enclosing(near, cst.ClassDef)
    if (cls is not None and facts.tree.contains(scope.node, cls)) or inspects_variables(facts, scope):
        return None
    while scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    return _name_for(facts, scope, wanted, meaning)


@query()
def _name_for(facts: Facts, outermost: Scope, wanted: str, meaning: Hashable) -> str:
    taken, promised = _names_under(facts, outermost.node), _promised(facts, outermost.node)
    return next(
        name
        for name in _untried(facts, outermost, wanted)
        if name not in taken
        and name not in _RESERVED
        and home(facts, outermost, name) is None
        and promised.setdefault(name, meaning) == meaning
    )


@query()
def _untried(facts: Facts, scope: Scope, wanted: str) -> Iterator[str]:
    """Each meaning goes on where the last one stopped."""
    return (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))


def stem(facts: Facts, node: cst.BaseExpression, otherwise: str) -> str:
    """The word that a variable derived from this expression is named after."""
    while (call := facts.call(node)) is not None and call.receiver is not None:
        node = call.receiver
    name = last_name(node).strip("_")
    return name if name.isidentifier() and type(node) is not cst.Call else otherwise


@query()
def _names_under(facts: Facts, node: cst.CSTNode) -> set[str]:
    return {part.value for part in facts.tree.under(node) if type(part) is cst.Name}


@query()
def _promised(facts: Facts, node: cst.CSTNode) -> dict[str, Hashable]:
    return {}
