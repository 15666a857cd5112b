"""Walks statements: assignments, branches, loops and the ways out of them."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from torchlint.semantic.effects.copies.races.expressions import assign, evaluate, iterate, truth
from torchlint.semantic.effects.copies.races.frames import branch, leave, repeat
from torchlint.semantic.effects.copies.races.memory import Walk, is_memory, new
from torchlint.syntax.nodes import small_statements


def run_block(walk: Walk, block: cst.CSTNode) -> None:
    """Runs a module, a suite, or the `else`, `finally` or handler that holds one."""
    while not isinstance(block, (cst.Module, cst.BaseSuite)):
        block = block.body  # type: ignore[attr-defined]
    for statement in small_statements(block):  # type: ignore[arg-type]
        if walk.state.is_live:
            walk.step()
            _run(walk, statement)


def _run(walk: Walk, node: cst.CSTNode) -> None:
    match node:
        case cst.Expr():
            evaluate(walk, node.value)
        case cst.Assign():
            objects = evaluate(walk, node.value)
            for each in node.targets:
                assign(walk, each.target, objects, node.value)
        case cst.AnnAssign(value=cst.BaseExpression() as value):
            assign(walk, node.target, evaluate(walk, value), value)
        case cst.AugAssign():
            _update(walk, node)
        case cst.Assert():
            truth(walk, node.test)
        case cst.Return():
            leave(walk, cst.Return, evaluate(walk, node.value))
        case cst.Break() | cst.Continue():
            leave(walk, type(node), ())
        case cst.Raise():
            walk.state.is_live = False
        case cst.If():
            _choose(walk, node)
        case cst.For():
            iterate(walk, node.target, node.iter, lambda: run_block(walk, node.body))
            _run_all(walk, [node.orelse])
        case cst.While():
            repeat(walk, lambda: _pass_of_while(walk, node))
            truth(walk, node.test)
            _run_all(walk, [node.orelse])
        case cst.With():
            _within(walk, node)
        case cst.Try() | cst.TryStar():
            _run_then(walk, [node.body, node.orelse], node.finalbody)
        case cst.Match():
            evaluate(walk, node.subject)
            before, after = walk.state, walk.state
            for case in node.cases:
                walk.state = before.fork()
                walk.state.conditions |= {(id(case), True)}
                run_block(walk, case)
                after = after.join(walk.state)
            walk.state = after


def _run_all(walk: Walk, blocks: Iterable[cst.CSTNode | None]) -> None:
    for block in filter(None, blocks):
        run_block(walk, block)


def _update(walk: Walk, node: cst.AugAssign) -> None:
    target, value = evaluate(walk, node.target), evaluate(walk, node.value)
    if any(part.thing.is_container for part in target):
        for part in target:
            part.thing.is_uniform = False
        walk.put(target, -1, walk.items(value))
        return
    walk.touch(node, value)
    if is_memory(target):
        walk.touch(node, target, edits=True)
    elif type(node.target) is not cst.Subscript:
        assign(walk, node.target, new(), node.value)


def _choose(walk: Walk, node: cst.If) -> None:
    def otherwise() -> None:
        if type(node.orelse) is cst.If:
            _choose(walk, node.orelse)
        else:
            _run_all(walk, [node.orelse])

    branch(
        walk, node.test, truth(walk, node.test), lambda: run_block(walk, node.body), otherwise if node.orelse else None
    )


def _pass_of_while(walk: Walk, node: cst.While) -> None:
    if truth(walk, node.test) is not False:
        run_block(walk, node.body)


def _within(walk: Walk, node: cst.With) -> None:
    outer = walk.streams
    for item in node.items:
        entered = evaluate(walk, item.item)
        call = walk.facts.call(item.item)
        # Any context that is not torch's own may choose a stream.
        if call is None or not call.qualified.startswith(("torch.", "builtins.")) or "stream" in call.name.lower():
            walk.streams = [*walk.streams, entered]
        if item.asname is not None:
            assign(walk, item.asname.name, new(), None)
    calls = (walk.facts.call(item.item) for item in node.items)
    if all(
        call and call.qualified.startswith(("torch.", "builtins.")) and "profile" not in call.name for call in calls
    ):
        run_block(walk, node.body)
    else:
        walk.wait()
        _run_then(walk, [node.body], None, waits=True)
    walk.streams = outer


def _run_then(walk: Walk, blocks: list[cst.CSTNode | None], final: cst.CSTNode | None, waits: bool = False) -> None:
    """Runs the blocks and then, by whichever way they are left, the `final` one or a wait."""
    exits = [(stack[-1], len(stack[-1].states)) for stack in walk.exits.values() if stack]
    _run_all(walk, blocks)

    def finish() -> None:
        _run_all(walk, [final])
        if waits:
            walk.wait()

    ordinary = walk.state
    for way_out, first in exits:
        for at in range(first, len(way_out.states)):
            walk.state = way_out.states[at]
            finish()
            way_out.states[at] = walk.state
    walk.state = ordinary
    finish()
