"""Whether an expression keeps its value over a stretch of code."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge.ops import METADATA, VIEWS
from torchlint.queries import query
from torchlint.semantic.bindings.uses import _index, is_changed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import trains
from torchlint.semantic.model.scopes import Class
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import path
from torchlint.syntax.tree import children
from torchlint.values import Grad, Kind, Role

_PURE_BUILTINS = frozenset({"builtins.len", "builtins.int", "builtins.float", "builtins.min", "builtins.max"})


def inputs(facts: Facts, node: cst.CSTNode) -> list[cst.BaseExpression] | None:
    """The variables and paths that an expression is made of; None if it may differ when they do not."""
    found: list[cst.BaseExpression] = []
    stack = [node]
    while stack:
        current = stack.pop()
        if type(current) is cst.Call:
            call = facts.call(current)
            if call is None or not (call.op in VIEWS or call.name in METADATA or call.qualified in _PURE_BUILTINS):
                return None
            stack += [*call.operands, *call.keywords.values()]
        elif type(current) is cst.Attribute and current.attr.value in METADATA:
            stack.append(current.value)
        elif isinstance(current, (cst.Name, cst.Attribute)) and path(current):
            found.append(current)
        elif isinstance(current, (cst.NamedExpr, cst.Await, cst.Yield, cst.Lambda, cst.BaseComp)):
            return None
        else:
            stack += children(current)
    return found


def is_unchanged(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether the expression gives the same value all the way from `start` to `end`."""
    scope, parts = facts.site(node).scope, inputs(facts, node)
    return parts is not None and not any(is_changed(facts, scope, path(part) or "", start, end) for part in parts)


def is_invariant(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether the expression gives the same value on every iteration."""
    if not is_unchanged(facts, node, facts.tree.order(loop.node), facts.tree.last(loop.node)):
        return False
    for part in inputs(facts, node) or ():
        value = facts.value(part)
        if (value.role is Role.STATE or value.grad is Grad.LIKELY) and trains(facts, loop):
            return False
        is_fixed = value.kind in (Kind.IMPORT, Kind.DTYPE, Kind.DEVICE)
        if type(part) is cst.Attribute and not is_fixed and not is_set_once(facts, part):
            return False
    return True


def is_set_once(facts: Facts, attribute: cst.Attribute) -> bool:
    """Whether this is an attribute that its class, which is in this file, changes only in `__init__`."""
    cls = facts.value(attribute.value).const
    name = f"self.{attribute.attr.value}"
    return (
        isinstance(cls, Class)
        and cls.method(attribute.attr.value) is None
        and name not in _changed_attributes(facts, cls)
        and facts.value(attribute).kind is not Kind.FUNCTION
    )


@query()
def _changed_attributes(facts: Facts, cls: Class) -> set[str]:
    methods = [method for owner in (cls, *cls.ancestors) for method in owner.methods.values()]
    return {
        name
        for method in methods
        if method.name != "__init__"
        for name, orders in _index(facts, method, "self").changes.items()
        if orders
    }
