"""What builtins, the standard library, NumPy and the methods of Python's containers return."""

from __future__ import annotations

import libcst as cst

from torchlint import values
from torchlint.knowledge import containers, names
from torchlint.knowledge.ops import REDUCTIONS
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path
from torchlint.values import (
    UNKNOWN,
    Kind,
    Place,
    Role,
    Value,
    element,
    fixed_sequence,
    join,
    join_all,
    likely,
    mapping,
    sequence,
)

CLOCKS = frozenset(
    {f"time.{name}{unit}" for name in ("time", "perf_counter", "monotonic") for unit in ("", "_ns")}
    | {"timeit.default_timer", "datetime.datetime.now"}
)

_FIXED = {
    **dict.fromkeys(("int", "ord", "id", "hash"), values.INT),
    **dict.fromkeys(("bool", "isinstance", "issubclass", "hasattr", "callable", "any", "all"), values.BOOL),
    **dict.fromkeys(("str", "repr", "format", "chr", "input"), values.STRING),
    "float": values.FLOAT,
    "print": values.NONE,
}
_ARRAY_MAKERS = frozenset(
    {"array", "asarray", "zeros", "ones", "empty", "full", "arange", "linspace", "stack", "concatenate", "eye"}
    | {
        "zeros_like",
        "ones_like",
        "full_like",
        "vstack",
        "hstack",
        "ascontiguousarray",
        "argsort",
        "flatnonzero",
        "identity",
    }
)
_SIZE_POSITIONS = {
    **dict.fromkeys(("rand", "randn", "random", "standard_normal", "permutation"), 0),
    **dict.fromkeys(("normal", "uniform", "randint", "integers"), 2),
    "choice": 1,
}


def builtin_result(frame: Frame, call: Call) -> Value:
    name = call.name
    if name in _FIXED:
        return _FIXED[name]
    args = [frame.values[id(node)] for node in call.args]
    first = args[0] if args else UNKNOWN
    if name == "len":
        return values.EXTENT if first.tensor_like else values.INT
    if name == "range":
        return range_result(call)
    if name == "zip":
        if call.unpacks_args:
            return _columns(first)
        return sequence(fixed_sequence(map(element, args)))
    if name == "enumerate":
        return sequence(fixed_sequence((values.COUNTER, element(first))))
    if name in ("list", "tuple", "set", "sorted", "reversed"):
        const = values.LIST if name in ("list", "sorted") else None
        if first.kind is Kind.SEQUENCE:
            return first._replace(items=first.items if name in ("list", "tuple") else None, const=const)
        return sequence(element(first) if args else None)._replace(const=const)
    if name == "dict":
        return mapping(UNKNOWN if args else join_all(frame.values[id(node)] for node in call.keywords.values()))
    if name == "next":
        return element(first)
    if name == "iter":
        return first if first.kind is Kind.LOADER else sequence(element(first))
    if name in ("sum", "max", "min"):
        options = [element(first)] if len(args) == 1 or name == "sum" else args
        if len(options) > 1 and not all(option.kind is Kind.NUMBER for option in options):
            return next((likely(option) for option in options if option.kind is Kind.TENSOR), UNKNOWN)
        best = join_all(options) or UNKNOWN
        return values.NUMBER if best.kind is Kind.NUMBER else likely(best)._replace(dtype=None)
    if name == "abs":
        return first._replace(const=None, role=None)
    if name == "round":
        return values.NUMBER
    if name == "map":
        keeps = first.text in ("builtins.list", "builtins.tuple") and len(args) == 2
        return args[1] if keeps and args[1].kind is Kind.SEQUENCE else sequence(UNKNOWN)
    return UNKNOWN


def range_result(call: Call) -> Value:
    return sequence(values.COUNTER, Role.RANGE)._replace(origin=call.node)


def _columns(rows: Value) -> Value:
    row = element(rows)
    if row.items is not None:
        return fixed_sequence(sequence(likely(item), Role.COLUMN) for item in row.items)
    return sequence(sequence(likely(element(row)), Role.COLUMN))


def library_result(frame: Frame, call: Call) -> Value | None:
    """The result of a call into a library other than torch, if it is known."""
    qualified, name = call.qualified, call.name
    first = frame.values[id(call.args[0])] if call.args else UNKNOWN
    if qualified.startswith("numpy."):
        if name in _ARRAY_MAKERS:
            return values.ARRAY._replace(proven=qualified == f"numpy.{name}")
        if name in ("split", "array_split") and first.kind is Kind.ARRAY:
            return sequence(values.ARRAY)
        return (
            values.ARRAY
            if name == "load" or draws_array(call) or (first.kind is Kind.ARRAY and _keeps_array(call))
            else values.ON_HOST
        )
    if qualified in CLOCKS:
        return values.NUMBER._replace(role=Role.CLOCK, origin=call.node)
    if qualified.startswith("math."):
        return values.INT if name in ("ceil", "floor", "gcd", "isqrt") else values.NUMBER
    if qualified in ("random.sample", "random.choices", "collections.deque"):
        return sequence(element(first) if call.args else None)._replace(const=None if name == "deque" else values.LIST)
    if qualified == "random.choice":
        return element(first)
    if qualified.startswith("random."):
        return values.NUMBER
    if qualified in ("copy.copy", "copy.deepcopy", "functools.partial"):
        return first if first.kind is not Kind.IMPORT else UNKNOWN
    if qualified == "typing.cast" and len(call.args) == 2:
        return frame.values[id(call.args[1])]
    if qualified in ("collections.defaultdict", "collections.OrderedDict"):
        return mapping(sequence(None) if first.const == "builtins.list" else None)
    if name == "trange":
        return range_result(call)
    if name in names.PASS_THROUGH and call.args:
        return first
    if qualified in names.HOST_LIBRARIES:
        return values.ON_HOST
    if qualified.startswith("einops.") and first.tensor_like:
        return likely(first)._replace(kind=Kind.TENSOR, role=None) if name != "pack" else UNKNOWN
    return None


def container_result(frame: Frame, call: Call, container: Value) -> Value:
    """The result of a method of a list, tuple, deque or dict. One that adds to it updates the variable."""
    name, item = call.name, container.item or UNKNOWN
    last = frame.values[id(call.args[-1])] if call.args else UNKNOWN
    if name in containers.ADDS and name != "setdefault" and call.receiver is not None:
        added = element(last) if name == "extend" else (last.item or UNKNOWN) if name == "update" else last
        grow(frame, call.receiver, added)
        return values.NONE
    if name in containers.EDITS - containers.ADDS and call.receiver is not None:
        grow(frame, call.receiver, item)
    if name in ("pop", "popleft", "get", "setdefault"):
        return likely(item)
    if name == "copy":
        return container
    if name == "items":
        return sequence(fixed_sequence((UNKNOWN, item)))
    if name == "values":
        return sequence(item)
    return values.INT if name in ("index", "count", "numel") else UNKNOWN


def grow(frame: Frame, node: cst.BaseExpression, added: Value) -> None:
    """Records that the container `node` now also holds `added`."""
    container = frame.values[id(node)]
    item = sequence(values.collected(added)).item or UNKNOWN
    item = item if container.item is None else join(container.item, item)
    grown = container._replace(item=likely(item), items=None, role=None, origin=None)
    if type(node) is cst.Subscript and frame.values[id(node.value)].kind is Kind.MAPPING:
        grow(frame, node.value, grown)
    update(frame, node, grown)


def update(frame: Frame, node: cst.BaseExpression, value: Value) -> None:
    """Records an in-place change to the variable or attribute `node`."""
    name = path(node)
    if name is None or value == frame.values.get(id(node)):
        return
    frame.env.assign(name, value)
    if type(node) is cst.Name:
        frame.publish(name, value, node)
    elif type(node) is cst.Attribute and not value.tensor_like:
        frame.set_attribute(node, value)


def draws_array(call: Call) -> bool:
    """Whether a function of NumPy's, or a method of its generators, is given a shape to fill with random numbers."""
    if "size" in call.keywords:
        return path(call.keywords["size"]) != "None"
    return len(call.args) > _SIZE_POSITIONS.get(call.name, len(call.args))


def array_result(call: Call) -> Value:
    if call.name == "item":
        return values.NUMBER
    if call.name == "tolist":
        return Value(Kind.SEQUENCE, Place.HOST, const=values.LIST, item=values.ON_HOST)
    return values.ARRAY if _keeps_array(call) else values.ON_HOST


def _keeps_array(call: Call) -> bool:
    """Whether a NumPy function of an array gives an array, and not one number."""
    return call.name not in REDUCTIONS or "axis" in call.keywords or len(call.operands) > 1
