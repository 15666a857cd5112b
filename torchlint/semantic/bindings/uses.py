"""Where a function reads, binds and edits each variable and attribute."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from enum import Enum, auto
from typing import NamedTuple, cast

import libcst as cst

from torchlint.knowledge import containers
from torchlint.knowledge.ops import METADATA, VIEWS, is_in_place
from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope

_GROUPS = (cst.Element, cst.StarredElement, cst.Tuple, cst.List)
_BINDERS = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.CompFor, cst.NamedExpr, cst.Del)
_DEFINERS = (cst.Param, cst.AsName, cst.FunctionDef, cst.ClassDef, cst.ImportAlias, cst.MatchAs, cst.MatchStar)


class Access(Enum):
    READ = auto()
    BIND = auto()
    """The name is given another object, or deleted. `x += y` is a BIND that also reads, and may edit."""
    EDIT = auto()
    """The object is changed in place, or is handed to a call that is made only for its effect."""


class Use(NamedTuple):
    order: int
    """When it takes effect, as an index into the tree's nodes: an assignment binds at its end."""
    node: cst.BaseExpression
    access: Access


class _Index(NamedTuple):
    uses: dict[str, list[Use]]
    changes: dict[str, list[int]]
    binds: dict[str, list[int]]


@query()
def _occurrences(facts: Facts) -> dict[str, list[int]]:
    """For each name in the file, the indices of its nodes."""
    found: dict[str, list[int]] = {}
    for order, node in zip(facts.tree.orders(cst.Name), facts.tree.of(cst.Name), strict=True):
        found.setdefault(node.value, []).append(order)
    return found


@query()
def _index(facts: Facts, scope: Scope, variable: str) -> _Index:
    """The uses of a variable and of the paths that start with it.

    Inner functions and comprehensions count as part of the function, even where they shadow its names.
    """
    index, tree = _Index({}, {}, {}), facts.tree
    orders = _occurrences(facts).get(variable, [])
    for order in orders[bisect_left(orders, tree.order(scope.node)) : bisect_right(orders, tree.last(scope.node))]:
        node, name = cast(cst.BaseExpression, tree.nodes[order]), variable
        while True:
            access, holder = access_of(facts, node)
            index.uses.setdefault(name, []).append(Use(order if holder is None else tree.last(holder), node, access))
            parent = tree.parent(node)
            if type(parent) is not cst.Attribute:
                break
            node, name = parent, f"{name}.{parent.attr.value}"
    for name, found in index.uses.items():
        found.sort(key=lambda use: (use.order, use.access is not Access.READ))
        index.changes[name] = [use.order for use in found if use.access is not Access.READ]
        index.binds[name] = [use.order for use in found if use.access is Access.BIND]
    return index


def access_of(facts: Facts, node: cst.BaseExpression) -> tuple[Access, cst.CSTNode | None]:
    """How the node is used, and the statement or call at whose end that takes effect."""
    tree = facts.tree
    current: cst.CSTNode = node
    access = Access.BIND
    while True:
        parent = tree.parent(current)
        kind = type(parent)
        if parent is None:
            break
        if kind is cst.Attribute or kind is cst.Subscript:
            access = Access.EDIT
        elif kind in _BINDERS:
            if parent.target is not current:  # type: ignore[attr-defined]
                break
            holder = tree.parent(parent) if kind is cst.AssignTarget else parent
            return access, None if kind in (cst.For, cst.CompFor) else holder
        elif kind in _DEFINERS:
            if getattr(parent, "name", None) is not current:
                break
            return access, parent if kind in (cst.FunctionDef, cst.ClassDef) else None
        elif type(parent) is cst.Call:
            name = current.attr.value if type(current) is cst.Attribute and current is not node else ""
            call = facts.call(parent)
            if is_in_place(name) or (name in containers.EDITS and not (call and call.op)):
                return Access.EDIT, parent
            if name not in VIEWS:
                break
        elif type(parent) is cst.Arg:
            return (Access.EDIT, tree.parent(parent)) if _is_edited_argument(facts, parent) else (Access.READ, None)
        elif kind not in _GROUPS:
            break
        current = parent
    return Access.READ, None


def _is_edited_argument(facts: Facts, argument: cst.Arg) -> bool:
    call = facts.call(facts.tree.parent(argument))
    if call is None:
        return False
    if argument.keyword is not None and argument.keyword.value == "out":
        return True
    is_first = call.node.args[0] is argument and call.receiver is None
    if is_in_place(call.name) or "inplace" in call.keywords:
        return is_first
    harmless = call.name in containers.EDITS or call.op or call.runs_model or call.qualified.startswith("builtins.")
    return not harmless and type(facts.tree.parent(call.node)) is cst.Expr


def uses(facts: Facts, scope: Scope, name: str, start: int = 0, end: int | None = None) -> list[Use]:
    """The uses of a variable, or of a path such as `self.total`, from `start` to `end` inclusive."""
    found = _index(facts, scope, name.partition(".")[0]).uses.get(name, [])
    stop = len(found) if end is None else bisect_right(found, end, key=lambda use: use.order)
    return found[bisect_left(found, start, key=lambda use: use.order) : stop]


def uses_under(facts: Facts, node: cst.CSTNode, name: str) -> list[Use]:
    return uses(facts, facts.site(node).scope, name, facts.tree.order(node), facts.tree.last(node))


def is_changed(facts: Facts, scope: Scope, name: str, start: int, end: int) -> bool:
    """Whether the path is bound or edited from `start` to `end`, or an object on the way to it is replaced."""
    index = _index(facts, scope, name.partition(".")[0])
    orders = index.changes.get(name, [])
    while bisect_left(orders, start) == bisect_right(orders, end):
        name = name.rpartition(".")[0]
        if not name:
            return False
        orders = index.binds.get(name, [])
    return True


def reads_only_metadata(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether this use asks only for a shape, a dtype or a device, or whether there is a value at all."""
    parent = facts.tree.parent(node)
    if type(parent) is cst.Attribute:
        return parent.attr.value in METADATA
    if type(parent) is cst.Comparison:
        return type(parent.comparisons[0].operator) in (cst.Is, cst.IsNot)
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    return call is not None and call.qualified in ("builtins.len", "builtins.isinstance")
