"""How often code runs, and why that is believed."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.facts import Facts, remembered
from torchlint.semantic.heat.steps import Pace, holds_step_loop, pace, takes_step
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Cooling, Loop, Site


class Level(IntEnum):
    NEVER = 0
    """Tests, error paths and what the `cold` setting names: no loop in them counts."""
    COLD = 1
    """Once, or now and then."""
    UNKNOWN = 2
    LOOP = 3
    """On every iteration of a loop that is not known to make steps."""
    STEP = 4


class Heat(NamedTuple):
    level: Level
    cause: Loop | Scope | None = None
    """The loop, or the per-step function."""
    through: Scope | None = None
    """The function that holds the code, if `cause` calls it."""
    depth: int = 0
    """How many calls lead here from `cause`. Of several causes the nearest is told, which ends a recursion."""

    @property
    def is_hot(self) -> bool:
        return self.level >= Level.LOOP

    @property
    def is_cold(self) -> bool:
        return self.level <= Level.COLD


_NEVER, _COLD, _UNKNOWN = Heat(Level.NEVER), Heat(Level.COLD), Heat(Level.UNKNOWN)


def heat(facts: Facts, node: cst.CSTNode) -> Heat:
    return site_heat(facts, facts.site(node))


def site_heat(facts: Facts, site: Site) -> Heat:
    if site.cooling is Cooling.ASIDE:
        return _NEVER
    if site.loop is not None and site.cooling is Cooling.EXIT:
        return site_heat(facts, site.loop.site)
    around = scope_heat(facts, site.scope) if site.loop is None else loop_heat(facts, site.loop)
    return _COLD if site.cooling is not None and around.level > Level.COLD else around


@remembered(_NEVER)
def loop_heat(facts: Facts, loop: Loop) -> Heat:
    """The heat of a loop's body."""
    outer, loop_pace = site_heat(facts, loop.site), pace(facts, loop)
    if outer.level is Level.NEVER:
        return outer
    if loop_pace is Pace.STEP and (outer.level is not Level.STEP or outer.depth):
        return Heat(Level.STEP, loop)
    if outer.level is Level.STEP or loop_pace is Pace.SHORT:
        return outer
    if loop_pace is Pace.EPOCH or outer.is_cold:
        return _COLD
    return Heat(Level.LOOP, loop)


@remembered(_NEVER)
def scope_heat(facts: Facts, scope: Scope) -> Heat:
    if scope.parent is None:
        return _NEVER if facts.is_test_file else _UNKNOWN
    if conventions.matches(scope, facts.options.cold):
        return _NEVER
    if conventions.matches(scope, facts.options.hot):
        return Heat(Level.STEP, scope)
    if in_test(facts, scope) or conventions.is_debugging(scope, facts.filename):
        return _NEVER
    if conventions.runs_once(scope) or conventions.prepares_data(scope) or converts_weights(facts):
        return _COLD
    # Around a loop of steps, as in a pipeline's `__call__`, the rest of the function runs once a run.
    makes_steps = "forward" not in scope.name and holds_step_loop(facts, scope, scope.name != "__call__")
    if conventions.runs_per_step(scope) and (not makes_steps or scope.name.endswith("step")):
        return Heat(Level.STEP, scope)
    callers = facts.callers(scope)
    if any(call.name in names.HOOK_REGISTRARS for call in callers) or (
        not callers and not makes_steps and takes_step(facts, scope)
    ):
        return Heat(Level.STEP, scope)
    is_set_up = conventions.is_set_up(scope)
    if is_set_up and not conventions.may_compute(scope):
        # Whatever condition stands before `save_checkpoint()` is one that seldom holds.
        callers = [call for call in callers if is_unconditional(facts, call.node)]
    heats = [site_heat(facts, call.site) for call in callers]
    if all(call.site.scope is scope for call in callers) or not _has_way_in(facts, scope):
        heats.append(_UNKNOWN)  # Its callers are in other files.
    hottest = max(heats, key=lambda found: (found.level, -found.depth))
    if (is_set_up or makes_steps) and hottest.level is not Level.STEP:
        return _COLD if is_set_up else _UNKNOWN
    if hottest.level is Level.STEP or (hottest.level is Level.LOOP and scope.is_private and hottest.through is None):
        return hottest._replace(through=scope, depth=hottest.depth + 1)
    return _COLD if hottest.is_cold else _UNKNOWN


@remembered(False)
def _has_way_in(facts: Facts, scope: Scope) -> bool:
    """False if only functions that call each other lead to it."""
    callers = [call.site.scope for call in facts.callers(scope) if call.site.scope is not scope]
    return not callers or any(_has_way_in(facts, caller) for caller in callers)


def in_test(facts: Facts, scope: Scope | None) -> bool:
    while scope is not None and scope.parent is not None:
        if conventions.is_test(scope):
            return True
        scope = scope.parent
    return facts.is_test_file


def converts_weights(facts: Facts) -> bool:
    return conventions.is_conversion_file(facts.filename)


def explain(facts: Facts, found: Heat) -> str:
    """Why the code is hot, as a sentence; nothing if it is not."""
    cause = found.cause
    if isinstance(cause, Loop):
        kind = "step" if found.level is Level.STEP else "iteration"
        noun = "loop" if isinstance(cause.node, (cst.For, cst.While)) else "comprehension"
        where = f"`{cause.site.scope.title}`" if cause.site.scope.parent else "the top level"
        if found.through is not None:
            return f"`{found.through.title}` is called on every {kind} of a {noun} in {where}"
        return f"It runs on every {kind} of the {noun} around it"
    if cause is None:
        return ""
    if found.through is not None:
        return f"`{found.through.title}` is called from `{cause.title}`, which runs on every step"
    return f"`{cause.title}` runs on every step"
