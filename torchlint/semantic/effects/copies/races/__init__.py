"""Finds CPU memory that is used while a copy is certainly in flight.

It walks the code in the order in which it runs, into the file's own functions and twice round each loop, with a
stand-in for each object. Whatever may wait ends every flight, and so does a wait on any one branch.
"""

from __future__ import annotations

from contextlib import suppress

from torchlint.knowledge import names
from torchlint.project import questions
from torchlint.semantic.effects.copies.buffers import Buffer, buffer_of
from torchlint.semantic.effects.copies.graph import with_callers, with_siblings
from torchlint.semantic.effects.copies.guards import unsettled
from torchlint.semantic.effects.copies.races.frames import enter
from torchlint.semantic.effects.copies.races.memory import Objects, Race, State, Thing, TooLong, Walk, new
from torchlint.semantic.effects.copies.races.statements import run_block
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, number
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Place


def races(facts: Facts) -> list[Race]:
    copies = [(call, buffer) for call, buffer in unsettled(facts) if _may_be_certain(facts, call, buffer)]
    if not copies:
        return []
    starters = with_callers(facts, (call.site.scope for call, _ in copies))
    involved = starters | with_callers(facts, (scope for _, buffer in copies for scope in buffer.scopes))
    module = Walk(facts, State(), {}, involved, run_block)
    with suppress(TooLong):
        run_block(module, facts.tree.module)
        module.blame_arrays()
    found, done = module.races, module.finished
    for scope in sorted(facts.tables.definitions.functions.values(), key=lambda each: bool(facts.callers(each))):
        if scope in starters and scope not in done:
            walk = Walk(facts, State(dict(module.state.slots)), dict(module.frames), involved, run_block)
            with suppress(TooLong):
                _start_at(walk, scope)
            found, done = walk.races | found, done | walk.finished
    return list(found.values())


def _may_be_certain(facts: Facts, copy: Call, buffer: Buffer) -> bool:
    """False where nothing could show the walk that the copy is non-blocking, and its memory pinned."""
    if copy.unpacks_keywords and "non_blocking" not in copy.keywords:
        return False
    if copy.name == "copy_":
        return bool(buffer.pins) or facts.value(copy.receiver).place is Place.HOST or "numpy" in facts.code
    return bool(buffer.pins) or (
        copy.name == "to" and buffer is buffer_of(facts, copy.node) and "cpu" in facts.code.lower()
    )


def _start_at(walk: Walk, scope: Scope) -> None:
    """Runs a function with unknown arguments. One that no seen code calls is run again, as its users will."""
    own: list[Objects] = []
    if scope.owner is not None and scope.binds_first:
        own = [new(Thing(cls=scope.owner))]
        if (constructor := scope.owner.method("__init__")) and constructor is not scope:
            enter(walk, constructor, own, {})
            walk.wait()
    enter(walk, scope, own, {})
    if _is_entry(walk.facts, scope):
        walk.blame_arrays()
        if scope.name not in names.CONSTRUCTORS and not _leaves_wait_to_caller(walk.facts, scope):
            walk.lap += 1
            enter(walk, scope, own, {})


def _is_entry(facts: Facts, scope: Scope) -> bool:
    if with_callers(facts, [scope]) != {scope} or ask(facts, questions.is_used_elsewhere, number(facts, scope)):
        return False
    # Python calls a special method unseen, wherever the class is used.
    return not (scope.name.startswith("__") and scope.owner is not None and _is_made(facts, scope.owner))


def _is_made(facts: Facts, cls: Class) -> bool:
    return bool(facts.calls_named([cls.name]))


def _leaves_wait_to_caller(facts: Facts, scope: Scope) -> bool:
    """Whether it records an event, or its class has a wait of its own."""
    calls = (call for method in with_siblings(scope) for call in facts.calls_in(method))
    return any(call.name in ("synchronize", "query", "record", "record_event") for call in calls)
