"""Whether device work is still queued when a wall clock is read."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.ops import FACTORIES, LIKE_FACTORIES
from torchlint.project.loops import Pace
from torchlint.queries import query
from torchlint.semantic.effects.queue import Effect, Event, events, last_event_between
from torchlint.semantic.effects.syncs import may_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import holds_step_loop, pace, reads_loader
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.values import Place, Role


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
    final = last_event_between(facts, scope, first + 1, last)
    if final is None or _spans_epoch(facts, start, first + 1, last):
        return None
    if final.effect is Effect.QUEUES:
        is_sound = _waits_in_its_branch(facts, end) or _only_trails(facts, final)
        return None if is_sound else Flaw(False, end.node, final.node)
    before = _last_before(facts, start)
    waits = _count(_marks(facts, scope).waits, first + 1, last)
    if not waits or before is None or before.effect is not Effect.QUEUES:
        return None
    maker = facts.call(before.node)
    is_trifle = maker is not None and maker.op in FACTORIES | LIKE_FACTORIES
    return None if is_trifle else Flaw(True, start.node, before.node)


def _only_trails(facts: Facts, final: Event) -> bool:
    """Whether the last work is that of a helper which waits as it goes, so that only its last few ops are missed."""
    waits = _marks(facts, facts.site(final.node).scope).waits
    return bool(_count(waits, final.order, final.order))


def _waits_in_its_branch(facts: Facts, reading: Call) -> bool:
    """What stands in a rare branch is no event, but it counts for a reading in the same branch."""
    tree = facts.tree
    branch = next((child for _, child in tree.climb(reading.node, cst.If)), None) if reading.site.cooling else None
    before = tree.nodes[tree.order(branch) : tree.order(reading.node)] if branch else ()
    return any(may_wait(facts, node) for node in before)


@query()
def _uses_device(facts: Facts) -> bool:
    return any(
        facts.value(call.node).place is Place.DEVICE or call.qualified.startswith("torch.cuda.")
        for call in facts.tables.calls.values()
    )


def _count(orders: list[int], first: int, last: int) -> int:
    return bisect_right(orders, last) - bisect_left(orders, first)


def _last_before(facts: Facts, reading: Call) -> Event | None:
    """The event before a reading. At the top of a loop, that is the last one of the iteration before."""
    scope, loop, order = reading.site.scope, reading.site.loop, facts.tree.last(reading.node)
    if reading.site.cooling is not None:
        return None  # What stands before it in its branch is no event.
    if loop is None:
        return last_event_between(facts, scope, 0, order)
    first, last = facts.tree.order(loop.node), facts.tree.last(loop.node)
    return last_event_between(facts, scope, first, order) or last_event_between(facts, scope, order, last)


def _spans_epoch(facts: Facts, start: Call, first: int, last: int) -> bool:
    """Whether the interval holds a whole loop that waits as it goes, so that one step at most is missed."""
    marks = _marks(facts, start.site.scope)
    in_loops_around = sum(_count(marks.by_loop.get(loop, []), first, last) for loop in start.site.loops())
    return _count(marks.paced, first, last) > in_loops_around


@query()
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
