"""What a file's loops and calls do, for all that the project shows. The questions are noted, to be put to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import libcst as cst

from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch, switches_in
from torchlint.project import questions
from torchlint.project.context import LoaderUse, Region
from torchlint.project.linker import Linker
from torchlint.project.loops import Pace
from torchlint.project.modules import Modules
from torchlint.project.summary import Effects, Gist
from torchlint.project.terms import NOTHING
from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.compiling import is_eager
from torchlint.semantic.summary.records import records
from torchlint.semantic.summary.terms import is_library
from torchlint.values import Kind

Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")


@query()
def _linker(facts: Facts) -> Linker:
    """The file as a project of one, with what its real project has told it."""
    linker = Linker(Modules({}), {facts.context.file: records(facts).summary}, given=facts.context)
    facts.on_release.append(linker.forget)
    return linker


def ask(
    facts: Facts,
    question: Callable[Concatenate[Linker, str, Arguments], Answer],
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> Answer:
    """`question` is one of `project.questions`."""
    key: tuple[str, tuple[Any, ...]] = question.__name__, arguments
    if key not in facts.asked:
        facts.asked[key] = question(_linker(facts), facts.context.file, *arguments, **keywords)
    return cast(Answer, facts.asked[key])


def number(facts: Facts, thing: object) -> int:
    return records(facts).numbers.get(thing, NOTHING)


def _does(facts: Facts, where: Scope | Loop, effect: Effects) -> bool:
    question = questions.loop_does if isinstance(where, Loop) else questions.function_does
    return ask(facts, question, number(facts, where), int(effect))


def trains(facts: Facts, where: Scope | Loop) -> bool:
    return _does(facts, where, Effects.TRAINS)


def holds_step_loop(facts: Facts, where: Scope | Loop, of_batches: bool) -> bool:
    """Whether each pass runs a step loop. With `of_batches`, only one that trains or reads a loader counts."""
    return _does(facts, where, Effects.HOLDS_BATCH_LOOP if of_batches else Effects.HOLDS_STEP_LOOP)


def call_does(facts: Facts, call: Call, effects: int) -> bool:
    return number(facts, call) != NOTHING and ask(facts, questions.call_does, number(facts, call), int(effects))


def only_does(facts: Facts, call: Call, gist: Gist, argument: cst.CSTNode | None = None) -> bool:
    """Whether that is all that the callee does, or all that it does with one of the call's arguments."""
    keys: list[int | str] = [""] if argument is None else [key for key, it in call.keywords.items() if it is argument]
    keys += (at for at, given in enumerate(call.args) if given is argument and not call.unpacks_args)
    at = number(facts, call)
    return at != NOTHING and any(ask(facts, questions.call_only_does, at, int(gist), key) for key in keys)


def pace(facts: Facts, loop: Loop) -> Pace:
    return ask(facts, questions.pace, number(facts, loop))


def reads_loader(facts: Facts, loop: Loop) -> bool:
    return ask(facts, questions.reads_loader, number(facts, loop))


def loader_use(facts: Facts, maker: Call) -> LoaderUse:
    return ask(facts, questions.loader_use, number(facts, maker.node))


def class_made(facts: Facts, call: Call) -> int | str | None:
    """The class of the project that the call may make an instance of: its number here, or else its dotted name."""
    if call.qualified:
        return None if call.name.islower() or is_library(call.qualified) else call.qualified
    made = facts.value(call.node.func)
    return number(facts, made.const) if made.kind is Kind.CLASS and isinstance(made.const, Class) else None


def has_switch(facts: Facts, switch: Switch) -> bool:
    """Whether this file or any other of the project has it."""
    return switch.name in own_switches(facts) or has_switch_elsewhere(facts, switch)


def has_switch_elsewhere(facts: Facts, switch: Switch) -> bool:
    return ask(facts, questions.has_switch, switch.name)


def is_reached_elsewhere(facts: Facts, name: str) -> bool:
    """Whether another file can get hold of an attribute, or of a variable of the module, that has this name."""
    return ask(facts, questions.is_reached, name)


@query()
def own_switches(facts: Facts) -> tuple[str, ...]:
    return switches_in(facts.code)


def region_of(facts: Facts, node: cst.CSTNode) -> Region | None:
    """How `torch.compile` reaches the node, if it does."""
    found = ask(facts, questions.region, number(facts, facts.site(node).scope))
    return None if found is None or is_eager(facts, node) else found


def is_always_compiled(facts: Facts, node: cst.CSTNode) -> bool:
    found = region_of(facts, node)
    return found is not None and found.is_always


def may_be_compiled(facts: Facts, scope: Scope) -> bool:
    """Whether the function, or one inside it, may be. It spares a rule the walk of all others."""
    return scope.has_inner or ask(facts, questions.region, number(facts, scope)) is not None


def captures_of(facts: Facts, node: cst.CSTNode) -> Capture:
    """The ways in which the project may turn the node's function into a graph."""
    return Capture(ask(facts, questions.captured, number(facts, facts.site(node).scope)))
