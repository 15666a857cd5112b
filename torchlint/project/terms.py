"""Terms say where the value of an expression comes from, where its own file cannot tell what it is.

A term names its parts by their numbers in `Summary.terms`. Its last field, `form`, tells it from the other kinds of
term in comparisons.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torchlint.symbols import Symbol, auto
from torchlint.values import Kind, Value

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
