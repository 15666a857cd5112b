"""The dtype that torch would infer from Python data, so that a detour through NumPy can keep it."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.loops import members
from torchlint.fixing.proofs.numbers import constant, is_int
from torchlint.knowledge import dtypes
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, may_be_none, plain_elements, sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, last_name
from torchlint.values import Kind, Value

_LIBRARY_NUMBERS = {
    **{f"random.{name}": dtypes.FLOAT for name in ("random", "uniform", "gauss", "normalvariate", "expovariate")},
    **{f"math.{name}": dtypes.FLOAT for name in ("sin", "cos", "tan", "tanh", "exp", "log", "log2", "sqrt", "pow")},
    **{f"random.{name}": dtypes.INT for name in ("randint", "randrange")},
}
_WIDEST_FIRST = (dtypes.FLOAT, dtypes.INT, "bool")
_NUMPY_SCALARS = ("float16", "float32", "float64", "uint8", "int32", "int64")
_GENERATORS = ("numpy.random.default_rng", "numpy.random.RandomState")
# The position of the argument that gives the shape.
_SHAPE_AT = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "eye", "identity", "arange"), 0),
    **dict.fromkeys(("rand", "randn", "random", "standard_normal"), 0),
    **dict.fromkeys(("normal", "uniform", "randint", "integers", "linspace"), 2),
}
# Functions and methods of NumPy that make real numbers of real numbers.
_KEEP_NUMBERS = frozenset(
    {"array", "asarray", "astype", "copy", "stack", "concatenate", "vstack", "hstack", "reshape"}
    | {"flatten", "ravel", "squeeze", "transpose", "clip", "round", "abs", "exp", "log", "sqrt", "sin", "cos", "tanh"}
    | {"sum", "mean", "max", "min", "cumsum", "zeros_like", "ones_like", "full_like", "roll"}
)


@query()
def number_type(facts: Facts, data: cst.BaseExpression) -> str | None:
    """The widest kind of Python number in nested lists and tuples: FLOAT, INT or "bool". None if it is not known."""
    known = _type_of_value(facts.value(data))
    if facts.value(data).kind is Kind.SEQUENCE and known != dtypes.FLOAT:
        # Inference takes an unknown element for one like its neighbours, and a float among ints must not be cut.
        listed = members(facts, data)
        seen = [number_type(facts, member) for member in listed.nodes]
        return _widest(seen) if listed.is_all and seen else _widest([known, *seen])
    return known or _widest([_type_of_expression(facts, source) for source in sources(facts, data)])


def _type_of_value(value: Value) -> str | None:
    if value.kind is Kind.SEQUENCE:
        return _widest([_type_of_value(item) for item in value.items or filter(None, [value.item])])
    return value.dtype if value.kind is Kind.NUMBER else None


def _type_of_expression(facts: Facts, node: cst.BaseExpression) -> str | None:
    call, value = facts.call(node), constant(facts, node)
    if value is not None:
        return type(value).__name__
    if type(node) is cst.BinaryOperation:
        operands = [number_type(facts, node.left), number_type(facts, node.right)]
        if type(node.operator) is cst.Power and not (constant(facts, node.right) or 0) > 0:
            return dtypes.FLOAT if _widest(operands) == dtypes.FLOAT else None
        return _widest([*operands, dtypes.FLOAT if type(node.operator) is cst.Divide else dtypes.INT])
    return _type_of_value(facts.value(node)) or (_LIBRARY_NUMBERS.get(call.qualified) if call is not None else None)


def _widest(types: list[str | None]) -> str | None:
    return None if None in types else next((kind for kind in _WIDEST_FIRST if kind in types), None)


def holds_tensors(value: Value) -> bool:
    return value.tensor_like or any(holds_tensors(item) for item in (*(value.items or ()), *filter(None, [value.item])))


@query(False)
def is_plain_array(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node is proved to be an ndarray of real numbers, with no size of 0 and no mask.

    `torch.tensor` stops at a size of 0 when it works out a list's shape, and NumPy does not.
    """
    return all(facts.value(source).kind is Kind.ARRAY and _is_plain(facts, source) for source in sources(facts, node))


def _is_plain(facts: Facts, node: cst.BaseExpression) -> bool:
    call = facts.call(node)
    if type(node) is cst.BinaryOperation:
        return _are_plain(facts, [node.left, node.right])
    if call is None:
        return type(node) is cst.Attribute and is_plain_array(facts, node.value)
    dtype = call.argument(1, "dtype") if call.name in ("astype", "array", "asarray") else call.keywords.get("dtype")
    if call.unpacks_keywords or "subok" in call.keywords or (dtype is not None and not _is_real_dtype(facts, dtype)):
        return False
    if (sizes := _sizes(facts, call)) is not None:
        takes_fill = call.name != "full" or _are_plain(facts, call.args[1:])
        return takes_fill and bool(sizes) and all((constant(facts, size) or 0) > 0 for size in sizes)
    if call.receiver is not None:
        return call.name in _KEEP_NUMBERS and is_plain_array(facts, call.receiver)
    given = call.args[:1] if call.name in ("array", "asarray") else call.args
    return call.qualified == f"numpy.{call.name}" and call.name in _KEEP_NUMBERS and _are_plain(facts, given)


def _sizes(facts: Facts, call: Call) -> list[cst.BaseExpression] | None:
    """The sizes that a maker of numbers is given, or none where they are not spelled out. None for any other call."""
    is_random = call.qualified.startswith("numpy.random.") or (call.receiver and _is_generator(facts, call.receiver))
    if call.name not in _SHAPE_AT or not (is_random or call.qualified == f"numpy.{call.name}"):
        return None
    position = _SHAPE_AT[call.name]
    if call.name in ("rand", "randn"):
        return call.args
    if len(call.args) > position + 1 + (call.name == "full"):
        return []
    shape = next(filter(None, map(call.keywords.get, ("size", "shape", "num"))), None)
    given = [shape] if shape is not None else call.args[position : position + 1]
    return [size for each in given for size in plain_elements(definition(facts, each)) or [each]]


def may_be_empty_array(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file shows it made with a size that may be 0, or with None for its shape, which gives one number."""
    calls = filter(None, map(facts.call, ancestry(facts, node)))
    sizes = (size for call in calls for size in _sizes(facts, call) or ())
    return any(may_be_none(facts, size) or _may_be_literally_zero(facts, size) for size in sizes)


def _may_be_literally_zero(facts: Facts, size: cst.BaseExpression) -> bool:
    return any(constant(facts, source) == 0 for source in sources(facts, size))


def _are_plain(facts: Facts, nodes: list[cst.BaseExpression]) -> bool:
    """Whether each is a plain array, a number, or a display of those."""
    return all(
        bool(parts) and _are_plain(facts, parts)
        if (parts := plain_elements(node)) is not None
        else facts.value(node).kind is Kind.NUMBER or is_plain_array(facts, node)
        for node in nodes
    )


def _is_generator(facts: Facts, node: cst.BaseExpression) -> bool:
    makers = map(facts.call, sources(facts, node))
    return all(maker is not None and maker.qualified in _GENERATORS for maker in makers)


def _is_real_dtype(facts: Facts, node: cst.BaseExpression) -> bool:
    names = (facts.value(source).text.rpartition(".")[2] for source in sources(facts, node))
    return all(name in (*_NUMPY_SCALARS, "float", "int", "bool", "int8", "int16") for name in names)


def named_dtypes(facts: Facts, array: cst.BaseExpression) -> set[str | None]:
    """The dtypes that the array's code names, on any path. None stands for a path that names none."""
    return {name for source in sources(facts, array) for name in _named(facts, source) or [None]}


def _named(facts: Facts, node: cst.BaseExpression) -> list[str | None]:
    """The outermost `astype` or `dtype=` has the last word."""
    for call in filter(None, map(facts.call, facts.tree.under(node))):
        dtype = call.argument(1, "dtype") if call.name == "astype" else call.keywords.get("dtype")
        if dtype is not None:
            return [last_name(source) or facts.source.code(source).strip("\"'") for source in sources(facts, dtype)]
    return [name for part in descendants(node) if (name := last_name(part)) in _NUMPY_SCALARS]


@query(False)
def has_one_dtype(facts: Facts, array: cst.BaseExpression) -> bool:
    """Whether every evaluation gives the same dtype: it is NumPy alone, on constants and ints."""
    found = sources(facts, array)
    if len(found) != 1 or type(found[0]) is cst.Name:
        return False
    for part in descendants(found[0]):
        value, call = facts.value(part), facts.call(part)
        if type(part) in (cst.IfExp, cst.BooleanOperation, cst.Subscript):
            return False
        if call is not None and not (
            call.qualified.startswith("numpy.") or facts.value(call.receiver).kind is Kind.ARRAY
        ):
            return False
        if type(part) is cst.Name and value.kind not in (Kind.IMPORT, Kind.NONE):
            is_fixed = constant(facts, part) is not None or is_int(facts, part)
            if not is_fixed and not (value.kind is Kind.ARRAY and has_one_dtype(facts, part)):
                return False
    return True
