"""Tells the loops that make steps from those that make epochs, and from all others."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.facts import Facts, remembered
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.model.values import LIST, Kind, Role
from torchlint.syntax.nodes import descendants, last_name, names_in, words

SHORT = 8
"""A loop over at most this many things that are written out is no evidence of heat."""


class Pace(Enum):
    STEP = auto()
    """Each iteration takes a batch, trains, or runs a model."""
    EPOCH = auto()
    """Each iteration holds a whole step loop."""
    SHORT = auto()
    OTHER = auto()


def is_backward(call: Call) -> bool:
    return call.name in names.BACKWARDS and not call.callees


def is_optimizer_step(facts: Facts, call: Call) -> bool:
    if call.name != "step" or call.receiver is None:
        return False
    return facts.value(call.receiver).kind is Kind.OPTIMIZER or last_name(call.receiver).lower() in names.OPTIMIZERS


def _direct(facts: Facts, where: Scope | Loop) -> list[Call]:
    """The calls made on every pass through a loop's body or a function, outside its inner loops."""
    loop = where if isinstance(where, Loop) else None
    return [call for call in facts.calls_in(where) if call.site.loop is loop and call.site.cooling is None]


@remembered(False)
def trains(facts: Facts, where: Scope | Loop) -> bool:
    return any(
        is_backward(call) or is_optimizer_step(facts, call) or any(trains(facts, callee) for callee in call.callees)
        for call in _direct(facts, where)
    )


def takes_step(facts: Facts, scope: Scope) -> bool:
    """Whether the function is itself one step of training, on what its caller gives it."""
    return bool(scope.parameters()) and any(is_optimizer_step(facts, call) for call in _direct(facts, scope))


@remembered(False)
def runs_model(facts: Facts, where: Scope | Loop) -> bool:
    """Whether each pass runs one and the same model, as a loop over layers does not."""
    chosen = _layer_names(facts, where) if isinstance(where, Loop) else set()
    for call in _direct(facts, where):
        if not call.runs_model:
            if any(runs_model(facts, callee) for callee in call.callees):
                return True
        elif isinstance(where, Scope) and facts.value(call.node).role is Role.RESULT:
            continue  # A helper that calls a function which it was handed is no sign of a model.
        elif not chosen & names_in(call.node.func):
            return True
    return False


def _layer_names(facts: Facts, loop: Loop) -> set[str]:
    """The loop's variables, and those that its body picks by them."""
    found = names_in(loop.target)
    for node in facts.tree.under(loop.node):
        picks = type(node) is cst.Assign and facts.value(node.value).kind in (Kind.MODULE, Kind.UNKNOWN)
        if type(node) is cst.Assign and picks and found & names_in(node.value):
            found |= names_in(node.targets[0])
    return found


@remembered(False)
def holds_step_loop(facts: Facts, where: Scope | Loop, of_batches: bool) -> bool:
    """Whether each pass runs a step loop. With `of_batches`, only one that trains or reads a loader counts."""
    for loop in facts.loops_in(where):
        if loop.site.cooling is None and (
            holds_step_loop(facts, loop, of_batches)
            or trains(facts, loop)
            or reads_loader(facts, loop)
            or (not of_batches and _drives_model(facts, loop))
        ):
            return True
    return any(
        holds_step_loop(facts, callee, of_batches)
        for call in _direct(facts, where)
        if not call.runs_model
        for callee in call.callees
    )


def reads_loader(facts: Facts, loop: Loop) -> bool:
    if loop.iterable is None or loop.target is None or facts.value(loop.iterable).const == LIST:
        return False
    if any(facts.value(node).role in (Role.BATCH, Role.PINNED) for node in descendants(loop.target)):
        return True
    return any(
        facts.value(node).kind is Kind.LOADER or last_name(node).lower() in names.LOADERS
        for node in descendants(loop.iterable)
        if last_name(facts.tree.parent(facts.tree.parent(node) or node)) != "len"
    )


@remembered()
def pace(facts: Facts, loop: Loop) -> Pace:
    if reads_loader(facts, loop):
        return Pace.STEP
    if holds_step_loop(facts, loop, True):
        return Pace.STEP if trains(facts, loop) and not _counts_epochs(loop) else Pace.EPOCH
    if trains(facts, loop) or _drives_model(facts, loop):
        return Pace.STEP
    if _counts_epochs(loop):
        return Pace.EPOCH
    if _is_short(facts, loop):
        return Pace.SHORT
    return Pace.EPOCH if holds_step_loop(facts, loop, False) and type(loop.node) is not cst.While else Pace.OTHER


def _counts_epochs(loop: Loop) -> bool:
    header = loop.node.test if isinstance(loop.node, cst.While) else loop.target
    return header is not None and any(
        names.has_word(words(last_name(n)), names.EPOCH_WORDS) for n in descendants(header)
    )


def _drives_model(facts: Facts, loop: Loop) -> bool:
    """Whether a long loop runs a model, or steps an environment or a sampler, whose `step` takes arguments."""
    drives = runs_model(facts, loop) or any(call.name == "step" and call.args for call in _direct(facts, loop))
    return drives and not _counts_epochs(loop) and not _is_short(facts, loop)


def _is_short(facts: Facts, loop: Loop) -> bool:
    iterable = loop.iterable
    call = facts.call(iterable)
    if call is not None and call.qualified in ("builtins.enumerate", "builtins.zip") and call.args:
        return any(_few(facts, argument) for argument in call.args)
    return iterable is not None and _few(facts, iterable)


def _few(facts: Facts, iterable: cst.BaseExpression) -> bool:
    value = facts.value(iterable)
    return value.role is Role.SHAPE or (value.items is not None and 0 < len(value.items) <= SHORT)
