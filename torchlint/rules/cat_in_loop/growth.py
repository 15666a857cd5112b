"""Tensors and totals that grow from one iteration or call to the next."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.ops import JOINS
from torchlint.project.loops import Pace
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.sources import assigned, definition
from torchlint.semantic.bindings.uses import Access, Use, reads_only_metadata, uses, uses_under
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import names_in, only_index, path, shape_key
from torchlint.values import Kind


class Growth(NamedTuple):
    name: str
    """The variable, attribute or entry that grows."""
    loop: Loop | None
    """The loop over which it grows. None for an attribute that grows from call to call."""


def growth(facts: Facts, call: Call) -> Growth | None:
    """What `x = cat([x, ...])` grows, unless the next iteration or the rest of the call consumes it."""
    statement = facts.tree.statement(call.node)
    parts = call.argument(0, "tensors")
    if call.op not in JOINS or type(statement) is not cst.Assign or not isinstance(parts, (cst.List, cst.Tuple)):
        return None
    if statement.value is not call.node and not (
        type(statement.value) is cst.IfExp and facts.tree.parent(call.node) is statement.value
    ):
        return None
    store = statement.targets[0].target
    holder: cst.BaseExpression = store
    old = next((part.value for part in parts.elements if shape_key(part.value) == shape_key(store)), None)
    if old is None and type(store) is not cst.Name:
        old = next(filter(None, (_fetched(facts, part.value, store) for part in parts.elements)), None)
    keys: set[str] = set()
    while type(holder) is cst.Subscript and facts.value(holder.value).kind is not Kind.TENSOR:
        keys |= names_in(only_index(holder))
        holder = holder.value
    name = path(holder)
    if name is None or old is None:
        return None
    shown = facts.source.code(store)
    for loop in call.site.loops():
        if _is_consumed_or_reset(facts, uses_under(facts, loop.node, name), old, statement):
            return None
        variables = names_in(loop.target)
        if name in variables or (holder is not store and name.partition(".")[0] in variables):
            return None
        # A loop over the keys adds to each entry once.
        if keys.isdisjoint(variables) and pace(facts, loop) is not Pace.SHORT:
            return Growth(shown, loop)
    if "." in name and not _is_consumed_or_reset(facts, uses(facts, call.site.scope, name), old, statement):
        return None if _is_trimmed(facts, call.site.scope, name) else Growth(shown, None)
    return None


def _is_trimmed(facts: Facts, scope: Scope, name: str) -> bool:
    """Whether a method of the class keeps only a slice of the attribute, as a buffer's reader does."""
    methods = scope.owner.methods.values() if scope.owner else ()
    stores = (use.node for method in methods for use in uses(facts, method, name) if use.access is Access.BIND)
    kept = (assigned(facts, store) for store in stores)
    return any(type(value) is cst.Subscript and path(value.value) == name for value in kept)


def _fetched(facts: Facts, part: cst.BaseExpression, store: cst.BaseExpression) -> cst.BaseExpression | None:
    """`kept[key]` of an earlier `old = kept[key]`, if the part is `old` and the way here has no other use for that."""
    source = definition(facts, part) if type(part) is cst.Name else None
    if source is None or shape_key(source) != shape_key(store):
        return None
    others = (read for read in reads_of(facts, part) if read is not part and not reads_only_metadata(facts, read))
    return None if any(precedes(facts, read, part) or precedes(facts, part, read) for read in others) else source


def _is_consumed_or_reset(facts: Facts, found: list[Use], old: cst.BaseExpression, statement: cst.Assign) -> bool:
    tree = facts.tree
    for use in found:
        if tree.contains(old, use.node) or tree.contains(statement.targets[0], use.node):
            continue
        node: cst.CSTNode = use.node
        while type(old) is cst.Subscript and type(entry := tree.parent(node)) is cst.Subscript:
            node = entry
        if use.access is Access.BIND or (node is not use.node and type(tree.parent(node)) is cst.AssignTarget):
            holder = tree.statement(node)
            if type(holder) is not cst.Assign or precedes(facts, holder, old) or precedes(facts, statement, holder):
                return True
        elif type(old) is cst.Subscript and node is use.node and _reads_keys(facts, node):
            continue
        elif not reads_only_metadata(facts, node) and not _is_moved_to(facts, node):
            return True
    return False


def _reads_keys(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a container is only asked which entries it has."""
    parent = facts.tree.parent(node)
    if type(parent) is cst.ComparisonTarget:
        return type(parent.operator) in (cst.In, cst.NotIn)
    return type(parent) is cst.For or (type(parent) is cst.Attribute and parent.attr.value == "keys")


def _is_moved_to(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node only lends its place and dtype, as in `new.to(total)`."""
    parent = facts.tree.parent(node)
    asked = facts.conversion(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    return asked is not None and asked.like is node
