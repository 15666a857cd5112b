"""Terms say where the value of an expression comes from, where its own file cannot tell what it is.

A term names its parts by their numbers in `Summary.terms`. Its last field, `form`, tells it from the other kinds of
term, in JSON and in comparisons.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple, get_args

from torchlint.symbols import Symbol, auto
from torchlint.values import Grad, Kind, Place, Role, Value

NOTHING = -1
"""In place of the number of a term, a loop or a class: there is none, or it is not known."""
MADE_UP = "made up"
"""The `const` of a host tensor that comes from a factory, and from no data."""


class Known(NamedTuple):
    value: Value
    form: str = "known"


class Imported(NamedTuple):
    dotted: str
    """With leading dots if the import is relative."""
    form: str = "imported"


class Variable(NamedTuple):
    """A variable of the module."""

    name: str
    form: str = "variable"


class Defined(NamedTuple):
    """A function of the file, a class, or an instance of that class or of a subclass."""

    kind: Kind
    number: int
    form: str = "defined"


class Inherited(NamedTuple):
    """`super().name`, in a method of the class `owner`."""

    owner: int
    name: str
    form: str = "inherited"


class Parameter(NamedTuple):
    function: int
    name: str
    """`*` for the tuple of further arguments, and `**` for the dict of further keywords."""
    form: str = "parameter"


class Result(NamedTuple):
    call: int
    form: str = "result"


class Attribute(NamedTuple):
    owner: int
    name: str
    form: str = "attribute"


class Item(NamedTuple):
    container: int
    key: int | str | None = None
    """None for any of them."""
    is_iterated: bool = False
    """Whether a loop takes it, which gets a mapping's keys and not its values."""
    form: str = "item"


class Container(NamedTuple):
    kind: Kind
    """`SEQUENCE` or `MAPPING`. `UNKNOWN` for an object that may serve as a registry."""
    items: Sequence[int]
    keys: Sequence[int | str] = ()
    """The position or key of each item, if all are known."""
    is_list: bool = False
    may_hold_code: bool = False
    """Whether an item is seen to be a function, a class or an object, or it is a table that other code may fill."""
    serial: int = 0
    """It tells apart those that start empty, and are filled later."""
    form: str = "container"


class Declared(NamedTuple):
    """An instance of the class that an annotation names."""

    cls: int
    form: str = "declared"


class Derivation(Symbol):
    SAME = auto()
    """It is the operand itself."""
    MOVED = auto()
    """An object stays what it is, and a tensor goes to another place."""
    PLACED = auto()
    """It is a tensor on the device that the operand names."""
    COMPUTED = auto()
    """It is a tensor or an array as the operands are, and in their place."""


class Derived(NamedTuple):
    how: Derivation
    operands: Sequence[int]
    known: Value
    """What the file can tell of it without them."""
    form: str = "derived"


class OneOf(NamedTuple):
    choices: Sequence[int]
    form: str = "one of"


class Configuration(NamedTuple):
    """The project's configs, as a mapping from each key to the objects that are built from it."""

    form: str = "configuration"


class Registered(NamedTuple):
    """The classes and functions of this name that a decorator may have put in a registry."""

    name: str
    form: str = "registered"


Term = (
    Known
    | Imported
    | Variable
    | Defined
    | Inherited
    | Parameter
    | Result
    | Attribute
    | Item
    | Container
    | Declared
    | Derived
    | OneOf
    | Configuration
    | Registered
)
_FORMS = {form._field_defaults["form"]: form for form in get_args(Term)}


shared = lru_cache(maxsize=1 << 16, typed=True)
"""For a function that makes a part of a summary. Most parts recur all over a project, and then take memory once."""


def with_tuples(data: Any) -> Any:
    """JSON has made lists of them."""
    return tuple(map(with_tuples, data)) if type(data) is list else data


def value_from_json(row: list[Any]) -> Value:
    if row[-3] is None and row[-2] is None and row[-1] is None and type(row[-5]) is not list:
        return _value(*row)
    *facts, const, origin, item, items, keys = row
    parts = item and value_from_json(item), None if items is None else tuple(map(value_from_json, items))
    return _value(*facts, with_tuples(const), origin, *parts, with_tuples(keys))


@shared
def _value(kind: str, place: str, dtype: Any, rank: Any, grad: str, proven: bool, role: Any, *rest: Any) -> Value:
    return Value(Kind[kind], Place[place], dtype, rank, Grad[grad], proven, role and Role[role], *rest)


def term_from_json(row: list[Any]) -> Term:
    form = _FORMS[row.pop()]
    if form is Known:
        return _term(Known, value_from_json(row[0]))
    if form is Derived:
        return Derived(Derivation[row[0]], tuple(row[1]), value_from_json(row[2]))
    if form is Container:
        return Container(Kind[row[0]], tuple(row[1]), tuple(row[2]), *row[3:])
    if form is OneOf:
        return OneOf(tuple(row[0]))
    return _term(form, *row)


@shared
def _term(form: Any, *fields: Any) -> Term:
    typed = (intern(each) if type(each) is str else each for each in fields)
    term: Term = Defined(Kind[fields[0]], fields[1]) if form is Defined else form(*typed)
    return term
