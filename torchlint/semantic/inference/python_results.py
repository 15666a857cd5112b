"""What builtins, the standard library, NumPy and the methods of Python's containers return."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint import values
from torchlint.knowledge import containers, names
from torchlint.knowledge.ops import REDUCTIONS
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import only_index, path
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
# A longer dict of plain options is not worth carrying key by key.
_FEW_OPTIONS = 4
_WRAP_DATA = ("torch.as_tensor", "torch.tensor", "torch.from_numpy")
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
_INDEX_MAKERS = frozenset(
    {"nonzero", "ix_", "mask_indices"}
    | {f"{part}_indices{end}" for part in ("tril", "triu", "diag") for end in ("", "_from")}
)
_INDEX_ARRAYS = sequence(values.ARRAY, proven=False)._replace(place=Place.HOST)
"""A tuple with an array of positions for each dimension."""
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
            return first._replace(items=first.items if name in ("list", "tuple") else None, keys=None, const=const)
        return sequence(element(first) if args else None)._replace(const=const)
    if name == "dict":
        return _dict_result(frame, call)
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
    if name == "filter" and len(args) == 2:
        return sequence(likely(element(args[1])))
    if name == "map" and len(args) == 2 and first.text in _WRAP_DATA:
        place = Place.HOST if first.text == "torch.from_numpy" else element(args[1]).place
        return sequence(Value(Kind.TENSOR, place))
    if name == "map":
        keeps = first.text in ("builtins.list", "builtins.tuple") and len(args) == 2
        return args[1] if keeps and args[1].kind is Kind.SEQUENCE else sequence(UNKNOWN)
    return UNKNOWN


def dictionary(parts: Sequence[tuple[str | None, Value]]) -> Value:
    """The mapping of these keys and values. A key is empty if it is no literal, and None for a `**` mapping."""
    entries: dict[str, Value] = {}
    others = []
    for key, value in parts:
        if key:
            entries[key] = value
        elif key is not None:
            others.append(value)
        elif value.kind is Kind.MAPPING and value.keys is not None:
            entries |= value.entries
        else:
            others.append(any_value(value))
    if others or (len(entries) > _FEW_OPTIONS and all(map(_is_option, entries.values()))):
        return mapping(values.any_entry([*entries.values(), *others]))
    return values.keyed(entries)


def _is_option(value: Value) -> bool:
    value = value.item or value
    return value.kind in (Kind.NUMBER, Kind.STRING, Kind.NONE, Kind.IMPORT) or value == UNKNOWN


def any_value(unpacked: Value) -> Value:
    """Any value of something that is used as a mapping."""
    return element(unpacked) if unpacked.kind is Kind.MAYBE else unpacked.item or UNKNOWN


def keyword_parts(frame: Frame, call: Call) -> list[tuple[str | None, Value]]:
    """The keyword arguments and `**` mappings of a call, as `dictionary` takes them."""
    given = (argument for argument in call.node.args if argument.keyword is not None or argument.star == "**")
    return [(path(argument.keyword), frame.values[id(argument.value)]) for argument in given]


def _dict_result(frame: Frame, call: Call) -> Value:
    parts = keyword_parts(frame, call)
    for node in call.args:
        given = frame.values[id(node)]
        pair = element(given).items or ()
        is_mapping = given.kind is Kind.MAPPING
        parts.insert(0, (None, given) if is_mapping else ("", likely(pair[1]) if len(pair) == 2 else UNKNOWN))
    return dictionary(parts)


def entry(container: Value, key: Value) -> Value:
    """What a mapping holds under a key."""
    if container.keys is not None and key.text:
        return likely(container.entries.get(key.text, UNKNOWN))
    item = container.item or UNKNOWN
    return item if item.kind is Kind.MAPPING else likely(item)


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
        if name in _INDEX_MAKERS or (name == "where" and len(call.node.args) == 1 and not call.unpacks_args):
            return _INDEX_ARRAYS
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
    if qualified == "itertools.chain" and not call.unpacks_args:
        parts = [likely(element(frame.values[id(node)])) for node in call.args]
        return sequence(values.any_element(parts), proven=False)
    if qualified == "random.choice":
        return element(first)
    if qualified.startswith("random."):
        return values.NUMBER
    if qualified in ("copy.copy", "copy.deepcopy", "dataclasses.replace", "functools.partial"):
        return first if first.kind is not Kind.IMPORT else UNKNOWN
    if qualified == "typing.cast" and len(call.args) == 2:
        return frame.values[id(call.args[1])]
    if qualified == "collections.OrderedDict":
        return _dict_result(frame, call)
    if qualified == "collections.defaultdict":
        if call.args and type(factory := call.args[0]) is cst.Lambda:
            return mapping(likely(values.collected(frame.values[id(factory.body)])))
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
    if container.keys is not None and name in ("get", "pop", "setdefault") and call.args:
        found = likely(entry(container, frame.values[id(call.args[0])]))
        return found if len(call.args) == 1 else likely(join(found, last))
    if name == "update" and container.kind is Kind.MAPPING and container.const is None and call.receiver is not None:
        _merge(frame, call.receiver, _dict_result(frame, call))
        return values.NONE
    if name in containers.ADDS and name != "setdefault" and call.receiver is not None:
        added = element(last) if name == "extend" else (last.item or UNKNOWN) if name == "update" else last
        grow(frame, call.receiver, added, at_end=name == "append")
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


def grow(frame: Frame, node: cst.BaseExpression, added: Value, at_end: bool = False) -> None:
    """Records that the container `node` now also holds `added`."""
    container = frame.values[id(node)]
    added = likely(sequence(values.collected(added)).item or UNKNOWN)
    members = (*(container.items or filter(None, [container.item])), added)
    grown = container._replace(item=likely(values.any_element(members) or added), role=None, origin=None)
    # A list that is filled line by line, to be unpacked later, keeps its positions. A list of sizes does not.
    is_record = at_end and container.items is not None and type(node) is cst.Name and frame.site.loop is None
    is_record = is_record and any(member.kind not in (Kind.NUMBER, Kind.UNKNOWN) for member in members)
    _replace(frame, node, grown._replace(items=fixed_sequence(members).items if is_record else None, keys=None))


def store_entry(frame: Frame, node: cst.BaseExpression, key: str, value: Value) -> None:
    """Records that the mapping `node` holds `value` under a key, which is empty if it is no literal."""
    _merge(frame, node, dictionary([(key, likely(values.collected(value)))]))


def _merge(frame: Frame, node: cst.BaseExpression, added: Value) -> None:
    container = frame.values[id(node)]
    parts = [(None, each) for each in (container, added) if each.item is not None]
    merged = dictionary(parts)
    _replace(frame, node, container._replace(item=merged.item, items=merged.items, keys=merged.keys))


def _replace(frame: Frame, node: cst.BaseExpression, changed: Value) -> None:
    """Records a change to a container, also in the mapping that holds it."""
    if type(node) is cst.Subscript and frame.values[id(node.value)].kind is Kind.MAPPING:
        store_entry(frame, node.value, frame.values.get(id(only_index(node)), UNKNOWN).text, changed)
    update(frame, node, changed)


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
    if call.name == "nonzero":
        return _INDEX_ARRAYS
    if call.name == "tolist":
        return Value(Kind.SEQUENCE, Place.HOST, const=values.LIST, item=values.ON_HOST)
    return values.ARRAY if _keeps_array(call) else values.ON_HOST


def _keeps_array(call: Call) -> bool:
    """Whether a NumPy function of an array gives an array, and not one number."""
    return call.name not in REDUCTIONS or "axis" in call.keywords or len(call.operands) > 1
