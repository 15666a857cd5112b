"""Subscripts that wait for the device although they select by no mask of the device's."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, sources
from torchlint.semantic.effects.places import on_device, uses_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.conventions import runs_per_step
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import indices, last_name, only_index, path
from torchlint.values import LIST, UNKNOWN, Kind, Place, Role, Value, is_moved

_BITWISE = (cst.BitAnd, cst.BitOr, cst.BitXor)
_BOOLS = ("bool", "bool_")
_NUMPY_TESTS = frozenset({"isin", "in1d", "isnan", "isinf", "isfinite", "isclose", "equal", "not_equal"})


class Index(Enum):
    LIST = "a Python list"
    RANGE = "a `range`"
    ARRAY = "a NumPy array"
    HOST_TENSOR = "a CPU tensor"
    SCALAR = "a 0-dim GPU tensor"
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
    return found if found and _indexes_device(facts, node, found.kind is Index.ARRAY) else None


def foreign_mask(facts: Facts, node: cst.Subscript) -> cst.BaseExpression | None:
    """The NumPy mask or list of bools by which a device tensor is indexed.

    torch builds it on the tensor's device, and counts it there. A host tensor as the mask is counted on the host.
    """
    if not facts.value(node.value).tensor_like:
        return None
    mask = next((index for index in indices(node) if _is_foreign_mask(facts, index)), None)
    return mask if mask and _indexes_device(facts, node, facts.value(mask).kind is not Kind.SEQUENCE) else None


def _indexes_device(facts: Facts, node: cst.Subscript, by_array: bool) -> bool:
    base = facts.value(node.value)
    if by_array and base.place is not Place.DEVICE and not _is_among_models(facts, node):
        return False  # Beside NumPy's arrays, a tensor is as often on the host.
    return is_moved(base) or on_device(facts, node.value)


@query(False)
def _is_foreign_mask(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    if value.tensor_like or value.kind is Kind.NUMBER:
        return False
    if value.kind is Kind.ARRAY and dtypes.is_mask(value.dtype):
        return True
    if value.kind is Kind.SEQUENCE and value.const == LIST and value.item is not None and value.item.dtype == "bool":
        return True
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.BitInvert:
        return _is_foreign_mask(facts, node.expression)
    if type(node) is cst.BinaryOperation and (value.kind is Kind.SEQUENCE or type(node.operator) in _BITWISE):
        return _is_foreign_mask(facts, node.left) or _is_foreign_mask(facts, node.right)
    if type(node) is cst.ListComp:
        return type(node.elt) is cst.Comparison and not facts.value(node.elt).tensor_like
    call = facts.call(node)
    if call is None:
        made = [source for source in sources(facts, node) if not path(source)] if path(node) else []
        return bool(made) and all(_is_foreign_mask(facts, source) for source in made)
    if call.name == "astype":
        return last_name(call.argument(1, "dtype")) in _BOOLS
    if call.name in ("numpy", "tolist") and call.receiver is not None:
        return dtypes.is_mask(facts.value(call.receiver).dtype) and facts.value(call.receiver).rank != 0
    if not call.qualified.startswith("numpy."):
        return False
    if "dtype" in call.keywords or last_name(call.argument(1)) in _BOOLS:
        return last_name(call.keywords.get("dtype") or call.argument(1)) in _BOOLS
    if call.name in ("array", "asarray"):
        return bool(call.args) and _is_foreign_mask(facts, call.args[0])
    return call.name in _NUMPY_TESTS or call.name.startswith("logical_")


def _is_among_models(facts: Facts, node: cst.CSTNode) -> bool:
    scope = facts.site(node).scope
    return uses_device(facts, scope) or runs_per_step(scope) or (scope.owner is not None and _is_model(scope.owner))


def _is_model(cls: Class) -> bool:
    """Whether it is a module. Where its base is in another file, its parameters show that."""
    return cls.is_module or any((slot.value or UNKNOWN).role is Role.STATE for slot in cls.attributes.values())


def _kind(facts: Facts, node: cst.Subscript, index: cst.BaseExpression) -> Index | None:
    value = facts.value(index)
    if dtypes.is_mask(value.dtype) or _is_foreign_mask(facts, index):
        return None
    if value.kind is Kind.ARRAY:
        return Index.ARRAY
    if value.kind is Kind.TENSOR:
        if value.rank == 0:
            return Index.SCALAR if on_device(facts, index) else None
        if _wraps_mask(facts, index):
            return None
        # A loader's batch is often moved out of sight.
        return Index.HOST_TENSOR if value.place is Place.HOST and value.role is not Role.BATCH else None
    if value.role is Role.RANGE:
        return Index.RANGE
    if value.kind is not Kind.SEQUENCE:
        return None
    if value.const != LIST and len(node.slice) == 1:  # A tuple holds one index for each dimension.
        return next(filter(None, map(_kind_in_tuple, value.items or [value.item or UNKNOWN])), None)
    if len(node.slice) > 1 and value.const == LIST and value.item is not None and value.item.kind is Kind.UNKNOWN:
        return Index.LIST  # Beside other indices, a list can hold nothing but positions.
    return Index.LIST if (value.const == LIST or type(index) is cst.Tuple) and _is_position(value.item) else None


def _kind_in_tuple(index: Value) -> Index | None:
    if dtypes.is_mask(index.dtype):
        return None
    if index.kind is Kind.TENSOR:
        is_uploaded = index.place is Place.HOST and index.role is not Role.BATCH and index.rank != 0
        return Index.HOST_TENSOR if is_uploaded else None
    if index.kind is Kind.SEQUENCE:
        return Index.LIST if index.const == LIST and _is_position(index.item) else None
    return Index.ARRAY if index.kind is Kind.ARRAY else None


def _wraps_mask(facts: Facts, index: cst.BaseExpression) -> bool:
    maker = facts.call(definition(facts, index))
    if maker is None or maker.subject is None or "dtype" in maker.keywords:
        return False
    return (maker.op in ops.FROM_DATA or maker.op == "from_numpy") and _is_foreign_mask(facts, maker.subject)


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
