"""What a running total may hold before its loop adds to it."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint.fixing.proofs.callers import by_name
from torchlint.fixing.proofs.number_types import FLOAT, INT, Types, combined, number_types
from torchlint.fixing.recipes.deferring import field_of
from torchlint.fixing.recipes.total_updates import (
    is_update,
    may_be_no_python_number,
    reads_in,
    types_added,
    update_of,
)
from torchlint.semantic.bindings.sources import assigned, attribute_values, sources
from torchlint.semantic.bindings.uses import Access, access_of, uses
from torchlint.semantic.bindings.variables import last_certain, owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import path
from torchlint.values import Kind

_MAKE_ZERO = {"builtins.float": FLOAT, "builtins.int": INT}


def seed_types(facts: Facts, store: cst.BaseExpression, loop: Loop) -> Types:
    """What the total may be set to, other than by the loop's terms. Nothing, unless that is always a number."""
    tree, found = facts.tree, []
    if type(store) is cst.Name:
        first = last_certain(facts, store.value, loop.node)
        if first is None or is_update(facts, first) or assigned(facts, first) is None:
            return frozenset()
        # What an outer loop does further down comes before the next pass of this one.
        outer = [each.node for each in loop.site.loops() if not tree.contains(each.node, first)]
        end = tree.last(outer[-1] if outer else loop.node)
        places = [use.node for use in uses(facts, owner(facts, store), store.value, tree.order(first), end)]
    elif type(store) is cst.Attribute:
        given = attribute_values(facts).get(store.attr.value, [])
        if all(update_of(facts, tree.statement(each)) for each in given):
            return frozenset()  # It may be a buffer, which takes no number.
        places = [each for each in by_name(facts)[store.attr.value] if type(each) is cst.Attribute]
    else:
        assert isinstance(store, cst.Subscript)
        found = [_entry_seeds(facts, each, field_of(store)) for each in sources(facts, store.value)]
        entries = (tree.parent(use.node) for use in uses(facts, owner(facts, store), path(store.value) or ""))
        places = [each for each in entries if type(each) is cst.Subscript and field_of(each) in (field_of(store), None)]
    targets = (place for place in places if access_of(facts, place)[0] is Access.BIND)
    found += (
        _set_to(facts, each) for each in targets if not (is_update(facts, each) and tree.contains(loop.node, each))
    )
    return frozenset().union(*found) if all(found) else frozenset()


def _set_to(facts: Facts, target: cst.BaseExpression) -> Types:
    """The types that an assignment adds to those of the total. None at all if it may make it no number."""
    statement = facts.tree.statement(target)
    if (update := update_of(facts, statement)) is not None:
        return types_added(facts, update)
    if type(statement) is cst.AugAssign:
        is_number = reads_in(facts, statement.value) is not None
        return combined(INT, statement.operator, number_types(facts, statement.value)) if is_number else frozenset()
    return _types_of_numbers(facts, [assigned(facts, target)])


def _entry_seeds(facts: Facts, mapping: cst.BaseExpression, key: str | None) -> Types:
    call = facts.call(mapping)
    if type(mapping) is cst.Dict:
        pairs = (pair for pair in mapping.elements if type(pair) is cst.DictElement)
        return _types_of_numbers(facts, [pair.value for pair in pairs if facts.value(pair.key).text == key])
    if type(mapping) is cst.DictComp:
        return _types_of_numbers(facts, [mapping.value])
    if call is None or call.qualified == "collections.Counter":
        return INT if call is not None and not call.node.args else frozenset()
    if call.qualified == "collections.defaultdict" and len(call.node.args) == 1:
        return _MAKE_ZERO.get(facts.value(call.node.args[0].value).text, frozenset())
    if call.qualified == "builtins.dict":
        return _types_of_numbers(facts, [call.keywords.get(key or "")])
    return _types_of_numbers(facts, call.args[1:] if call.name == "fromkeys" else [])


def _types_of_numbers(facts: Facts, nodes: Sequence[cst.BaseExpression | None]) -> Types:
    numbers = [node for node in nodes if node is not None and _is_number(facts, node)]
    return frozenset().union(*(number_types(facts, node) for node in numbers if len(numbers) == len(nodes)))


def _is_number(facts: Facts, node: cst.BaseExpression) -> bool:
    return facts.value(node).kind is Kind.NUMBER and not may_be_no_python_number(facts, node)
