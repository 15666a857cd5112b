"""What each function does to the device's queue of work."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import names, ops
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.semantic.effects.syncs import may_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import call_does
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_backward, is_optimizer_step
from torchlint.values import Kind, Place, Role


class Effect(Enum):
    QUEUES = auto()
    WAITS = auto()
    UNSEEN = auto()
    """Code in another file runs: it may do either, or outlast the queue."""


class Event(NamedTuple):
    order: int
    effect: Effect
    node: cst.CSTNode


@query()
def events(facts: Facts, scope: Scope) -> list[Event]:
    """What the function does to the device's queue, in the order of its text."""
    found = []
    for node in facts.tree.under(scope.node):
        if isinstance(node, (cst.BaseExpression, cst.FormattedStringExpression)) and type(node) is not cst.Name:
            site = facts.site(node)
            if site.scope is scope and site.cooling is None:
                found += [Event(facts.tree.last(node), effect, node) for effect in _effects(facts, node)]
    return sorted(found, key=lambda event: (event.order, -facts.tree.order(event.node)))


def _effects(facts: Facts, node: cst.CSTNode) -> list[Effect]:
    if may_wait(facts, node):
        return [Effect.WAITS]
    call, value = facts.call(node), facts.value(node)
    if call is None:
        computes = type(node) is cst.BinaryOperation and value.kind is Kind.TENSOR and value.place is Place.DEVICE
        return [Effect.QUEUES] if computes else []
    if call.runs_model:
        return [Effect.UNSEEN if call.name == "generate" else Effect.QUEUES] if value.place is not Place.HOST else []
    if is_backward(call) or is_optimizer_step(facts, call):
        return [Effect.QUEUES] if facts.value(call.receiver).place is not Place.HOST else []
    if call.callees and _bottoms_out(facts, call.callees[0]):
        inner = events(facts, call.callees[0])
        waits = [Effect.WAITS] if any(event.effect is Effect.WAITS for event in inner) else []
        return waits + [event.effect for event in inner[-1:]]
    if call.op:
        launches = call.op not in ops.VIEWS and call.op not in ops.NO_KERNEL and not facts.conversion(node)
        return [Effect.QUEUES] if launches and value.kind is Kind.TENSOR and value.place is Place.DEVICE else []
    if call_does(facts, call, Effects.WAITS):
        return [Effect.WAITS, Effect.UNSEEN]
    is_quick = call.name in names.BOOKKEEPING or call.qualified.startswith(("builtins.", "torch.", "math.", "tqdm."))
    return [] if is_quick or value.role is Role.CLOCK else [Effect.UNSEEN]


@query(False)
def _bottoms_out(facts: Facts, scope: Scope) -> bool:
    """False if the function leads to a recursion, in which no event is certainly the last."""
    return all(_bottoms_out(facts, call.callees[0]) for call in facts.calls_in(scope) if call.callees)


def events_between(facts: Facts, scope: Scope, first: int, last: int) -> list[Event]:
    found = events(facts, scope)
    return found[bisect_left(found, first, key=_order) : bisect_right(found, last, key=_order)]


def last_event_between(facts: Facts, scope: Scope, first: int, last: int) -> Event | None:
    found = events(facts, scope)
    stop = bisect_right(found, last, key=_order)
    return found[stop - 1] if stop and found[stop - 1].order >= first else None


def leaves_work_queued(facts: Facts, block: cst.With) -> bool:
    """Whether the last thing that the block does is to launch work on what is known to be a GPU."""
    tree = facts.tree
    if not any(facts.value(node).place is Place.DEVICE for node in tree.under(block.body)):
        return False
    last = last_event_between(facts, facts.site(block).scope, tree.order(block.body), tree.last(block))
    return last is not None and last.effect is Effect.QUEUES and facts.value(last.node).place is Place.DEVICE


def _order(event: Event) -> int:
    return event.order
