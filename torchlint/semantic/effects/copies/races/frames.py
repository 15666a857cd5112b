"""The flow of a walk: variables, calls, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.bindings.variables import home, owner
from torchlint.semantic.effects.copies.graph import generators
from torchlint.semantic.effects.copies.races.memory import Exit, Objects, State, Thing, Walk, either, new
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import int_literal, shape_key

_MOST_FRAMES = 8
_PLAIN_DECORATORS = ("torch.no_grad", "torch.inference_mode", "torch.autocast", "torch.amp.", "builtins.")
_SLOTS_A_STEP = 64


def variable(walk: Walk, name: cst.Name) -> tuple[Thing, str]:
    facts = walk.facts
    if name.value in facts.tables.definitions.rebound:
        scope = facts.tables.definitions.module
    else:
        scope = home(facts, owner(facts, name), name.value) or owner(facts, name)
    return walk.frames.setdefault(scope, Thing()), name.value


def call_function(walk: Walk, scope: Scope, positional: Sequence[Objects], named: Mapping[str, Objects]) -> Objects:
    if scope not in generators(walk.facts) or not _is_plain(scope):
        return enter(walk, scope, positional, named)
    return new(Thing(generator=lambda consumer: enter(walk, scope, positional, named, consumer)))


def enter(
    walk: Walk,
    scope: Scope,
    positional: Sequence[Objects],
    named: Mapping[str, Objects],
    consumer: Callable[[Objects], None] | None = None,
) -> Objects:
    """Runs a function of the file. One that is wrapped, or too deep to follow, may wait. So may an unseen consumer."""
    node, is_plain = scope.node, _is_plain(scope)
    is_too_deep = scope in walk.stack or len(walk.stack) > _MOST_FRAMES
    if is_too_deep or not is_plain:
        walk.wait()
    is_idle = not (walk.state.flights or scope in walk.involved or consumer or scope.name in names.CONSTRUCTORS)
    if is_too_deep or is_idle:
        return new()
    given = dict(zip((each.name.value for each in scope.positional()), positional, strict=False)) | dict(named)
    frame = walk.frames[scope] = Thing()
    for parameter in scope.parameters():
        default = walk.facts.value(parameter.default).const
        unknown = new(Thing(key=default if default is True or default == "cpu" else None))
        walk.state.slots[frame, parameter.name.value] = given.get(parameter.name.value, unknown)
    conditions, walk.consumers[scope] = walk.state.conditions, consumer or (lambda _: walk.wait())
    walk.stack.append(scope)
    results = _until(walk, cst.Return, lambda: walk.run_block(walk, node)).results
    walk.finished.add(walk.stack.pop())
    walk.state.conditions = conditions
    if not scope.has_inner:
        walk.state.slots = {slot: objects for slot, objects in walk.state.slots.items() if slot[0] is not frame}
    if not is_plain:
        walk.wait()
    return either(results) or new()


def _is_plain(scope: Scope) -> bool:
    is_async = type(scope.node) is cst.FunctionDef and scope.node.asynchronous is not None
    return not is_async and all(decorator.startswith(_PLAIN_DECORATORS) for decorator in scope.decorators)


def leave(walk: Walk, way: type[cst.CSTNode], result: Objects) -> None:
    for way_out in walk.exits[way][-1:]:
        way_out.states.append(walk.state)
        way_out.results.append(result)
    walk.state = State(walk.state.slots.copy(), is_live=False)


def _until(walk: Walk, way: type[cst.CSTNode], run: Callable[[], object]) -> Exit:
    """Runs code up to the place to which a `return`, `break` or `continue` in it leads."""
    walk.exits[way].append(way_out := Exit())
    run()
    walk.exits[way].pop()
    walk.state = reduce(State.join, way_out.states, walk.state)
    return way_out


def branch(
    walk: Walk,
    test: cst.BaseExpression,
    outcome: bool | None,
    then: Callable[[], object],
    otherwise: Callable[[], object] | None,
) -> None:
    if outcome is not None:
        if (arm := then if outcome else otherwise) is not None:
            arm()
        return
    before, ends = walk.state, []
    walk.step(len(before.slots) // _SLOTS_A_STEP)
    for holds, arm in ((True, then), (False, otherwise)):
        walk.state = before.fork()
        walk.state.conditions |= {(shape_key(test), holds)}
        if arm is not None:
            arm()
        ends.append(walk.state)
    if otherwise is None and ends[0].is_live and _is_interval(test):
        seldom = [flight for flight in before.flights if flight.is_exact and flight in ends[0].landed]
        ends[0].landed = ends[0].landed.difference(seldom)
        walk.seldom_landed |= dict.fromkeys(seldom, before.conditions)
    walk.state = ends[0].join(ends[1])


def _is_interval(test: cst.BaseExpression) -> bool:
    """`i % n == 0`, with a literal `n` above 1."""
    if type(test) is not cst.Comparison or type(test.comparisons[0].operator) is not cst.Equal:
        return False
    left = test.left
    is_remainder = type(left) is cst.BinaryOperation and type(left.operator) is cst.Modulo
    return type(left) is cst.BinaryOperation and is_remainder and (int_literal(left.right) or 0) > 1


def loop(walk: Walk, drive: Callable[[Callable[[Callable[[], None]], None]], object]) -> None:
    """Runs a loop whose passes `drive` starts, by handing each one's code to the function that it is given."""
    conditions, lap, passes = walk.state.conditions, walk.lap, 0

    def one_pass(run: Callable[[], None]) -> None:
        nonlocal passes
        before, walk.lap, passes = walk.state.conditions, max(walk.lap, lap + (passes > 0)), passes + 1
        _until(walk, cst.Continue, run)
        walk.state.conditions = before

    _until(walk, cst.Break, lambda: drive(one_pass))
    walk.state.conditions, walk.lap = conditions, lap


def repeat(walk: Walk, run: Callable[[], None]) -> None:
    """A second pass can only show more if the first leaves a copy in flight."""

    def drive(one_pass: Callable[[Callable[[], None]], None]) -> None:
        one_pass(run)
        if walk.state.flights:
            one_pass(run)

    loop(walk, drive)
