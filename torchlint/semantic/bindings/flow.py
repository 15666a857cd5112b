"""Which code has certainly run when other code runs."""

from __future__ import annotations

import libcst as cst

from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import COMPREHENSIONS

_BRANCHING = (
    *(cst.IndentedBlock, cst.SimpleStatementSuite, cst.IfExp, cst.BooleanOperation, cst.If, cst.Assert, cst.Lambda),
    *COMPREHENSIONS,
)


def branch_of(facts: Facts, node: cst.CSTNode) -> cst.CSTNode:
    """The innermost part of the code that runs the node whenever it runs at all, early exits aside."""
    tree = facts.tree
    for parent, child in tree.climb(node, *_BRANCHING):
        kind = type(parent)
        if kind is cst.IndentedBlock or kind is cst.SimpleStatementSuite:
            if type(tree.parent(parent)) is not cst.With:
                return parent
        elif (
            (type(parent) is cst.IfExp and child is not parent.test)
            or (type(parent) is cst.BooleanOperation and child is parent.right)
            or (type(parent) is cst.If and child is parent.orelse)
            or (type(parent) is cst.Assert and child is parent.msg)
            or kind in (cst.Lambda, *COMPREHENSIONS)
        ):
            return child
    return tree.module


def precedes(facts: Facts, first: cst.CSTNode, second: cst.CSTNode) -> bool:
    """Whether `first` has run whenever `second` runs."""
    tree = facts.tree
    return tree.last(first) < tree.order(second) and tree.contains(branch_of(facts, first), second)


def is_unconditional(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node runs on every pass through its innermost loop or its function, early exits aside."""
    site, branch = facts.site(node), branch_of(facts, node)
    holder = facts.tree.parent(branch)
    while type(holder) is cst.Try and branch is holder.body:
        branch = branch_of(facts, holder)
        holder = facts.tree.parent(branch)
    return holder is None or holder is (site.loop.node if site.loop else site.scope.node)


def runs_on_every_pass(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it is unconditional, and no earlier `continue`, `return` or filter can pass it by."""
    site = facts.site(node)
    first = _first_exits(facts).get(site.loop or site.scope)
    clause = getattr(site.loop and site.loop.node, "for_in", None)
    while clause is not None:
        if clause.ifs:
            return False
        clause = clause.inner_for_in
    return is_unconditional(facts, node) and (first is None or facts.tree.order(node) <= facts.tree.last(first))


@query()
def _first_exits(facts: Facts) -> dict[object, cst.CSTNode]:
    """The first `continue` of each loop, and the first `return` of each function."""
    exits: list[cst.CSTNode] = [*facts.tree.of(cst.Continue), *facts.tree.of(cst.Return)]
    sites = ((facts.site(node), node) for node in reversed(exits))
    return {site.loop if type(node) is cst.Continue else site.scope: node for site, node in sites}
