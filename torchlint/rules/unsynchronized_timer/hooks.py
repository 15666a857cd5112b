"""Intervals that one method starts and another ends: a callback's hooks, and a context manager."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.project import questions
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.effects.queue import leaves_work_queued
from torchlint.semantic.effects.syncs import may_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, number
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Role


def starting_method(facts: Facts, node: cst.BinaryOperation) -> Scope | None:
    """The method that read the clock first, if device work is queued at one of the readings and nothing waits."""
    end, last = facts.site(node).scope, facts.value(node.left).origin
    if end.owner is None or last is None or facts.site(last).scope is not end:
        return None
    for first in _readings(facts, end.owner, node.right):
        start = facts.site(first).scope
        if start is end or start.owner is not end.owner or not is_unconditional(facts, first):
            continue
        if (start.name, end.name) == ("__enter__", "__exit__"):
            return start if not _waits_before(facts, last) and _times_work(facts, end) else None
        are_hooks = all(each.name in names.STEP_HOOKS and each.name.startswith("on_") for each in (start, end))
        if are_hooks and follows_step(start) != follows_step(end):
            return None if _waits_before(facts, last if follows_step(end) else first) else start
    return None


def follows_step(hook: Scope) -> bool:
    """Whether the hook runs just after a step's work was launched."""
    return hook.name.endswith("_end")


def _readings(facts: Facts, owner: Class, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The readings of the clock that the expression may hold. Several methods may store one in an attribute."""
    given = [facts.value(node)]
    if given[0].origin is None and type(node) is cst.Attribute and facts.value(node.value).const is owner:
        given += owner.attributes[node.attr.value].sources.values()
    return [value.origin for value in given if value.role is Role.CLOCK and value.origin is not None]


def _waits_before(facts: Facts, reading: cst.BaseExpression) -> bool:
    tree = facts.tree
    before = tree.nodes[tree.order(facts.site(reading).scope.node) : tree.order(reading)]
    return any(may_wait(facts, part) for part in before)


def _times_work(facts: Facts, end: Scope) -> bool:
    """Whether a `with` that this `__exit__` ends leaves work queued."""
    blocks = (
        each for each in facts.tree.of(cst.With) if any(facts.value(it.item).const is end.owner for it in each.items)
    )
    return any(leaves_work_queued(facts, block) for block in blocks) or ask(
        facts, questions.ends_queued_work, number(facts, end)
    )
