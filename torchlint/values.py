"""What the analysis knows of one value, and how knowledge from two paths is joined."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from torchlint.knowledge import dtypes
from torchlint.symbols import Symbol, auto

if TYPE_CHECKING:
    import libcst as cst


class Kind(Symbol):
    UNKNOWN = auto()
    TENSOR = auto()
    MAYBE = auto()
    """A tensor if it is used like one: an input of `forward`, a model's result, anything moved to a device."""
    ARRAY = auto()
    MODULE = auto()
    LOADER = auto()
    DATASET = auto()
    OPTIMIZER = auto()
    DISTRIBUTION = auto()
    QUEUE = auto()
    """A device's event or stream."""
    DEVICE = auto()
    DTYPE = auto()
    NUMBER = auto()
    STRING = auto()
    NONE = auto()
    SEQUENCE = auto()
    MAPPING = auto()
    IMPORT = auto()
    """Something imported, or a builtin. `const` is its dotted name."""
    FUNCTION = auto()
    """A function of this file. `const` holds the scopes that it may be."""
    CLASS = auto()
    INSTANCE = auto()


class Place(Symbol):
    UNKNOWN = auto()
    HOST = auto()
    DEVICE = auto()


class Grad(Symbol):
    UNKNOWN = auto()
    NO = auto()
    """None of its sources needs grad. An in-place edit through another name is not seen."""
    LIKELY = auto()


class Role(Symbol):
    """Where a value comes from, when that matters more than its kind."""

    INPUT = auto()
    """A parameter of a per-step function."""
    OUTPUT = auto()
    """What a model gave."""
    RESULT = auto()
    """What an unseen function made of tensors. It may as well be a Python number."""
    BATCH = auto()
    PINNED = auto()
    MADE = auto()
    """What a function has filled on the host, from no data, and returns."""
    STATE = auto()
    """A module's parameter or buffer, which moves with the module."""
    VALIDATES = auto()
    """A distribution that a constructor has made, and that is left to check each sample that it scores."""
    SHAPE = auto()
    EXTENT = auto()
    """The size of a dimension of something that may be a tensor."""
    RANGE = auto()
    """`range(...)`. `origin` is the call."""
    COUNTER = auto()
    COLUMN = auto()
    """One of the results of `zip(*rows)`."""
    REPEATED = auto()
    """`[c] * n`. `origin` is that expression."""
    CLOCK = auto()
    """A reading of the wall clock. `origin` is the call."""
    MIXED = auto()
    """An array on some paths and a tensor on others, as in a list whose elements are converted one by one."""
    VARIED = auto()
    """Any element of a container that holds tensors beside other things, so that it may well be no tensor."""
    SELDOM = auto()
    """A condition that holds now and then."""
    USUALLY = auto()


class Value(NamedTuple):
    """Facts about a value. An exact `dtype`, a `rank` and `Grad.NO` are certain provided that `kind` is right."""

    kind: Kind
    place: Place = Place.UNKNOWN
    dtype: str | None = None
    rank: int | None = None
    grad: Grad = Grad.UNKNOWN
    proven: bool = False
    """Whether `kind` is certain, not only likely. A proven value may still be `None` where it is optional."""
    role: Role | None = None
    const: object = None
    """A literal's value, an import's name, an instance's class, LIST, or the call that made a loader or a tensor."""
    origin: cst.BaseExpression | None = None
    """For a host tensor, the factory call that it was computed from."""
    item: Value | None = None
    """Any element of a container; None while it is empty."""
    items: tuple[Value, ...] | None = None
    """Each element, where the length is known."""
    keys: tuple[str, ...] | None = None
    """The name of each of `items`: a mapping's literal keys, or the fields of a named tuple or a namespace."""

    @property
    def text(self) -> str:
        """`const`, where that is a string or a dotted name."""
        return self.const if type(self.const) is str else ""

    @property
    def tensor_like(self) -> bool:
        return self.kind is Kind.TENSOR or self.kind is Kind.MAYBE

    @property
    def entries(self) -> dict[str, Value]:
        """`items` by their `keys`. It is empty if those are not known."""
        return dict(zip(self.keys or (), self.items or (), strict=False))


UNKNOWN = Value(Kind.UNKNOWN)
ON_HOST = Value(Kind.UNKNOWN, Place.HOST)
TENSOR = Value(Kind.TENSOR)
STATE = Value(Kind.TENSOR, role=Role.STATE)
INPUT = Value(Kind.MAYBE, role=Role.INPUT)
ARRAY = Value(Kind.ARRAY, Place.HOST)
MODULE = Value(Kind.MODULE)
LOADER = Value(Kind.LOADER, Place.HOST)
NONE = Value(Kind.NONE, proven=True)
STRING = Value(Kind.STRING, proven=True)
NUMBER = Value(Kind.NUMBER, proven=True)
INT = NUMBER._replace(dtype=dtypes.INT)
FLOAT = NUMBER._replace(dtype=dtypes.FLOAT)
BOOL = NUMBER._replace(dtype="bool")
EXTENT = INT._replace(role=Role.EXTENT)
COUNTER = INT._replace(role=Role.COUNTER)

LIST = "list"

_MAX_NESTING = 3
_MAX_ITEMS = 16


def sequence(item: Value | None, role: Role | None = None, proven: bool = True) -> Value:
    return Value(Kind.SEQUENCE, proven=proven, role=role, item=item and _shallow(item, _MAX_NESTING))


def fixed_sequence(items: Iterable[Value]) -> Value:
    members = tuple([item if item.item is None else _shallow(item, _MAX_NESTING) for item in items])
    known = members if len(members) <= _MAX_ITEMS else None
    return Value(Kind.SEQUENCE, proven=True, item=any_element(members), items=known)


def mapping(item: Value | None) -> Value:
    return Value(Kind.MAPPING, proven=True, item=item and _shallow(item, _MAX_NESTING))


def keyed(entries: dict[str, Value], kind: Kind = Kind.MAPPING) -> Value:
    """A mapping with just these literal keys, or an object with just these fields."""
    members = tuple([item if item.item is None else _shallow(item, _MAX_NESTING) for item in entries.values()])
    if not 0 < len(members) <= _MAX_ITEMS:
        return Value(kind, proven=True, item=any_entry(members))
    return Value(kind, proven=True, item=any_entry(members), items=members, keys=tuple(entries))


def any_element(members: Sequence[Value]) -> Value | None:
    """What holds of any element of a list or a tuple. A number or an unknown among tensors is taken for one."""
    for member in members:
        if member.kind in _TENSORS:
            return _varied(members) if len(members) > 1 and any(map(_is_unlike_tensor, members)) else join_all(members)
    return join_all(members)


def any_entry(members: Sequence[Value]) -> Value | None:
    """What holds of any value of a mapping. Keys tell kinds apart, so one tensor says nothing of the rest."""
    return join_all(members) if len({member.kind for member in members}) < 2 else _varied(members)


def _is_unlike_tensor(value: Value) -> bool:
    is_flag = value.kind is Kind.NUMBER and value.dtype == "bool"
    return is_flag or value.kind in (Kind.STRING, Kind.MAPPING, Kind.INSTANCE) or value.role is Role.VARIED


def _varied(members: Sequence[Value]) -> Value:
    places = {member.place for member in members if member.tensor_like}
    if not places:
        return UNKNOWN
    return Value(Kind.MAYBE, Place.HOST if places == {Place.HOST} else Place.UNKNOWN, role=Role.VARIED)


def _shallow(value: Value, depth: int) -> Value:
    """Cuts off deep containers, so that `x = [x]` in a loop settles."""
    if value.item is None:
        return value
    if depth == 0:
        return UNKNOWN
    item = value.item if value.item.item is None else _shallow(value.item, depth - 1)
    items = value.items and tuple([each if each.item is None else _shallow(each, depth - 1) for each in value.items])
    return value if item is value.item and items == value.items else value._replace(item=item, items=items)


def collected(value: Value) -> Value:
    """The value as one of many in a container: no longer one constant, or the result of one factory."""
    if value.kind is Kind.SEQUENCE:
        items = value.items and tuple(map(collected, value.items))
        return value._replace(item=value.item and collected(value.item), items=items)
    return value._replace(origin=None, const=None) if value.kind in (Kind.TENSOR, Kind.NUMBER, Kind.STRING) else value


def element(value: Value) -> Value:
    """What iterating over the value, or indexing it with an integer, gives."""
    kind = value.kind
    if kind is Kind.TENSOR:
        return value._replace(rank=value.rank - 1 if value.rank else None, origin=None)
    if kind is Kind.SEQUENCE:
        item = value.item or UNKNOWN
        return item if value.proven else likely(item)
    if kind is Kind.MAYBE:
        return Value(kind, value.place, role=value.role, const=value.const)
    if kind is Kind.LOADER:
        return Value(Kind.MAYBE, value.place, role=value.role or Role.BATCH, const=value.const)
    if kind is Kind.MODULE:
        return value.item if value.item is not None and value.item.kind is Kind.MODULE else MODULE
    return ON_HOST if value.place is Place.HOST or kind is Kind.DATASET else UNKNOWN


def likely(value: Value) -> Value:
    """The value without what only proof supports: other paths, callers or files may give something else."""
    kind = value.kind
    if value is UNKNOWN or kind in _NAMED:
        return value
    _, place, dtype, _, grad, _, role, const, origin, item, items, keys = value
    const = const if kind in _TYPED else None
    grad = Grad.UNKNOWN if grad is Grad.NO else grad
    origin = origin if role is Role.CLOCK else None
    item, items = item and likely(item), items and tuple(map(likely, items))
    dtype = dtype if dtype is None or kind is Kind.NUMBER else dtypes.loosen(dtype)
    # The constructor would take half of this function's time.
    return tuple.__new__(Value, (kind, place, dtype, None, grad, False, role, const, origin, item, items, keys))


def named(value: Value) -> Value:
    """The value once a variable holds it. Through that or another name, any code may change what is in a list."""
    if value.item is None or value.kind is not Kind.SEQUENCE or value.role in (Role.SHAPE, Role.RANGE):
        return value
    each = named if value.items is not None and value.const is None else likely
    return value._replace(item=each(value.item), items=value.items and tuple(map(each, value.items)))


def shared(value: Value) -> Value:
    """The value as other functions see it, between whose runs anything may have edited it in place."""
    if value.kind is Kind.TENSOR:
        return likely(value)._replace(proven=value.proven)
    if value.kind is Kind.SEQUENCE or value.kind is Kind.MAPPING:
        value = likely(value)
        # Names stay, and so do the positions of a tuple that holds different things. A list may have grown.
        is_record = value.keys is not None or (value.const is None and differ(value.items or ()))
        return value._replace(items=value.items if is_record else None, item=value.item or UNKNOWN)
    return value


def differ(members: Sequence[Value]) -> bool:
    """Whether the values are of several kinds, or in several places."""
    return len({(member.kind, member.place) for member in members}) > 1


_TENSORS = (Kind.TENSOR, Kind.MAYBE)
_NAMED = {Kind.IMPORT, Kind.FUNCTION, Kind.CLASS}
_TYPED = {Kind.MODULE, Kind.INSTANCE, Kind.DATASET, Kind.OPTIMIZER, Kind.DISTRIBUTION, Kind.LOADER, Kind.SEQUENCE}
_MIXED = ON_HOST._replace(role=Role.MIXED)
_PLAIN = (Kind.NUMBER, Kind.STRING)


def join(a: Value, b: Value) -> Value:
    """What holds of a value that is either `a` or `b`."""
    if a is b or a == b:
        return a
    if a.role is Role.SELDOM and b.const is False:
        return a
    if b.role is Role.SELDOM and a.const is False:
        return b
    if a.kind is not b.kind:
        return _join_kinds(a, b) or _join_kinds(b, a) or UNKNOWN
    if a.kind is Kind.FUNCTION and isinstance(a.const, tuple) and isinstance(b.const, tuple):
        return a._replace(const=tuple(dict.fromkeys(a.const + b.const)))
    if a.kind in _NAMED:
        return _join_imports(a, b)
    if Role.CLOCK in (a.role, b.role) and (a.const is not None or b.const is not None):
        return likely(a if a.role is Role.CLOCK else b)  # The constant only stands in until the clock is read.
    items, keys = (None, None) if a.items is b.items is None else _join_items(a, b)
    return Value(
        a.kind,
        _join_places(a.place, b.place),
        dtypes.join(a.dtype, b.dtype),
        a.rank if a.rank == b.rank else None,
        a.grad if a.grad is b.grad else Grad.LIKELY if Grad.LIKELY in (a.grad, b.grad) else Grad.UNKNOWN,
        a.proven and b.proven,
        a.role if a.role is b.role else Role.STATE if Role.STATE in (a.role, b.role) else None,
        a.const if a.const == b.const else None,
        a.origin if a.origin is b.origin else None,
        any_element((a.item, b.item)) if a.item and b.item else a.item or b.item,
        items,
        keys,
    )


def _join_items(a: Value, b: Value) -> tuple[tuple[Value, ...] | None, tuple[str, ...] | None]:
    """The `items` and `keys` of a join. A key that only one mapping has is read only where it is there."""
    if a.keys == b.keys:
        if a.items is None or b.items is None or len(a.items) != len(b.items):
            return None, None
        return tuple(map(join, a.items, b.items)), a.keys
    if a.kind is not Kind.MAPPING or any(side.keys is None and side.item is not None for side in (a, b)):
        return None, None
    entries = a.entries
    for key, entry in b.entries.items():
        entries[key] = join(entries.get(key, entry), entry)
    return (tuple(entries.values()), tuple(entries)) if len(entries) <= _MAX_ITEMS else (None, None)


def refined(found: Value, declared: Value) -> Value:
    """A value with its gaps filled from its annotation. What the code is seen to give comes first."""
    if declared.kind in (Kind.UNKNOWN, Kind.NONE) or found.role is Role.SELDOM:
        return found
    if found.kind in (Kind.UNKNOWN, Kind.MAYBE, Kind.NONE):
        if declared.tensor_like:
            return declared._replace(place=found.place, grad=found.grad)
        return found if declared.kind is Kind.NUMBER and found.role is Role.OUTPUT else declared
    if found.kind is not declared.kind or declared.item is None or found.item is None:
        return found
    if found.items is None:
        if declared.items is None and declared.item.role is not Role.VARIED:
            return found._replace(item=refined(found.item, declared.item))
        # The annotation tells the positions apart, and the code shows only where the tensors are.
        vague = Value(Kind.MAYBE, found.item.place)
        return declared._replace(items=declared.items and tuple([refined(vague, each) for each in declared.items]))
    is_aligned = declared.items is not None and len(declared.items) == len(found.items)
    if not is_aligned and (declared.items is not None or declared.item.role is Role.VARIED):
        return found
    items = tuple(map(refined, found.items, declared.items or repeat(declared.item)))
    return found._replace(item=(any_entry if found.kind is Kind.MAPPING else any_element)(items), items=items)


def join_all(values: Iterable[Value]) -> Value | None:
    joined = None
    for value in values:
        joined = value if joined is None else join(joined, value)
    return joined


def _loosened(grad: Grad) -> Grad:
    return Grad.UNKNOWN if grad is Grad.NO else grad


def _join_places(a: Place, b: Place) -> Place:
    # `if use_cuda: x = x.cuda()` is written for the case in which it holds.
    return a if a is b else Place.DEVICE if Place.DEVICE in (a, b) else Place.UNKNOWN


def _join_imports(a: Value, b: Value) -> Value:
    """Two spellings of one thing, as in `try: from new import f` and `except ImportError: from old import f`."""
    first, second = a.text.split("."), b.text.split(".")
    return a if a.kind is Kind.IMPORT and (first[0], first[-1]) == (second[0], second[-1]) else UNKNOWN


def _join_kinds(a: Value, b: Value) -> Value | None:
    """The join of two kinds, if `a` is the one that prevails."""
    if b.kind is Kind.NONE:
        return a._replace(const=None, proven=False) if a.kind in _PLAIN else a
    if Role.MIXED in (a.role, b.role):
        return _MIXED
    if b.kind is Kind.UNKNOWN:
        return None if a.kind in _PLAIN or a.kind is Kind.NONE else likely(a)._replace(items=None, keys=None)
    if a.kind is Kind.TENSOR and b.kind is Kind.MAYBE:
        return likely(a)._replace(place=_join_places(a.place, b.place))
    if a.tensor_like and b.kind is Kind.NUMBER:
        # A total that starts at 0 is a tensor; a parameter that may be a number or a tensor is not known to be.
        return likely(a) if b.const is not None else Value(Kind.MAYBE, a.place, grad=_loosened(a.grad), role=Role.INPUT)
    if a.tensor_like and b.kind is Kind.SEQUENCE:
        return Value(Kind.MAYBE, a.place, role=Role.RESULT)
    if (a.kind is Kind.DEVICE and b.kind in _PLAIN) or (a.kind is Kind.MODULE and b.kind is Kind.MAYBE):
        return a._replace(place=_join_places(a.place, b.place), proven=a.proven and b.proven, const=None)
    if a.kind is Kind.ARRAY and b.kind in (Kind.NUMBER, Kind.SEQUENCE, Kind.TENSOR, Kind.MAYBE):
        return _MIXED if b.tensor_like else ON_HOST
    return None


def is_moved(value: Value) -> bool:
    """Whether this is something that was moved to a device, or a part of it."""
    return value.kind is Kind.MAYBE and value.place is Place.DEVICE and value.role is None
