"""Python numbers: their values, their signs, and the dtypes that can hold them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import libcst as cst

from torchlint.knowledge import dtypes
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, plain_elements, sources
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import int_literal
from torchlint.values import Kind

Number = int | float

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Multiply: operator.mul,
    cst.Divide: operator.truediv,
    cst.FloorDivide: operator.floordiv,
    cst.Modulo: operator.mod,
}
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
_LARGEST: dict[str | None, float] = {
    "float64": math.inf,
    "float32": 3.4e38,
    "bfloat16": 3.38e38,
    "float16": 65504,
    "bool": math.inf,
    "int64": 2**53,
    "int32": 2**31 - 1,
    "int16": 2**15 - 1,
    "int8": 127,
    "uint8": 255,
}
_MAX_EXPONENT = 64


@query()
def constant(facts: Facts, node: cst.BaseExpression) -> Number | None:
    """The value of a Python number that the file spells out."""
    node = definition(facts, node)
    if type(node) is cst.Integer:
        return int_literal(node)
    if type(node) is cst.Float:
        return float(node.value)
    if type(node) is cst.Name:
        return {"True": True, "False": False}.get(node.value)
    if type(node) is cst.Attribute:
        return _CONSTANTS.get(node.attr.value) if facts.value(node.value).const in ("math", "torch", "numpy") else None
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        value = constant(facts, node.expression)
        return None if value is None else -value
    try:
        return _computed(facts, node)
    except (ArithmeticError, ValueError):
        return None


def _computed(facts: Facts, node: cst.BaseExpression) -> Number | None:
    call = facts.call(node)
    if call is not None and len(call.args) == 1 and not call.keywords:
        argument = call.args[0]
        given = argument.raw_value if type(argument) is cst.SimpleString else constant(facts, argument)
        if call.qualified == "builtins.float" and given is not None:
            return float(given)
        if call.qualified in ("math.sqrt", "math.log", "math.exp") and isinstance(given, (int, float)):
            return float(getattr(math, call.name)(given))
    if type(node) is not cst.BinaryOperation:
        return None
    left, right = constant(facts, node.left), constant(facts, node.right)
    if left is None or right is None or max(abs(left), abs(right)) > 1e300:
        return None
    if type(node.operator) is cst.Power:
        power = left**right if abs(right) <= _MAX_EXPONENT else None
        return power if isinstance(power, (int, float)) else None
    compute = _ARITHMETIC.get(type(node.operator))
    return compute(left, right) if compute else None


def fits(value: Number, dtype: str | None) -> bool:
    """Whether `torch.full` takes the value as `torch.tensor` does. Past a dtype's range, only one of them raises."""
    if isinstance(value, float) and not math.isfinite(value):
        return dtype not in dtypes.INTEGERS
    return abs(value) <= _LARGEST.get(dtype, _LARGEST["float16"]) and not (dtype == "uint8" and value < 0)


def is_int(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node is proved to be a Python int."""
    values = [facts.value(source) for source in sources(facts, node)]
    return is_count(facts, node) or all(v.kind is Kind.NUMBER and v.proven and v.dtype == dtypes.INT for v in values)


@query(False)
def is_count(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node is proved to be an int that is not negative."""
    return all(_is_count(facts, source) for source in sources(facts, node))


def _is_count(facts: Facts, node: cst.BaseExpression) -> bool:
    value, call, parent = constant(facts, node), facts.call(node), facts.tree.parent(node)
    if value is not None:
        return type(value) is int and value >= 0
    if type(node) is cst.BinaryOperation:
        keeps_sign = type(node.operator) in (cst.Add, cst.Multiply, cst.FloorDivide, cst.Modulo)
        return keeps_sign and is_count(facts, node.left) and is_count(facts, node.right)
    if isinstance(parent, (cst.For, cst.CompFor)) and parent.target is node:
        counted = facts.call(parent.iter)
        if counted is None or counted.qualified != "builtins.range" or len(counted.args) > 2:
            return False
        return len(counted.args) == 1 or is_count(facts, counted.args[0])
    if call is not None:
        return (
            call.qualified == "builtins.len" or call.op == "numel" or (call.op == "size" and len(call.node.args) == 1)
        )
    return shape_entry(facts, node) is not None


def shape_entry(facts: Facts, node: cst.BaseExpression) -> tuple[cst.BaseExpression, int] | None:
    """The tensor and dimension of `len(x)`, `x.size(d)` and `x.shape[d]`, or of a target in `a, b = x.shape`."""
    call, parent = facts.call(node), facts.tree.parent(node)
    tensor: cst.BaseExpression | None = None
    dim: int | None = None
    if call is not None and len(call.node.args) == 1:
        if call.qualified == "builtins.len" and call.args:
            tensor, dim = call.args[0], 0
        elif call.name == "size":
            tensor, dim = call.receiver, int_literal(call.argument(1, "dim"))
    elif type(node) is cst.Subscript and len(node.slice) == 1:
        tensor, dim = measured(facts, node.value), int_literal(getattr(node.slice[0].slice, "value", None))
    elif type(parent) is cst.Element and type(statement := facts.tree.statement(node)) is cst.Assign:
        sizes = statement.targets[0].target
        if parent.value in (listed := plain_elements(sizes) or []):
            tensor, dim = measured(facts, statement.value), listed.index(parent.value)
    return None if tensor is None or dim is None else (tensor, dim)


def measured(facts: Facts, shape: cst.BaseExpression) -> cst.BaseExpression | None:
    """`x` of `x.shape` and `x.size()`."""
    call = facts.call(shape)
    if call is not None:
        return call.receiver if call.name == "size" and not call.node.args else None
    return shape.value if type(shape) is cst.Attribute and shape.attr.value == "shape" else None


@query(False)
def may_be_negative(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file shows a way for the number to be negative: a negative value, or a subtraction."""
    return any(_may_be_negative(facts, source) for source in sources(facts, node))


def _may_be_negative(facts: Facts, node: cst.BaseExpression) -> bool:
    value, parent = constant(facts, node), facts.tree.parent(node)
    if value is not None:
        return value < 0
    if type(node) is cst.BinaryOperation:
        parts = (node.left, node.right)
        return type(node.operator) is cst.Subtract or any(may_be_negative(facts, part) for part in parts)
    if isinstance(parent, (cst.For, cst.CompFor)) and parent.target is node:
        counted = facts.call(parent.iter)
        return counted is not None and len(counted.args) > 1 and any(may_be_negative(facts, a) for a in counted.args)
    call = facts.call(node)
    if call is not None and call.qualified in ("builtins.min", "builtins.int", "builtins.round"):
        return any(may_be_negative(facts, argument) for argument in call.args)
    decremented = type(parent) is cst.AugAssign and type(parent.operator) is cst.SubtractAssign
    return decremented or type(node) is cst.UnaryOperation


def may_be_zero(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file gives the number the value 0 somewhere, or counts it up from there."""
    for source in sources(facts, node):
        parent = facts.tree.parent(source)
        if constant(facts, source) == 0 or (isinstance(parent, (cst.For, cst.CompFor)) and parent.target is source):
            return True
    return False
