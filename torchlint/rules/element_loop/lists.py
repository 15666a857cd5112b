"""Recognises loops that launch ops for each item of a Python list of samples, only to join the results."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import names, ops
from torchlint.project.loops import Pace
from torchlint.rules.element_loop.elements import Body
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import last_name, names_in, path
from torchlint.values import Kind, Place


class ItemWork(Enum):
    LABELS = auto()
    """Each pass fills a tensor with its counter, to tell later which sample a row is of."""
    OPS = auto()


def item_work(facts: Facts, loop: Loop) -> ItemWork | None:
    if loop.iterable is None or not (joined := _joined_parts(facts, loop)) or pace(facts, loop) is not Pace.OTHER:
        return None
    header = facts.call(loop.iterable)
    if header is not None and header.name == "range" and not names_in(loop.iterable):
        return None
    body = Body(facts, loop, names_in(loop.target))
    if body.layers or body.reads_part():
        return None  # The loop is there for the model, or its reads have findings of their own.
    calls = [call for node in facts.tree.under(loop.node) if (call := facts.call(node)) and call.site.loop is loop]
    counter = _counter(loop, header)
    if any(_fills_with(facts, call, counter) for call in calls) and not _names(facts, loop, names.LEVELS):
        return ItemWork.LABELS
    is_launched = any(on_device(facts, part) and body.launches(part) for part in joined)
    return ItemWork.OPS if is_launched and _names(facts, loop, names.SAMPLE_LISTS) else None


def _names(facts: Facts, loop: Loop, table: names.Names) -> bool:
    assert loop.iterable is not None
    return (
        any(last_name(part) in table for part in facts.tree.under(loop.iterable)) or last_name(loop.iterable) in table
    )


def _counter(loop: Loop, header: Call | None) -> str | None:
    if header is not None and header.name == "enumerate" and type(loop.target) is cst.Tuple and loop.target.elements:
        return path(loop.target.elements[0].value)
    return path(loop.target) if header is not None and header.name == "range" else None


def _fills_with(facts: Facts, call: Call, counter: str | None) -> bool:
    if counter is None or call.op not in ("full", "new_full", "full_like"):
        return False
    fill = call.argument(2 if call.op == "new_full" else 1, "fill_value")
    is_placed = "device" in call.keywords or call.op == "new_full" or facts.value(call.node).place is Place.DEVICE
    return path(fill) == counter and is_placed and on_device(facts, call.node)


def _joined_parts(facts: Facts, loop: Loop) -> list[cst.BaseExpression]:
    """What each pass adds to a list that is then concatenated."""
    if isinstance(loop.node, cst.ListComp):
        is_joined = any(_is_joined(facts, read) for read in later_reads(facts, loop.node))
        return [loop.node.elt] if is_joined else []
    appends = (call for call in facts.calls_in(loop) if call.name == "append" and len(call.args) == 1)
    return [
        call.args[0]
        for call in appends
        if type(call.receiver) is cst.Name
        and facts.value(call.receiver).kind is Kind.SEQUENCE
        and any(_is_joined(facts, use.node) for use in uses(facts, call.site.scope, call.receiver.value))
    ]


def _is_joined(facts: Facts, node: cst.CSTNode | None) -> bool:
    argument = facts.tree.parent(node) if node is not None else None
    call = facts.call(facts.tree.parent(argument)) if type(argument) is cst.Arg else None
    return call is not None and call.op in ops.JOINS
