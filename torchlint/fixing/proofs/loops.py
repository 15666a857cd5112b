"""What is certain of a loop, and of the lists that loops fill."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.proofs.effects import holds
from torchlint.fixing.proofs.memory import stored_in
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.sizes import extent, size
from torchlint.queries import query
from torchlint.semantic.bindings.flow import is_unconditional, precedes
from torchlint.semantic.bindings.sources import definition, plain_elements, sole_binding, sources
from torchlint.semantic.bindings.uses import Access, reads_only_metadata, uses
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop

_MAX_USES = 64


class ListContents(NamedTuple):
    nodes: list[cst.BaseExpression]
    """The expressions that put elements in the list."""
    is_all: bool
    """Whether nothing else can have put one in or taken one out."""
    is_filled: bool
    """Whether it certainly holds an element."""


def certainly_runs(facts: Facts, loop: Loop) -> bool:
    return loop.iterable is not None and _has_items(facts, loop.iterable)


def _has_items(facts: Facts, iterable: cst.BaseExpression) -> bool:
    call = facts.call(iterable)
    if call is not None and call.qualified in ("builtins.enumerate", "builtins.reversed") and call.args:
        return _has_items(facts, call.args[0])
    if call is not None and call.qualified == "builtins.range" and not call.unpacks_args and 0 < len(call.args) < 3:
        length = extent(facts, call.args[-1])
        return ((length - extent(facts, call.args[0]) if len(call.args) == 2 else length).value or 0) > 0
    if facts.value(iterable).tensor_like:
        return (size(facts, iterable, 0).value or 0) > 0
    return members(facts, iterable).is_filled


@query(ListContents([], False, False))
def members(facts: Facts, node: cst.BaseExpression) -> ListContents:
    """What the file shows of the elements of a list or a tuple."""
    found = _members(facts, node)
    # `a = a + b` in a loop gives the same ones again, in an order that depends on where the asking began.
    return found._replace(nodes=sorted(set(found.nodes), key=facts.tree.order))


def _members(facts: Facts, node: cst.BaseExpression) -> ListContents:
    column = _column(facts, node)
    if column is not None:
        return column
    starts = [_initial(facts, source) for source in sources(facts, node)]
    nodes = [member for start in starts for member in start.nodes]
    is_all, is_filled = all(start.is_all for start in starts), all(start.is_filled for start in starts)
    if type(node) is not cst.Name:
        return ListContents([*nodes, *stored_in(facts, node)], is_all, is_filled)
    target = sole_binding(facts, node)
    is_all &= target is not None and facts.tree.statement(definition(facts, node)) is facts.tree.statement(target)
    is_all &= target is not None and owner(facts, target) is owner(facts, node)
    loops = facts.site(node).loops()
    start = facts.tree.order(target) if target is not None else 0
    found = uses(facts, owner(facts, node), node.value, start, facts.tree.last(loops[-1].node if loops else node))
    for use in found[:_MAX_USES]:
        parent = facts.tree.parent(use.node)
        call = facts.call(parent and facts.tree.parent(parent))
        if call is not None and call.name == "append" and call.receiver is use.node and len(call.args) == 1:
            nodes.append(call.args[0])
            is_filled |= _has_certainly_run(facts, call.node, node)
        elif use.node is not node and use.node is not target and not _only_looks(facts, use.node, use.access):
            is_all = False
    is_all &= len(found) <= _MAX_USES
    return ListContents(nodes, is_all, is_filled and is_all)


def _column(facts: Facts, node: cst.BaseExpression) -> ListContents | None:
    """For a variable of `a, b = zip(*rows)`, which raises if there are no rows."""
    target = sole_binding(facts, node)
    statement = facts.tree.statement(target) if target is not None else None
    if target is None or type(statement) is not cst.Assign:
        return None
    zipped, targets = facts.call(statement.value), plain_elements(statement.targets[0].target) or []
    if zipped is None or zipped.qualified != "builtins.zip" or not zipped.unpacks_args or target not in targets:
        return None
    rows = members(facts, zipped.args[0])
    fields = [plain_elements(definition(facts, row)) or [] for row in rows.nodes]
    nodes = [row[targets.index(target)] for row in fields if len(row) == len(targets)]
    return ListContents(nodes, rows.is_all and len(zipped.args) == 1 and len(nodes) == len(fields), True)


def _initial(facts: Facts, source: cst.BaseExpression) -> ListContents:
    call = facts.call(source)
    if call is not None and call.qualified in ("builtins.list", "collections.deque") and not call.args:
        return ListContents([], not call.unpacks_keywords and "iterable" not in call.keywords, False)
    if call is not None and call.qualified == "random.sample" and call.args:
        return members(facts, call.args[0])._replace(is_filled=False)
    if isinstance(source, (cst.List, cst.Tuple)):
        nodes = [part.value for part in source.elements if type(part) is cst.Element]
        return ListContents(nodes, len(nodes) == len(source.elements), bool(nodes))
    if type(source) is cst.BinaryOperation and type(source.operator) is cst.Multiply and type(source.left) is cst.List:
        listed = _initial(facts, source.left)
        return listed._replace(is_filled=listed.is_filled and (constant(facts, source.right) or 0) > 0)
    if type(source) is cst.BinaryOperation and type(source.operator) is cst.Add:
        left, right = members(facts, source.left), members(facts, source.right)
        return ListContents(left.nodes + right.nodes, left.is_all and right.is_all, left.is_filled or right.is_filled)
    if type(source) is not cst.ListComp:
        return ListContents([], False, False)
    clause: cst.CompFor | None = source.for_in
    while clause is not None and not clause.ifs and _has_items(facts, clause.iter):
        clause = clause.inner_for_in
    return ListContents([source.elt], True, clause is None)


def _only_looks(facts: Facts, node: cst.BaseExpression, access: Access) -> bool:
    parent = facts.tree.parent(node)
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    is_taken = call is not None and bool(call.op or call.qualified.startswith(("numpy.", "builtins.", "random.")))
    return access is Access.READ and (
        is_taken or type(parent) in (cst.Subscript, cst.For, cst.CompFor) or reads_only_metadata(facts, node)
    )


def _has_certainly_run(facts: Facts, node: cst.CSTNode, later: cst.CSTNode) -> bool:
    while not precedes(facts, node, later):
        loop = facts.site(node).loop
        if loop is None or not is_unconditional(facts, node) or not certainly_runs(facts, loop):
            return False
        if holds(facts, loop.node, cst.Break, cst.Continue, cst.Try):
            return False
        node = loop.node
    return True
