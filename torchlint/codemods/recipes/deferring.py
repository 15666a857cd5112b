"""What a loop does to one variable on every iteration is collected in a list, and done once after the loop."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from torchlint.analysis.facts import Facts
from torchlint.analysis.sites import Loop
from torchlint.analysis.syntax import only_index, path, shape_key
from torchlint.analysis.usage import uses_under
from torchlint.analysis.values import Kind
from torchlint.codemods.proofs.edits import is_edited, steps_optimizer
from torchlint.codemods.proofs.effects import acts_between, holds
from torchlint.codemods.proofs.memory import is_new, may_share, roots
from torchlint.codemods.proofs.variables import is_bound_before, is_private, owner


def deferrable_loop(
    facts: Facts, store: cst.BaseExpression, is_expected: Callable[[cst.BaseExpression], bool], restarts: bool = False
) -> Loop | None:
    """The outermost loop around `store` during which nothing can see that it lags behind.

    `is_expected` says which of its uses the caller rewrites, or knows not to mind. One that `restarts` on the innermost
    loop's first iteration needs no value before it, and belongs to no outer loop.
    """
    found = None
    for loop in facts.site(store).loops()[: 1 if restarts else None]:
        if not isinstance(loop.node, (cst.For, cst.While)) or loop.node.orelse is not None:
            break
        has_value = restarts or type(store) is not cst.Name or is_bound_before(facts, store, loop.node)
        if not has_value or not _is_unobserved(facts, store, loop, is_expected):
            break
        found = loop
    # A handler, or the code after it, would see the variable without what the loop had collected.
    return None if found is None or _is_guarded(facts, found.node) else found


def needs_copy(facts: Facts, part: cst.BaseExpression, loop: Loop) -> bool:
    """Whether a tensor that is kept for after the loop may have changed by then, as a reused buffer does."""
    start, end = facts.tree.order(loop.node), facts.tree.last(loop.node)
    if is_new(facts, part, loop.node.body):  # type: ignore[union-attr]
        return is_edited(facts, part, facts.tree.last(part), end) or _is_carried_over(facts, part, start)
    if is_edited(facts, part, start, end) or steps_optimizer(facts, part, start, end):
        return True
    return acts_between(facts, part, start, end) and any(isinstance(root, str) for root in roots(facts, part))


def _is_carried_over(facts: Facts, part: cst.BaseExpression, start: int) -> bool:
    """A variable that an earlier iteration filled may be edited further up in the next one."""
    return type(part) is not cst.Call and is_edited(facts, part, start, facts.tree.last(part))


def _is_unobserved(
    facts: Facts, store: cst.BaseExpression, loop: Loop, is_expected: Callable[[cst.BaseExpression], bool]
) -> bool:
    scope = owner(facts, store)
    if type(store) is cst.Name:
        found = uses_under(facts, loop.node, store.value)
        return is_private(facts, scope, store.value) and all(is_expected(use.node) for use in found)
    holder = store.value if isinstance(store, (cst.Attribute, cst.Subscript)) else None
    if type(holder) is not cst.Name or _field(store) is None or not is_bound_before(facts, holder, loop.node):
        return False
    if holds(facts, loop.node, cst.Return, cst.Raise, cst.Yield, cst.Await):
        return False
    if type(store) is cst.Subscript and not is_private(facts, scope, holder.value):
        return False
    if any(may_share(facts, holder, name) for name in _other_variables(facts, loop, holder.value)):
        return False
    for use in uses_under(facts, loop.node, holder.value):
        member = facts.tree.parent(use.node)
        if not isinstance(member, type(store)) or _field(member) is None:
            return False
        if not (is_expected(member) if _field(member) == _field(store) else _cannot_look(facts, member)):
            return False
    return True


def _other_variables(facts: Facts, loop: Loop, name: str) -> list[cst.Name]:
    """Those that may hold an object with fields."""
    found = (node for node in facts.tree.under(loop.node) if type(node) is cst.Name and node.value != name)
    return [node for node in found if not facts.value(node).tensor_like]


def _field(node: cst.CSTNode) -> str | None:
    if type(node) is cst.Attribute:
        return node.attr.value
    key = only_index(node) if type(node) is cst.Subscript else None
    return key.raw_value if type(key) is cst.SimpleString else None


def _cannot_look(facts: Facts, member: cst.CSTNode) -> bool:
    """Another field of the same object cannot see this one. A method or a property can."""
    if type(member) is not cst.Attribute:
        return True
    methods = getattr(facts.value(member.value).const, "method", None)
    if methods is not None and methods(member.attr.value) is not None:
        return False
    call = facts.call(facts.tree.parent(member))
    return call is None or (call.runs_model and facts.value(member).kind is not Kind.FUNCTION)


def _is_guarded(facts: Facts, node: cst.CSTNode) -> bool:
    for outer in facts.tree.ancestors(node):
        if type(outer) is cst.FunctionDef:
            break
        if isinstance(outer, (cst.Try, cst.TryStar)):
            return True
        if type(outer) is cst.With and any(getattr(facts.call(i.item), "name", "") == "suppress" for i in outer.items):
            return True
    return False


def is_same_place(first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
    return path(first) == path(second) if path(first) else shape_key(first) == shape_key(second)
