"""What operators, attributes and subscripts give."""

from __future__ import annotations

from functools import lru_cache

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes, names
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.objects import as_container, field
from torchlint.semantic.inference.python_results import dictionary, entry
from torchlint.semantic.inference.tensor_results import broadcast_rank, derive, shape_of
from torchlint.semantic.model.placement import combined_place
from torchlint.syntax.nodes import int_literal, only_index
from torchlint.values import (
    UNKNOWN,
    Grad,
    Kind,
    Place,
    Role,
    Value,
    element,
    fixed_sequence,
    is_moved,
    join,
    sequence,
)

_BITWISE = {cst.BitAnd, cst.BitOr, cst.BitXor, cst.BitAndAssign, cst.BitOrAssign, cst.BitXorAssign}
_DIVIDE = {cst.Divide, cst.DivideAssign}
_POWER = {cst.Power, cst.PowerAssign}
_ADD = {cst.Add, cst.AddAssign}
_MULTIPLY = {cst.Multiply, cst.MultiplyAssign}
_ORDERINGS = {cst.Equal, cst.NotEqual, cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual}
_ARRAY_MASK = values.ARRAY._replace(dtype=dtypes.MASK)
_PARAMETER_GROUPS = sequence(Value(Kind.MAPPING, const="param_group", item=UNKNOWN))
_OPTIMIZER_STATE = values.mapping(Value(Kind.MAPPING, const="state", item=Value(Kind.MAYBE)))


def binary(frame: Frame, node: cst.BaseExpression, operator: type, left: Value, right: Value) -> Value:
    a, b = left.kind, right.kind
    if a is Kind.NUMBER and b is Kind.NUMBER:
        return _arithmetic(operator, left, right)
    if a is Kind.STRING:
        return values.STRING
    if a is Kind.MAPPING and b is Kind.MAPPING:
        return values.likely(dictionary([(None, side) for side in (left, right) if side.item is not None]))
    if a is Kind.SEQUENCE or b is Kind.SEQUENCE:
        return _concatenation(node, operator, left, right)
    if a is Kind.TENSOR or b is Kind.TENSOR:
        tensor, other = (left, right) if a is Kind.TENSOR else (right, left)
        operands = [left, right]
        if operator is cst.MatrixMultiply:
            return derive(frame, operands, None, 2 if left.rank == right.rank == 2 else None, tensor.proven)
        return derive(frame, operands, _dtype(operator, tensor, other), broadcast_rank(operands), tensor.proven)
    if a is Kind.ARRAY or b is Kind.ARRAY:
        return _ARRAY_MASK if operator in _BITWISE or left.dtype == right.dtype == dtypes.MASK else values.ARRAY
    if a is Kind.MAYBE or b is Kind.MAYBE:
        maybe = left if a is Kind.MAYBE else right
        masks = operator in _BITWISE and (dtypes.is_mask(left.dtype) or dtypes.is_mask(right.dtype))
        grad = Grad.LIKELY if Grad.LIKELY in (left.grad, right.grad) and not frame.no_grad else Grad.UNKNOWN
        # What was moved to a device or came out of a model, and takes part in arithmetic, is no module and no batch.
        is_tensor = operator is cst.MatrixMultiply or maybe.role is Role.OUTPUT or is_moved(maybe)
        kind = Kind.TENSOR if is_tensor else Kind.MAYBE
        return Value(kind, combined_place((left, right)), dtypes.MASK if masks else None, None, grad, False, maybe.role)
    if Role.EXTENT in (left.role, right.role) and operator not in _DIVIDE:
        return values.likely(values.EXTENT)
    return values.ON_HOST if Place.HOST in (left.place, right.place) else UNKNOWN


def _arithmetic(operator: type, left: Value, right: Value) -> Value:
    proven = left.proven and right.proven
    if operator in _DIVIDE or dtypes.FLOAT in (left.dtype, right.dtype):
        return Value(Kind.NUMBER, dtype=dtypes.FLOAT, proven=proven)
    if left.dtype == right.dtype == dtypes.INT and operator not in _POWER:
        role = Role.COUNTER if Role.COUNTER in (left.role, right.role) else left.role or right.role
        return Value(Kind.NUMBER, dtype=dtypes.INT, proven=proven, role=role)
    return Value(Kind.NUMBER, proven=proven)


def _concatenation(node: cst.BaseExpression, operator: type, left: Value, right: Value) -> Value:
    listed, other = (left, right) if left.kind is Kind.SEQUENCE else (right, left)
    if other.kind is Kind.TENSOR and operator not in _MULTIPLY:
        return Value(Kind.MAYBE, other.place)
    if other.kind is Kind.ARRAY:
        return values.ARRAY
    const = values.LIST if listed.const == values.LIST else None
    if operator in _ADD:
        if left.items is not None and right.items is not None:
            return fixed_sequence(left.items + right.items)._replace(proven=left.proven and right.proven, const=const)
        item = values.any_element([element(side) for side in (left, right) if side.items != ()])
        return sequence(item, proven=left.proven and right.proven)._replace(const=const)
    if operator in _MULTIPLY:
        single = listed.items is not None and len(listed.items) == 1
        repeated = sequence(listed.item, Role.REPEATED if single else None, listed.proven)._replace(const=const)
        return repeated._replace(origin=node) if single else repeated
    return UNKNOWN


def _dtype(operator: type, tensor: Value, other: Value) -> str | None:
    known = other.dtype if other.kind is Kind.TENSOR or (other.kind is Kind.NUMBER and other.proven) else None
    if operator in _BITWISE:
        if dtypes.is_mask(tensor.dtype) or (other.tensor_like and dtypes.is_mask(other.dtype)):
            return "bool" if tensor.dtype == known == "bool" else dtypes.MASK
        return None
    dtype = dtypes.promote(tensor.dtype, known)
    if operator in _DIVIDE or operator in _POWER:  # Autocast runs `1 / x` and `x ** 2` in float32.
        if dtype in ("float32", "float64"):
            return dtype
        return dtypes.FLOATING if operator in _DIVIDE else dtypes.loosen(dtype)
    return dtype


def comparison(frame: Frame, node: cst.Comparison, operands: list[Value]) -> Value:
    if type(node.comparisons[0].operator) not in _ORDERINGS or len(operands) > 2:
        return values.BOOL
    kinds = (operands[0].kind, operands[1].kind)
    if any(kind in _NOT_ELEMENTWISE for kind in kinds):
        return values.BOOL
    if Kind.TENSOR in kinds:
        proven = any(operand.kind is Kind.TENSOR and operand.proven for operand in operands)
        return derive(frame, operands, "bool", broadcast_rank(operands), proven)
    if Kind.ARRAY in kinds:
        return _ARRAY_MASK
    if Kind.MAYBE in kinds:
        moved = any(operand.role is Role.OUTPUT or is_moved(operand) for operand in operands)
        return Value(Kind.TENSOR if moved else Kind.MAYBE, combined_place(operands), "bool", grad=Grad.NO)
    if kinds == (Kind.NUMBER, Kind.NUMBER):
        return values.BOOL
    return Value(Kind.UNKNOWN, combined_place(operands), dtypes.MASK)


_NOT_ELEMENTWISE = (Kind.STRING, Kind.NONE, Kind.SEQUENCE, Kind.DTYPE, Kind.DEVICE)


def attribute(frame: Frame, node: cst.Attribute, base: Value) -> Value:
    name, kind = node.attr.value, base.kind
    if kind is Kind.IMPORT:
        return imported(f"{base.const}.{name}")
    if (found := field(frame, base, name)) is not None:
        return found
    if base.keys and kind is not Kind.MAPPING and (found := base.entries.get(name)) is not None:
        return found
    if name in _TENSOR_ATTRIBUTES and kind in (Kind.TENSOR, Kind.MAYBE, Kind.UNKNOWN):
        return _tensor_attribute(frame, node, base)
    if kind is Kind.SEQUENCE and base.items is not None and len(base.items) == 2 and name in ("values", "indices"):
        return base.items[name == "indices"]
    if kind is Kind.ARRAY:
        return sequence(values.INT) if name == "shape" else values.ARRAY if name == "T" else values.ON_HOST
    if name == "device":
        return Value(Kind.DEVICE)
    if name == "dtype":
        return Value(Kind.DTYPE)
    if name in ("weight", "bias") and kind in (Kind.MODULE, Kind.UNKNOWN):
        is_layer = isinstance(base.const, str) and name == "weight"
        return Value(Kind.TENSOR if is_layer else Kind.MAYBE, base.place, role=Role.STATE)
    if name == "param_groups":
        return _PARAMETER_GROUPS
    if name == "state" and kind is Kind.OPTIMIZER:
        return _OPTIMIZER_STATE
    if name == "saved_tensors":
        return sequence(values.TENSOR, proven=False)
    if kind in (Kind.MAYBE, Kind.UNKNOWN) and name in names.OFFSET_FIELDS:
        return Value(Kind.TENSOR, base.place)
    if kind is Kind.MAYBE and name in names.OUTPUT_FIELDS:
        return Value(Kind.TENSOR, base.place, grad=base.grad)
    if kind is Kind.MAYBE:
        return Value(Kind.MAYBE, base.place if base.place is Place.HOST else Place.UNKNOWN, None, None, base.grad)
    if name in names.LOADERS:
        return values.LOADER
    return values.ON_HOST if base.place is Place.HOST else UNKNOWN


_TENSOR_ATTRIBUTES = frozenset(
    {"shape", "ndim", "device", "dtype", "data", "grad", "T", "mT", "real", "imag", "is_cuda", "requires_grad"}
)


def _tensor_attribute(frame: Frame, node: cst.Attribute, base: Value) -> Value:
    name = node.attr.value
    if name in ("grad", "is_cuda", "requires_grad") or (base.kind is Kind.MAYBE and name in ("shape", "ndim", "T")):
        base = frame.teach(node.value, values.TENSOR)
    if name == "shape":
        return shape_of(base)
    if name == "device":
        place = base.place if base.tensor_like else Place.UNKNOWN
        return Value(Kind.DEVICE, place, proven=base.proven, origin=node.value)
    if name == "dtype":
        return Value(Kind.DTYPE, dtype=base.dtype if base.kind is Kind.TENSOR else None, proven=base.proven)
    if name in ("ndim", "is_cuda", "requires_grad"):
        return values.NUMBER
    if base.kind is not Kind.TENSOR:
        return base._replace(dtype=None, grad=Grad.UNKNOWN if name == "data" else base.grad)
    if name == "data":
        return base._replace(grad=Grad.NO)
    if name == "grad":
        return base._replace(grad=Grad.UNKNOWN, origin=None, role=None)
    return base if name in ("T", "mT") else base._replace(dtype=None)


@lru_cache(maxsize=1024)
def imported(qualified: str) -> Value:
    """The value of an imported name."""
    module, _, name = qualified.rpartition(".")
    if module == "torch" and name in dtypes.ATTRIBUTES:
        return Value(Kind.DTYPE, dtype=dtypes.ATTRIBUTES[name], proven=True)
    if module in ("torch", "math", "numpy") and name in ("pi", "e", "inf", "nan"):
        return values.FLOAT
    return Value(Kind.IMPORT, proven=True, const=qualified)


def subscript(frame: Frame, node: cst.Subscript, base: Value) -> Value:
    index = only_index(node)
    key = frame.values[id(index)] if index is not None else UNKNOWN
    if base.kind is Kind.MAYBE and (len(node.slice) > 1 or key.kind is Kind.NONE or _is_mask(key)):
        base = frame.teach(node.value, values.TENSOR)
    base = as_container(frame, base) if base.kind is Kind.INSTANCE else base
    kind = base.kind
    if kind is Kind.TENSOR:
        return Value(Kind.MAYBE, base.place) if key.kind is Kind.STRING else _indexed(frame, node, base)
    if kind is Kind.SEQUENCE:
        if len(node.slice) > 1:
            return Value(Kind.MAYBE, (base.item or UNKNOWN).place) if not base.proven else UNKNOWN
        if index is None:
            return base._replace(
                items=None, keys=None, role=base.role if base.role is Role.SHAPE else None, origin=None
            )
        position = int_literal(index)
        if base.items is not None and position is not None and -len(base.items) <= position < len(base.items):
            return base.items[position]
        return element(base)
    if kind is Kind.MAPPING:
        if base.const == "param_group" and key.const == "params":
            return sequence(values.STATE, proven=False)
        if base.const == "state" and key.const == "step":
            return values.ON_HOST  # Optimizers count steps on the host.
        return entry(base, key)
    if kind is Kind.STRING:
        return values.STRING
    if kind is Kind.ARRAY and any(type(part.slice) is cst.Slice for part in node.slice):
        return base
    if kind is Kind.UNKNOWN and base.place is Place.UNKNOWN and key.kind is Kind.TENSOR and key.place is not Place.HOST:
        return Value(Kind.TENSOR if _is_mask(key) else Kind.MAYBE)
    if key.text and kind in (Kind.UNKNOWN, Kind.MAYBE) and base.place is Place.HOST and base.role is None:
        # It starts on the CPU, as a parsed config does, but the program may go on to store GPU tensors in it.
        return frame.read(frame.tables.entries[key.text]) or element(base)
    return element(base)


def _is_mask(value: Value) -> bool:
    return value.tensor_like and dtypes.is_mask(value.dtype)


def _indexed(frame: Frame, node: cst.Subscript, base: Value) -> Value:
    rank, place, origin = base.rank, base.place, base.origin
    for part in node.slice:
        if type(part.slice) is not cst.Index or type(part.slice.value) is cst.Ellipsis:
            continue
        key = frame.values[id(part.slice.value)]
        if key.kind is Kind.NONE:
            rank = None if rank is None else rank + 1
        elif (key.kind is Kind.NUMBER and key.dtype == dtypes.INT) or (key.rank == 0 and not _is_mask(key)):
            rank, origin = rank - 1 if rank else None, None
        else:
            rank = origin = None
    return Value(Kind.TENSOR, place, base.dtype, rank, base.grad, base.proven, base.role, None, origin)


def either(left: Value, right: Value, is_or: bool) -> Value:
    """`left or right`, and `left and right`."""
    if is_or and left.kind in (Kind.NONE, Kind.UNKNOWN) and right.tensor_like and not dtypes.is_mask(right.dtype):
        return values.likely(right)._replace(place=right.place if left.kind is Kind.NONE else Place.UNKNOWN)
    if left.tensor_like != right.tensor_like:
        # A flag and a test of a tensor: the tensor is what may have to be read.
        return values.likely(right) if right.tensor_like and dtypes.is_mask(right.dtype) else UNKNOWN
    return join(left, right)
