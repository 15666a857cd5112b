"""What each pass through a loop is for, as far as its header shows."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import units
from torchlint.project.summary import Unit
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.evidence import SHORT
from torchlint.syntax.nodes import int_literal, last_name, only_index, words
from torchlint.values import Kind, Role

_WRAPPERS = ("enumerate", "zip", "reversed", "list", "sorted", "tqdm", "len")
_VIEWS = ("items", "values", "keys", "children", "named_children")
_BY_WORDS = (
    (units.PARAMETERS, Unit.PARAMETER),
    (units.LAYERS, Unit.LAYER),
    (units.SAMPLES, Unit.SAMPLE),
    (units.TOKENS, Unit.TOKEN),
)


def unit_of(facts: Facts, loop: Loop) -> Unit | None:
    """None if nothing shows that there are many passes, as in a `while` loop or one over a dict of losses."""
    return None if loop.iterable is None else _unit(facts, loop.iterable)


def _unit(facts: Facts, node: cst.BaseExpression) -> Unit | None:
    value = facts.value(node)
    call, kind = facts.call(value.origin if value.role is Role.RANGE else node), value.kind
    if call is not None and call.args and call.name in _WRAPPERS:
        return next(filter(None, (_unit(facts, each) for each in call.args)), None)
    if call is not None and call.receiver is not None and call.name in _VIEWS:
        return _unit(facts, call.receiver)
    if call is not None and call.args and call.name in ("range", "trange"):
        return _counted(facts, call.args)
    if kind is Kind.MODULE:
        return Unit.LAYER
    return _named(node) or (Unit.PASS if kind is Kind.TENSOR else None)


def _counted(facts: Facts, bounds: list[cst.BaseExpression]) -> Unit | None:
    stop = bounds[min(1, len(bounds) - 1)]
    if type(count := facts.value(stop).const) is int:
        return Unit.PASS if count > SHORT else None
    if len(bounds) > 2:
        return Unit.PASS
    if _is_first_size(facts, stop):
        return Unit.SAMPLE
    return _unit(facts, stop) or (None if last_name(stop) == "len" else Unit.PASS)


def _is_first_size(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is cst.Subscript:
        return last_name(node) in ("shape", "size") and int_literal(only_index(node)) == 0
    call = facts.call(node)
    return call is not None and call.name == "size" and list(map(int_literal, call.args)) == [0]


def _named(node: cst.BaseExpression) -> Unit | None:
    name = "_".join(words(last_name(node)))
    return next((unit for table, unit in _BY_WORDS if name in table), None)
