"""How the inference's own `Value`s stand for the things of a project, and the edges and slots between those.

The `const` tells what belongs to the project: a function by a `Callee`, a class or an instance by a `ClassId`, a module
by a `Module`, and a container by a `TermId` or by `Extras`. An instance is `proven` if it is of exactly its class, and
of no subclass.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from torchlint.project.ids import CallId, ClassId, FunctionId, TermId
from torchlint.project.terms import Derivation, Derived
from torchlint.symbols import Symbol, auto
from torchlint.values import UNKNOWN, Grad, Kind, Place, Value

Values = frozenset[Value]


class Callee(NamedTuple):
    function: FunctionId
    offset: int = 0
    """How many of its parameters are filled before a call's first argument. It is -1 where the call passes `self`."""


class Decorated(NamedTuple):
    """A function or a class as its decorator sees it.

    A wrapper's calls of it stand for those of the decorated name, so it counts only once it is kept in a container.
    """

    value: Value


class Module(NamedTuple):
    path: str


class Extras(NamedTuple):
    """The `*args` or `**kwargs` of a function."""

    function: FunctionId


class Route(Symbol):
    CALLED = auto()
    GUESSED = auto()
    """Only the name of the method or of its receiver suggests it."""
    HANDED = auto()
    """The function is an argument of the call."""
    BOUND = auto()
    """`partial` gives it some of its arguments."""


class Edge(NamedTuple):
    call: CallId
    function: FunctionId
    route: Route = Route.CALLED
    offset: int = 0

    @property
    def is_handed(self) -> bool:
        return self.route is Route.HANDED or self.route is Route.BOUND


class StoreSlot(NamedTuple):
    """An attribute of a class, of its instances or of a module, or a key of a container."""

    owner: ClassId | Module | TermId
    name: str


class Flows(Protocol):
    """The call graph, or as much as has been found of it."""

    is_complete: bool

    def edges_from(self, call: CallId) -> Iterable[Edge]: ...
    def edges_to(self, function: FunctionId) -> Sequence[Edge]: ...
    def stored_in(self, slot: StoreSlot) -> Iterable[TermId]: ...


MOST_GUESSES = 8
"""That something may be any of more classes or functions than this says too little of it."""
ANY_KEY = "*"
"""The name of the slot for all that is put into a container."""
NO_KEY = ""
"""The name of the slot for what is put there under a key that is not known."""
CONFIGS = Module("<configs>")
"""The owner of a slot for each key of the project's configs."""
REGISTERED = Module("<registered>")
"""The owner of a slot for each name of a decorated class or function."""
NONE: Values = frozenset()
ANYTHING: Values = frozenset({UNKNOWN})
DATA = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY)
_LITERALS = frozenset({Kind.NONE, Kind.NUMBER, Kind.STRING})
_MAY_BE_NONE = Value(Kind.NONE, const="or anything else")


def union(parts: Sequence[Values]) -> Values:
    """It is one of the parts if that holds all, so that a large set is kept once and is quickly seen to be the same."""
    if len(parts) < 2:
        return parts[0] if parts else NONE
    largest = max(parts, key=len)
    found = largest.union(*set(parts) - {largest})
    return largest if len(found) == len(largest) else found


def function_value(function: FunctionId, offset: int = 0) -> Value:
    return Value(Kind.FUNCTION, const=Callee(function, offset))


def class_of(value: Value) -> ClassId | None:
    """The class of the project that the value is, or is an instance of."""
    return value.const if type(value.const) is ClassId else None


def is_registry(value: Value) -> bool:
    return value.kind is Kind.UNKNOWN and type(value.const) is TermId


def decorated(values: Values) -> Values:
    return frozenset(Value(Kind.UNKNOWN, const=Decorated(value)) for value in values)


def undecorated(values: Values) -> Values:
    found = {value: value.const.value for value in values if type(value.const) is Decorated}
    return values.difference(found).union(found.values()) if found else values


def unfixed(values: Values) -> Values:
    """The values, where code that is not seen may put another literal in the place of one."""
    fixed = [value for value in values if value.kind in _LITERALS and is_literal(value)]
    return values.difference(fixed).union(map(_unfixed, fixed)) if fixed else values


def is_literal(value: Value) -> bool:
    """Whether it is one that can fix a flag."""
    if value.kind is Kind.NONE:
        return value.const is None
    return value.kind in (Kind.NUMBER, Kind.STRING) and type(value.const) in (bool, str)


def _unfixed(literal: Value) -> Value:
    return _MAY_BE_NONE if literal.kind is Kind.NONE else literal._replace(const=None)


def derived(term: Derived, operands: Values) -> Values:
    """What the term may be, if one of its operands may be any of these."""
    return frozenset(filter(None, (_derived(term, operand) for operand in operands)))


def _derived(term: Derived, operand: Value) -> Value | None:
    how, known, kind = term.how, term.known, operand.kind
    is_tensor = known.kind is Kind.TENSOR
    if how is Derivation.PLACED:
        is_host = operand.place is Place.HOST if kind is not Kind.NONE else is_literal(operand)
        return known._replace(place=Place.HOST) if is_host else known
    if kind in DATA and how is Derivation.MOVED:
        return known._replace(kind=Kind.TENSOR) if kind is Kind.TENSOR else known
    if kind in DATA:
        place = operand.place if known.place is Place.UNKNOWN else known.place
        if how is Derivation.SAME:
            kind = Kind.TENSOR if is_tensor and kind is Kind.MAYBE else kind
            return operand._replace(kind=kind, place=place, dtype=operand.dtype or known.dtype)
        kind = Kind.TENSOR if is_tensor else kind
        grad = Grad.LIKELY if operand.grad is Grad.LIKELY else known.grad
        return Value(kind, place, known.dtype, grad=grad, role=operand.role if kind is Kind.MAYBE else None)
    if kind is Kind.UNKNOWN and not is_registry(operand):
        is_on_host = operand.place is Place.HOST and known.place is Place.UNKNOWN and how is not Derivation.MOVED
        return known._replace(place=Place.HOST) if is_on_host else operand if operand.role or operand.const else known
    if how is Derivation.MOVED and kind is Kind.INSTANCE and not is_tensor:
        return operand._replace(place=Place.HOST if known.place is Place.HOST else Place.UNKNOWN)
    if how is not Derivation.COMPUTED:
        return known if is_tensor and kind is not Kind.NONE else operand
    if len(term.operands) > 1:
        return None  # Another operand decides.
    return Value(Kind.NUMBER) if kind is Kind.NUMBER and not is_tensor else known
