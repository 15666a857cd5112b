"""Whether device work is still queued when a wall clock is read."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.facts import Facts, remembered
from torchlint.analysis.scopes import Scope
from torchlint.analysis.sites import Loop
from torchlint.analysis.steps import Pace, holds_step_loop, is_backward, is_optimizer_step, pace, reads_loader
from torchlint.analysis.syncs import may_wait
from torchlint.analysis.torch_table import FACTORIES, LIKE_FACTORIES, VIEWS
from torchlint.analysis.values import Kind, Place, Role

_BOOKKEEPING = frozenset({"append", "zero_grad", "step", "update", "eval", "train", "format", "record"})


class Effect(Enum):
    QUEUES = auto()
    WAITS = auto()
    UNSEEN = auto()
    """Code in another file runs: it may do either, or outlast the queue."""


class Event(NamedTuple):
    order: int
    effect: Effect
    node: cst.CSTNode


class _Marks(NamedTuple):
    """The orders of some of a function's events, so that an interval is judged without going through it."""

    waits: list[int]
    paced: list[int]
    """In a loop that waits as it goes, or a call of a function that holds a loop of steps."""
    by_loop: dict[Loop, list[int]]
    """Those of `paced` that are no such calls, by the innermost such loop."""


class Flaw(NamedTuple):
    at_start: bool
    reading: cst.BaseExpression
    """The reading of the clock that needs a sync before it."""
    work: cst.CSTNode


def interval_flaw(facts: Facts, node: cst.BinaryOperation) -> Flaw | None:
    """What is wrong with `end - start`, if both are readings of a wall clock in this function."""
    readings = [facts.value(side) for side in (node.right, node.left)]
    start, end = (facts.call(reading.origin) if reading.role is Role.CLOCK else None for reading in readings)
    scope, tree = facts.site(node).scope, facts.tree
    if start is None or end is None or not (start.site.scope is end.site.scope is scope) or not _uses_device(facts):
        return None
    first, last = tree.last(start.node), tree.last(end.node)
    final = _last_between(facts, scope, first + 1, last)
    if final is None or _spans_epoch(facts, start, first + 1, last):
        return None
    if final.effect is Effect.QUEUES:
        return Flaw(False, end.node, final.node)
    before = _last_before(facts, start)
    waits = _count(_marks(facts, scope).waits, first + 1, last)
    if not waits or before is None or before.effect is not Effect.QUEUES:
        return None
    maker = facts.call(before.node)
    is_trifle = maker is not None and maker.op in FACTORIES | LIKE_FACTORIES
    return None if is_trifle else Flaw(True, start.node, before.node)


def is_timed(facts: Facts, call: Call) -> bool:
    """Whether the call's function, or the loop around it, reads a clock or times events."""
    loop = call.site.loop
    return _reads_clock(facts, call.site.scope if loop is None else loop) or _times_events(facts, call.site.scope)


@remembered(False)
def _times_events(facts: Facts, scope: Scope) -> bool:
    return any(call.name == "elapsed_time" for call in facts.calls_in(scope))


@remembered(False)
def _reads_clock(facts: Facts, where: Scope | Loop) -> bool:
    return any(
        facts.value(call.node).role is Role.CLOCK or call.name in ("elapsed_time", "perf_counter", "timer")
        for call in facts.calls_in(where)
    )


@remembered()
def _uses_device(facts: Facts) -> bool:
    return any(
        facts.value(call.node).place is Place.DEVICE or call.qualified.startswith("torch.cuda.")
        for call in facts.tables.calls.values()
    )


@remembered(())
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
    if call.callees:
        inner = events(facts, call.callees[0])
        waits = [Effect.WAITS] if any(event.effect is Effect.WAITS for event in inner) else []
        return waits + [event.effect for event in inner[-1:]]
    if call.op:
        launches = call.op not in VIEWS and not facts.conversion(node) and not call.op.startswith("empty")
        return [Effect.QUEUES] if launches and value.kind is Kind.TENSOR and value.place is Place.DEVICE else []
    is_quick = call.name in _BOOKKEEPING or call.qualified.startswith(("builtins.", "torch.", "math.", "tqdm."))
    return [] if is_quick or value.role is Role.CLOCK else [Effect.UNSEEN]


def _between(facts: Facts, scope: Scope, first: int, last: int) -> list[Event]:
    found = events(facts, scope)
    return found[bisect_left(found, first, key=_order) : bisect_right(found, last, key=_order)]


def _last_between(facts: Facts, scope: Scope, first: int, last: int) -> Event | None:
    found = events(facts, scope)
    stop = bisect_right(found, last, key=_order)
    return found[stop - 1] if stop and found[stop - 1].order >= first else None


def _count(orders: list[int], first: int, last: int) -> int:
    return bisect_right(orders, last) - bisect_left(orders, first)


def _order(event: Event) -> int:
    return event.order


def _last_before(facts: Facts, reading: Call) -> Event | None:
    """The event before a reading. At the top of a loop, that is the last one of the iteration before."""
    scope, loop, order = reading.site.scope, reading.site.loop, facts.tree.last(reading.node)
    if loop is None:
        return _last_between(facts, scope, 0, order)
    first, last = facts.tree.order(loop.node), facts.tree.last(loop.node)
    return _last_between(facts, scope, first, order) or _last_between(facts, scope, order, last)


def _spans_epoch(facts: Facts, start: Call, first: int, last: int) -> bool:
    """Whether the interval holds a whole loop that waits as it goes, so that one step at most is missed."""
    marks = _marks(facts, start.site.scope)
    in_loops_around = sum(_count(marks.by_loop.get(loop, []), first, last) for loop in start.site.loops())
    return _count(marks.paced, first, last) > in_loops_around


@remembered()
def _marks(facts: Facts, scope: Scope) -> _Marks:
    marks = _Marks([], [], {})
    for order, effect, node in events(facts, scope):
        if effect is Effect.WAITS:
            marks.waits.append(order)
        call = facts.call(node)
        if call is not None and not call.runs_model and any(holds_step_loop(facts, c, True) for c in call.callees):
            marks.paced.append(order)
            continue
        for loop in facts.site(node).loops():
            if effect is not Effect.QUEUES or reads_loader(facts, loop) or pace(facts, loop) is Pace.EPOCH:
                marks.paced.append(order)
                marks.by_loop.setdefault(loop, []).append(order)
                break
    return marks


def profiled_work(facts: Facts, profiler: Call) -> bool:
    """Whether work that is known to be on a device runs in the profiler's `with` block, or else after it is made."""
    statement, scope = facts.tree.statement(profiler.node), profiler.site.scope
    last = facts.tree.last(statement if type(statement) is cst.With else scope.node)
    return any(
        facts.value(event.node).place is Place.DEVICE
        for event in _between(facts, scope, facts.tree.last(profiler.node), last)
    )
