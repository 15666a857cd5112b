"""How a loop takes tensors apart: by iterating over them, or by indexing them with its counter."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.names import PASS_THROUGH
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.uses import uses_under
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.evidence import SHORT
from torchlint.syntax.nodes import descendants, indices, int_literal, path, shape_key
from torchlint.values import Kind, Place, Role, is_moved

_COORDINATES = 4
_WRAPPERS = {"enumerate", "zip", "reversed", "list"}


class Count(NamedTuple):
    counter: str
    bound: cst.BaseExpression | None
    """None for `enumerate`."""


def iterated_tensors(facts: Facts, iterable: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What may be device tensors that a `for` iterates over, through `zip`, `enumerate` and their like."""
    call = facts.call(iterable)
    if (
        call is not None
        and (call.name in _WRAPPERS or call.name in PASS_THROUGH)
        and not call.op
        and not call.unpacks_args
    ):
        arguments = call.args if call.name == "zip" else call.args[:1]
        if any(_holds_ragged(facts, argument) for argument in arguments):
            return []
        return [tensor for argument in arguments for tensor in iterated_tensors(facts, argument)]
    return [iterable] if _may_be_tensor(facts, iterable) and facts.value(iterable).role is not Role.STATE else []


def _may_be_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    passes_by = value.role in (Role.INPUT, Role.OUTPUT) and value.kind is Kind.MAYBE and value.place is not Place.HOST
    return passes_by or is_moved(value) or on_device(facts, node)


def _holds_ragged(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether this is a list of layers or of separate tensors, which no one op can take."""
    value = facts.value(node)
    item = value.item if value.kind is Kind.SEQUENCE else None
    return value.kind is Kind.MODULE or (item is not None and item.kind in (Kind.TENSOR, Kind.MAYBE, Kind.MODULE))


def count_of(facts: Facts, loop: Loop) -> Count | None:
    """The counter of `for i in range(n)`, of `enumerate`, or of `while i < n` around `i += 1`."""
    if isinstance(loop.node, cst.While):
        test = loop.node.test
        if type(test) is not cst.Comparison or type(test.left) is not cst.Name:
            return None
        steps = (facts.tree.parent(use.node) for use in uses_under(facts, loop.node, test.left.value))
        counts = any(type(step) is cst.AugAssign and int_literal(step.value) == 1 for step in steps)
        return Count(test.left.value, test.comparisons[0].comparator) if counts else None
    header = facts.call(loop.iterable)
    if header is not None and header.qualified == "builtins.enumerate" and type(loop.target) is cst.Tuple:
        counter = path(loop.target.elements[0].value) if loop.target.elements else None
        return Count(counter, None) if counter and header.args and not _holds_ragged(facts, header.args[0]) else None
    iterable = facts.value(loop.iterable)
    call = facts.call(iterable.origin) if iterable.role is Role.RANGE else None
    if call is None or not call.args or type(loop.target) is not cst.Name:
        return None
    counts_down = len(call.args) == 3 and (int_literal(call.args[2]) or 0) < 0
    return Count(loop.target.value, call.args[0 if counts_down or len(call.args) == 1 else 1])


def counts_few(facts: Facts, loop: Loop) -> bool:
    """Whether the loop counts through no more than the coordinates of a point or a box."""
    is_unfiltered = isinstance(loop.node, cst.BaseComp) and not loop.node.for_in.ifs
    statement = facts.tree.parent(loop.node) if is_unfiltered else None
    if type(statement) is cst.Assign and (names := plain_elements(statement.targets[0].target)):
        return len(names) <= _COORDINATES
    iterable = facts.value(loop.iterable)
    call = facts.call(iterable.origin) if iterable.role is Role.RANGE else None
    ends = [] if call is None else [int_literal(argument) for argument in call.args[:2]]
    return bool(ends) and all(end is not None and abs(end) <= _COORDINATES for end in ends)


def picks_of(facts: Facts, loop: Loop, count: Count) -> list[cst.Subscript]:
    """The subscripts, of what may be device tensors, that the loop's counter indexes."""
    picks = []
    for node in descendants(loop.node):
        if type(node) is not cst.Name or node.value != count.counter:
            continue
        parent = facts.tree.parent(node)
        if type(parent) is cst.BinaryOperation and type(parent.operator) in (cst.Add, cst.Subtract):
            parent = facts.tree.parent(parent)
        subscript = facts.tree.enclosing(parent, cst.Subscript) if type(parent) is cst.Index else None
        if subscript is not None and _may_be_tensor(facts, subscript.value):
            picks.append(subscript)
    picks.sort(key=facts.tree.order)
    if count.bound is None:
        # A loop over Python data is one over a tensor's elements only if it stores them one by one.
        return [pick for pick in picks if is_stored(facts, pick) and is_scalar(facts, pick)]
    return picks


def _whole(facts: Facts, pick: cst.Subscript) -> cst.Subscript:
    """`x[i][j]`, given its `x[i]`."""
    parent = facts.tree.parent(pick)
    return parent if type(parent) is cst.Subscript and parent.value is pick else pick


def is_stored(facts: Facts, pick: cst.Subscript) -> bool:
    whole = _whole(facts, pick)
    parent = facts.tree.parent(whole)
    return type(parent) is cst.AssignTarget or (type(parent) is cst.AugAssign and parent.target is whole)


def is_scalar(facts: Facts, pick: cst.Subscript) -> bool:
    """Whether the subscript gives one element: by the tensor's rank, or because several loops index it."""
    base, whole = facts.value(pick.value), _whole(facts, pick)
    if base.role is Role.STATE and not is_stored(facts, pick):
        return False  # One gain for each layer.
    chain = [pick] if whole is pick else [pick, whole]
    given = [facts.value(index) for part in chain for index in indices(part)]
    if len(given) < sum(len(part.slice) for part in chain):
        return facts.value(pick).rank == 0
    if base.rank is None:
        return sum(index.role is Role.COUNTER for index in given) > 1
    return len(given) == base.rank and all(
        index.kind in (Kind.NUMBER, Kind.UNKNOWN) or index.rank == 0 for index in given
    )


def spans_dimension(facts: Facts, count: Count, picks: list[cst.Subscript]) -> bool:
    """Whether the loop runs over a whole dimension, and not over heads, layers or a few coordinates."""
    if count.bound is None:
        return False
    if facts.value(count.bound).role is Role.EXTENT or (int_literal(count.bound) or 0) > 4 * SHORT:
        return True
    return any(_is_made_with(facts, pick, count.bound) for pick in picks)


def _is_made_with(facts: Facts, pick: cst.Subscript, size: cst.BaseExpression) -> bool:
    """Whether the tensor's factory was given this very size."""
    maker = facts.value(pick.value).const
    if type(maker) is not cst.Call or facts.value(pick.value).role is Role.STATE:
        return False
    key = shape_key(size)
    return any(shape_key(node) == key for argument in maker.args for node in descendants(argument.value))
