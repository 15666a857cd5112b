"""The steps by which one tensor or object was made, followed backwards."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.names import Names
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.bindings.sources import assigned, sole_binding, sources
from torchlint.semantic.bindings.uses import is_changed
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name
from torchlint.values import Kind

_MOST_STEPS = 24
_DATA = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY)
_WRAPPERS = frozenset(
    {*ops.FROM_DATA, *dtypes.LEGACY_TYPES, "from_numpy", "Variable", "array", "ascontiguousarray", "triu", "tril"}
)


def chain(facts: Facts, node: cst.BaseExpression | None) -> Iterator[cst.BaseExpression]:
    """The node, then what it is a method's result, a slice, a wrapping or a multiple of, through variables."""
    for _ in range(_MOST_STEPS):
        if node is None:
            return
        yield node
        node = _before(facts, node)


def _before(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    if type(node) is cst.Name:
        return value_of(facts, node)
    if type(node) is cst.Subscript:
        return node.value
    if type(node) is cst.BinaryOperation:
        data = [side for side in (node.left, node.right) if facts.value(side).kind is not Kind.NUMBER]
        data = [side for side in data if facts.value(side).kind in _DATA] if len(data) > 1 else data
        return data[0] if len(data) == 1 else None
    if (call := facts.call(node)) is None:
        return None
    return call.subject if call.receiver is not None or call.name in _WRAPPERS else None


def value_of(facts: Facts, read: cst.BaseExpression) -> cst.BaseExpression | None:
    """What a variable of this function was assigned, if nothing can have edited it since."""
    tree, site, target = facts.tree, facts.site(read), sole_binding(facts, read)
    if target is None or facts.site(target).scope is not site.scope:
        return None
    ends = (tree.last(loop.node) for loop in site.loops() if not tree.contains(loop.node, target))
    start, end = tree.last(tree.statement(target)) + 1, max(ends, default=tree.order(read) - 1)
    return None if start <= end and is_changed(facts, site.scope, target.value, start, end) else assigned(facts, target)


def makers(facts: Facts, node: cst.BaseExpression | None) -> list[Call]:
    """The calls in this file that may have made an object, whatever `.to()` or `.eval()` followed."""
    found = []
    for source in () if node is None else sources(facts, node):
        call = facts.call(source)
        while call is not None and (inner := facts.call(call.receiver)) is not None:
            call = inner
        found += [call] if call is not None else []
    return found


def takers(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode | None]:
    """Where an expression's value is used: itself, or the reads of the variable that gets it. None is any use."""
    return later_reads(facts, node) if type(facts.tree.parent(node)) is cst.Assign else [node]


def mentions(facts: Facts, node: cst.CSTNode, table: Names) -> bool:
    """Whether the class around the node, or else its function, has a name or an attribute of the table."""
    around = facts.tree.enclosing(node, cst.ClassDef) or facts.site(node).scope.node
    return _mentions(facts, around, table)


@query()
def _mentions(facts: Facts, around: cst.CSTNode, table: Names) -> bool:
    return any(last_name(part) in table for part in facts.tree.under(around) if type(part) in (cst.Name, cst.Attribute))
