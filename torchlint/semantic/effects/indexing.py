"""Subscripts that wait for the device although they select by no mask."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes
from torchlint.semantic.effects.places import on_device, uses_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.conventions import runs_per_step
from torchlint.semantic.model.values import LIST, Kind, Place, Role, Value, is_moved
from torchlint.syntax.nodes import indices, only_index


class Index(Enum):
    LIST = "a Python list"
    RANGE = "a `range`"
    ARRAY = "a NumPy array"
    HOST_TENSOR = "a host tensor"
    SCALAR = "a 0-dim device tensor"
    STORED_NUMBER = "a Python number"
    """Not an index, but the value of an assignment that cannot run as a fill."""


class IndexWait(NamedTuple):
    kind: Index
    node: cst.BaseExpression


def index_wait(facts: Facts, node: cst.Subscript) -> IndexWait | None:
    base = facts.value(node.value)
    if not base.tensor_like:
        return None
    found = next((IndexWait(kind, index) for index in indices(node) if (kind := _kind(facts, node, index))), None)
    found = found or _stored_number(facts, node)
    if found and found.kind is Index.ARRAY and base.place is not Place.DEVICE and not _is_among_models(facts, node):
        return None  # Beside NumPy's arrays, a tensor is as often on the host.
    return found if found and (is_moved(base) or on_device(facts, node.value)) else None


def _is_among_models(facts: Facts, node: cst.CSTNode) -> bool:
    scope = facts.site(node).scope
    return uses_device(facts, scope) or runs_per_step(scope) or (scope.owner is not None and scope.owner.is_module)


def _kind(facts: Facts, node: cst.Subscript, index: cst.BaseExpression) -> Index | None:
    value = facts.value(index)
    if dtypes.is_mask(value.dtype):
        return None  # The positions in a host mask go up without a wait.
    if value.kind is Kind.ARRAY:
        return Index.ARRAY
    if value.kind is Kind.TENSOR:
        if value.rank == 0:
            return Index.SCALAR if on_device(facts, index) else None
        # A loader's batch is often moved out of sight.
        return Index.HOST_TENSOR if value.place is Place.HOST and value.role is not Role.BATCH else None
    if value.role is Role.RANGE:
        return Index.RANGE
    is_listed = value.const == LIST or (type(index) is cst.Tuple and len(node.slice) > 1)
    return Index.LIST if value.kind is Kind.SEQUENCE and is_listed and _is_position(value.item) else None


def _is_position(item: Value | None) -> bool:
    return item is not None and item.dtype != "bool" and (item.kind is Kind.NUMBER or item.place is Place.HOST)


def _stored_number(facts: Facts, node: cst.Subscript) -> IndexWait | None:
    """`x[0, 1] = 1.0` and `x[ids] = 1.0` upload the number. Into a slice or a row it is filled."""
    target = facts.tree.parent(node)
    statement = facts.tree.parent(target) if type(target) is cst.AssignTarget else None
    if type(statement) is not cst.Assign or facts.value(statement.value).kind is not Kind.NUMBER:
        return None
    keys, rank = [facts.value(index) for index in indices(node)], facts.value(node.value).rank
    if any(key.kind is Kind.TENSOR and dtypes.loosen(key.dtype) == dtypes.INTEGRAL for key in keys):
        return IndexWait(Index.STORED_NUMBER, statement.value)
    are_numbers = len(keys) == len(node.slice) and all(key.kind is Kind.NUMBER for key in keys)
    is_element = are_numbers and (len(keys) > 1 or _is_row(facts, node.value) if rank is None else len(keys) == rank)
    return IndexWait(Index.STORED_NUMBER, statement.value) if is_element else None


def _is_row(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is not cst.Subscript or facts.value(node.value).kind is not Kind.TENSOR:
        return False
    return facts.value(only_index(node)).kind is Kind.NUMBER
