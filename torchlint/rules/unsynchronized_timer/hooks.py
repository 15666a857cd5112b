"""Intervals that one method starts and another ends: a callback's hooks, and a context manager."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.effects.queue import Effect, last_event_between
from torchlint.semantic.effects.syncs import may_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Place, Role


def starting_method(facts: Facts, node: cst.BinaryOperation) -> Scope | None:
    """The method that read the clock first, if device work runs between the two and nothing waits for it."""
    end = facts.site(node).scope
    first, last = (facts.value(side) for side in (node.right, node.left))
    if end.owner is None or first.role is not Role.CLOCK or first.origin is None or last.origin is None:
        return None
    start = facts.site(first.origin).scope
    if start is end or start.owner is not end.owner or not is_unconditional(facts, first.origin):
        return None
    before = facts.tree.nodes[facts.tree.order(end.node) : facts.tree.order(last.origin)]
    if any(may_wait(facts, part) for part in before) or facts.site(last.origin).scope is not end:
        return None
    if (start.name, end.name) == ("__enter__", "__exit__"):
        return start if _times_work(facts, end.owner) else None
    is_pair = all(each.name in names.STEP_HOOKS and each.name.startswith("on_") for each in (start, end))
    return start if is_pair and end.name.endswith("_end") and not start.name.endswith("_end") else None


def _times_work(facts: Facts, timer: Class) -> bool:
    """Whether a `with` of this file leaves work queued as it ends."""
    for block in facts.tree.of(cst.With):
        if any(facts.value(item.item).const is timer for item in block.items):
            last = last_event_between(
                facts, facts.site(block).scope, facts.tree.order(block.body), facts.tree.last(block)
            )
            if last is not None and last.effect is Effect.QUEUES and facts.value(last.node).place is Place.DEVICE:
                return True
    return False
