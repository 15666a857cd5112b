"""Whether the iterations of a loop depend on one another."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge.ops import JOINS
from torchlint.rules.element_loop.indexing import is_stored
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.uses import Access, uses_under
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, indices, names_in, path
from torchlint.values import Kind


def carries_state(facts: Facts, loop: Loop, picks: list[cst.Subscript]) -> bool:
    """Whether an iteration computes from the last one's result, other than by adding to a total."""
    stored = {path(pick.value) for pick in picks if is_stored(facts, pick)}
    for pick in picks:
        offset = any(type(index) is cst.BinaryOperation for index in indices(pick))
        reaches_back = type(facts.tree.parent(pick)) is cst.AssignTarget and _reads_other_part(facts, pick, loop)
        if path(pick.value) in stored and (offset or reaches_back):
            return True
    assigned = {
        name
        for node in facts.tree.under(loop.node)
        if type(node) is cst.AssignTarget or type(node) is cst.AugAssign
        for target in descendants(node.target)
        if (name := path(target)) and facts.value(target).kind not in (Kind.NUMBER, Kind.SEQUENCE, Kind.STRING)
    }
    return any(_is_carried(facts, loop, name) for name in assigned - names_in(loop.target))


def _reads_other_part(facts: Facts, pick: cst.Subscript, loop: Loop) -> bool:
    """Whether the loop reads a slice of the tensor that it stores into, up to its own counter."""
    for use in uses_under(facts, loop.node, path(pick.value) or ""):
        parent = facts.tree.parent(use.node)
        if type(parent) is cst.Subscript and use.access is Access.READ:
            slices = [part for part in parent.slice if type(part.slice) is cst.Slice]
            if any(names_in(part) & names_in(loop.target) for part in slices):
                return True
    return False


def _is_carried(facts: Facts, loop: Loop, name: str) -> bool:
    found = uses_under(facts, loop.node, name)
    binds = [use for use in found if use.access is Access.BIND]
    reads = [use for use in found if use.access is Access.READ and not _only_accumulates(facts, use.node, name)]
    if not binds or not reads:
        return False
    first, statement = binds[0], facts.tree.statement(binds[0].node)
    if reads[0].order <= first.order or type(statement) is cst.AugAssign:
        return True
    # One assignment under a condition leaves an earlier iteration's value in place when it is skipped.
    return len(binds) == 1 and type(statement) is cst.Assign and not precedes(facts, first.node, reads[0].node)


def _only_accumulates(facts: Facts, node: cst.BaseExpression, name: str) -> bool:
    """Whether this read is the old total in `x = x + ...` or `x = cat([x, ...])`."""
    statement = facts.tree.statement(node)
    if type(statement) is not cst.Assign or path(statement.targets[0].target) != name:
        return False
    value, call = statement.value, facts.call(statement.value)
    if type(value) is cst.BinaryOperation:
        return type(value.operator) is cst.Add and node in (value.left, value.right)
    return call is not None and call.op in JOINS and type(facts.tree.parent(node)) is cst.Element
