"""`module.visit(rule)`, by way of the tree's index: it goes only to the nodes that the rule has methods for."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import libcst as cst

from torchlint.rules import Rule
from torchlint.syntax.tree import Tree, is_indexed

_DISPATCHERS = ("on_visit", "on_leave", "on_visit_attribute", "on_leave_attribute")


class _Interest(NamedTuple):
    kinds: frozenset[type[cst.CSTNode]]
    left: frozenset[type[cst.CSTNode]]
    """Those with a `leave_` method."""


def walk(tree: Tree, rule: Rule) -> None:
    interest = _interest(type(rule))
    if interest is None:
        tree.module.visit(rule)
        return
    entered: list[cst.CSTNode] = []
    visits = {kind: getattr(rule, f"visit_{kind.__name__}") for kind in interest.kinds}
    skipped = -1
    for order in tree.orders(*interest.kinds) if rule.on_visit(tree.module) else ():
        if order <= skipped:
            continue
        node = tree.nodes[order]
        while entered and not tree.contains(entered[-1], node):
            rule.on_leave(entered.pop())
        if visits[type(node)](node) is False:
            skipped = tree.last(node)
        if type(node) in interest.left:
            entered.append(node)
    for node in (*reversed(entered), tree.module):
        rule.on_leave(node)


@cache
def _interest(rule: type[Rule]) -> _Interest | None:
    """None if the rule looks at what the index leaves out, such as comments, operators or one field of a node."""
    kinds, left = set(), set()
    for name in {name for base in rule.__mro__ if base not in Rule.__mro__ for name in vars(base)}:
        verb, _, kind_name = name.partition("_")
        if name in _DISPATCHERS:
            return None
        if verb in ("visit", "leave") and kind_name != "Module":
            kind = getattr(cst, kind_name, None)
            if kind is None or not is_indexed(kind):
                return None
            kinds.add(kind)
            if verb == "leave":
                left.add(kind)
    return _Interest(frozenset(kinds), frozenset(left))
