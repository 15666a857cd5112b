"""Why a cast is not needed."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes
from torchlint.project.loops import Pace
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import is_unconditional, precedes
from torchlint.semantic.effects.changes import inputs, is_invariant, is_set_once, is_unchanged
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.placement import Conversion
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import (
    last_name,
    path,
    shape_key,
)
from torchlint.values import Kind, Role

_TAKES_DTYPE = ("softmax", "log_softmax", "sum")


class Reason(Enum):
    NO_OP = auto()
    CHAIN = auto()
    """`other` is the cast before it, which this one makes needless."""
    REPEATED = auto()
    """`other` is the first cast of the same value."""
    INVARIANT = auto()
    FROZEN = auto()
    """Of a buffer, or of a weight that is not trained."""
    FOLDS = auto()
    """`other` is the call whose `dtype=` can do it."""


class Redundancy(NamedTuple):
    reason: Reason
    other: Call | None = None


def pure_cast(facts: Facts, node: cst.CSTNode | None) -> Conversion | None:
    """What the node asks for, if it is a cast and nothing more."""
    call, asked = facts.call(node), facts.conversion(node)
    if (
        call is None
        or asked is None
        or not asked.casts
        or asked.opaque
        or {"copy", "memory_format"} & call.keywords.keys()
    ):
        return None
    return asked if (not asked.moves or asked.like is not None) and len(call.node.args) < 2 else None


def redundancy(facts: Facts, call: Call) -> Redundancy | None:
    asked, receiver = pure_cast(facts, call.node), call.receiver
    if asked is None or receiver is None:
        return None
    source = facts.value(receiver)
    if source.kind is not Kind.TENSOR and not (source.kind is Kind.MAYBE or facts.value(call.node).kind is Kind.TENSOR):
        return None
    if _changes_nothing(facts, call, asked, receiver):
        return Redundancy(Reason.NO_OP)
    before = facts.call(receiver)
    if before is not None and _is_detour(facts, before, asked):
        return Redundancy(Reason.CHAIN, before)
    first = _first_casts(facts, call.site.scope).get(call)
    if first is not None:
        return Redundancy(Reason.REPEATED, first)
    loop = call.site.loop
    repeats = loop is not None and pace(facts, loop) is not Pace.SHORT and is_unconditional(facts, call.node)
    if loop is not None and repeats and all(is_invariant(facts, part, loop) for part in (receiver, *call.node.args)):
        return Redundancy(Reason.INVARIANT)
    if _is_frozen_otherwise(facts, receiver, asked):
        return Redundancy(Reason.FROZEN)
    consumer = _consumer(facts, call, asked)
    return None if consumer is None else Redundancy(Reason.FOLDS, consumer)


def _is_frozen_otherwise(facts: Facts, tensor: cst.BaseExpression, asked: Conversion) -> bool:
    """Whether it is a module's tensor that never changes, and is not seen to have the dtype already."""
    if (
        type(tensor) is not cst.Attribute
        or facts.value(tensor).role is not Role.STATE
        or not is_set_once(facts, tensor)
    ):
        return False
    maker = _frozen_makers(facts).get((facts.value(tensor.value).const, tensor.attr.value))
    if maker is None:
        return False
    dtype = facts.value(
        maker.argument(0, "data") if maker.name != "register_buffer" else maker.argument(2, "tensor")
    ).dtype
    if dtype in (None, dtypes.DEFAULT, dtypes.FLOATING, "float32"):
        # Most buffers are float32 and small, and the cast is there for a model in half precision.
        return asked.dtype in dtypes.HALVES or (maker.name == "Parameter" and (dtype is None or asked.dtype is None))
    return dtype != asked.dtype and not (
        dtype in (dtypes.INTEGRAL, dtypes.MASK) and dtypes.loosen(asked.dtype) == dtype
    )


@query()
def _frozen_makers(facts: Facts) -> dict[tuple[object, object], Call]:
    """The calls that make buffers and frozen parameters, by class and attribute."""
    found: dict[tuple[object, object], Call] = {}
    for call in facts.calls_named(["register_buffer", "Buffer", "Parameter"]):
        statement = facts.tree.statement(call.node)
        if call.name == "register_buffer":
            found[call.site.scope.owner, facts.value(call.argument(1, "name")).const] = call
        elif type(statement) is cst.Assign and (
            call.name == "Buffer" or facts.value(call.argument(1, "requires_grad")).const is False
        ):
            found[call.site.scope.owner, last_name(statement.targets[0].target)] = call
    return found


def _changes_nothing(facts: Facts, call: Call, asked: Conversion, receiver: cst.BaseExpression) -> bool:
    dtype = facts.value(receiver).dtype
    if dtype == dtypes.DEFAULT and "set_default_" not in facts.code:
        # A model may be built under another default dtype, so only a tensor made in this very expression counts.
        dtype = "float32" if facts.call(receiver) is not None else None
    if asked.like is None and dtype in dtypes.EXACT and dtype == asked.dtype:
        return True
    argument = call.node.args[0].value if call.node.args else None
    if argument is None or inputs(facts, argument) is None:
        return False
    own = path(receiver)
    if own is not None and path(argument) in (own, f"{own}.dtype"):
        return True
    before = facts.call(receiver)
    return (
        before is not None and pure_cast(facts, receiver) is not None and _target(facts, before) == _target(facts, call)
    )


def _is_detour(facts: Facts, before: Call, asked: Conversion) -> bool:
    """Whether the earlier cast of a chain rounds nothing that the later one would keep."""
    earlier = pure_cast(facts, before.node)
    if earlier is None or earlier.like is not None or asked.like is not None or asked.dtype not in dtypes.EXACT:
        return False
    source, middle = facts.value(before.receiver).dtype, earlier.dtype
    if source == middle:
        return False  # The earlier cast has a finding of its own.
    if dtypes.is_lossless("bool" if dtypes.is_mask(source) else source, middle):
        return True
    if middle == "int64":
        return asked.dtype in dtypes.INTEGERS
    return middle == "float64" or (middle == "float32" and asked.dtype != "float64")


def _target(facts: Facts, call: Call) -> object:
    asked = pure_cast(facts, call.node)
    if asked is not None and asked.dtype in dtypes.EXACT and asked.like is None:
        return asked.dtype
    return tuple(shape_key(argument.value) for argument in call.node.args)


@query()
def _first_casts(facts: Facts, scope: Scope) -> dict[Call, Call]:
    """For each cast that repeats an earlier one of the same unchanged value, that earlier one."""
    tree = facts.tree
    repeats: dict[Call, Call] = {}
    latest: dict[object, Call] = {}
    casts = [call for call in facts.calls_in(scope) if call.op and pure_cast(facts, call.node)]
    for call in sorted(casts, key=lambda call: tree.last(call.node)):
        if call.receiver is None or inputs(facts, call.receiver) is None:
            continue
        key = shape_key(call.receiver), _target(facts, call)
        first = latest.get(key)
        if first is not None and precedes(facts, first.node, call.node):
            # In a loop that the first cast is outside of, a change after the second comes before it too.
            around = [loop.node for loop in call.site.loops() if not tree.contains(loop.node, first.node)]
            start, end = tree.last(first.node), tree.last(around[-1]) if around else tree.order(call.node)
            unchanged = all(is_unchanged(facts, part, start, end) for part in (call.receiver, *call.node.args))
            if unchanged and first.site.grad_mode is call.site.grad_mode:
                repeats[call] = first
                continue
        latest[key] = call
    return repeats


def _consumer(facts: Facts, call: Call, asked: Conversion) -> Call | None:
    """The `softmax` or `sum` that is this upcast's only reader."""
    source = facts.value(call.receiver).dtype
    if asked.dtype != "float32" or asked.like is not None or (source is not None and not dtypes.is_floating(source)):
        return None
    consumer = consuming_call(facts, call.node)
    if consumer is None or consumer.op not in _TAKES_DTYPE or "dtype" in consumer.keywords:
        return None
    if consumer.op != "sum" and source in dtypes.EXACT - {"float16"}:
        return None  # CUDA's softmax widens only float16 as it reads.
    after = consuming_call(facts, consumer.node)
    return None if after is not None and facts.conversion(after.node) else consumer
