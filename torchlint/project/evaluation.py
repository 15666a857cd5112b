"""Works out the values that a term may have, across files.

They are the inference's own `Value`s. What belongs to the project is told by the `const`: a function by a `Callee`, a
class or an instance by a `ClassId`, a module by a `Module`, and a container by a `TermId` or by `Extras`. An instance
is `proven` if it is of exactly its class, and of no subclass.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from torchlint.knowledge import names, ops
from torchlint.project.fixpoint import Fixpoint
from torchlint.project.ids import CallId, ClassId, FunctionId, LoaderId, TermId
from torchlint.project.program import (
    Definition,
    Program,
    definitions,
    descendants,
    lineage,
    method_of,
    overrides,
    variable,
)
from torchlint.project.summary import FunctionKind, Manner
from torchlint.project.terms import (
    NOTHING,
    Attribute,
    Configuration,
    Container,
    Declared,
    Defined,
    Derivation,
    Derived,
    Imported,
    Inherited,
    Item,
    Known,
    OneOf,
    Parameter,
    Registered,
    Result,
    Variable,
)
from torchlint.symbols import Symbol, auto
from torchlint.values import ON_HOST, TENSOR, UNKNOWN, Grad, Kind, Place, Value, element

Values = frozenset[Value]


class Callee(NamedTuple):
    function: FunctionId
    offset: int = 0
    """How many of its parameters are filled before a call's first argument. It is -1 where the call passes `self`."""
    is_wrapped: bool = False
    """Whether a decorator was given it. The calls of a wrapper stand for those of the decorated name."""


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


class Slot(NamedTuple):
    """An attribute of a class, of its instances or of a module; or, with no name, the items of a container."""

    owner: ClassId | Module | TermId
    name: str = ""


class Flows(Protocol):
    """The call graph, or as much as has been found of it."""

    is_complete: bool

    def edges_from(self, call: CallId) -> Iterable[Edge]: ...
    def edges_to(self, function: FunctionId) -> Sequence[Edge]: ...
    def stored_in(self, slot: Slot) -> Iterable[TermId]: ...


NONE: Values = frozenset()
ANYTHING: Values = frozenset({UNKNOWN})
CONFIGS = Module("<configs>")
"""The owner of a slot for each key of the project's configs, and for each name that is registered."""
_DECLARED_TENSOR: Values = frozenset({TENSOR})
_FOREIGN_OBJECT = Value(Kind.INSTANCE)
_CONFIGURATION: Values = frozenset({Value(Kind.MAPPING, const=CONFIGS)})
_TENSOR_VIEWS = ("data", "grad", "T", "mT", "real", "imag")
_DATA = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY)
_LITERALS = (Kind.NUMBER, Kind.STRING, Kind.NONE)


def union(parts: Iterable[Values]) -> Values:
    found = list(parts)
    return found[0] if len(found) == 1 else NONE.union(*found)


def function_value(function: FunctionId, offset: int = 0) -> Value:
    return Value(Kind.FUNCTION, const=Callee(function, offset))


def class_of(value: Value) -> ClassId | None:
    """The class of the project that the value is, or is an instance of."""
    return value.const if type(value.const) is ClassId else None


def is_registry(value: Value) -> bool:
    return value.kind is Kind.UNKNOWN and type(value.const) is TermId


def _unfixed(values: Values) -> Values:
    """The values, where code that is not seen may put another literal in the place of one."""
    return values | ANYTHING if any(value.kind in _LITERALS for value in values) else values


class Evaluator:
    def __init__(self, program: Program, flows: Flows, fixpoint: Fixpoint) -> None:
        self._program, self._flows, self._get = program, flows, fixpoint.get
        self._summaries = program.summaries

    def term(self, file: str, number: int) -> Values:
        return ANYTHING if number == NOTHING else self._get(self._term, (file, number))

    def attribute(self, owner: Value, name: str) -> Values:
        return self._get(self._attribute, (owner, name))

    def _term(self, subject: tuple[str, int]) -> Values:
        file, number = subject
        match self._summaries[file].terms[number]:
            case Attribute(owner, name):
                return union([self.attribute(value, name) for value in self.term(file, owner)])
            case Known(value):
                is_numbered = value.kind is Kind.LOADER and type(value.const) is int
                return frozenset({value._replace(const=LoaderId(file, value.const)) if is_numbered else value})  # type: ignore[arg-type]
            case Parameter(function, name):
                return self._parameter(FunctionId(file, function), name)
            case Defined(kind, at):
                is_function = kind is Kind.FUNCTION
                return frozenset(
                    {function_value(FunctionId(file, at)) if is_function else Value(kind, const=ClassId(file, at))}
                )
            case Result(call):
                return self.result(CallId(file, call))
            case Derived(_, operands) as term:
                return _derived(term, union([self.term(file, operand) for operand in operands]))
            case OneOf(choices):
                return union([self.term(file, choice) for choice in choices])
            case Imported(dotted):
                return self.imported(file, dotted)
            case Item(container, key, is_iterated):
                return union([self.item(value, key, is_iterated) for value in self.term(file, container)])
            case Container(kind):
                return frozenset({Value(kind, const=TermId(file, number))})
            case Variable(name):
                return self._defined(variable(self._program, file, name))
            case Declared(cls):
                classes = (value for value in self.term(file, cls) if value.kind is Kind.CLASS)
                return frozenset(Value(Kind.INSTANCE, const=value.const) for value in classes)
            case Inherited(owner, name):
                return self._inherited(ClassId(file, owner), name)
            case Registered(name):
                return self._stored(Slot(CONFIGS, f"@{name}"))
            case Configuration():
                return _CONFIGURATION

    def imported(self, file: str, dotted: str) -> Values:
        if (start := self._program.modules.locate(dotted, file)) is None:
            return frozenset({Value(Kind.IMPORT, const=dotted)})
        values = frozenset({Value(Kind.IMPORT, const=Module(start.module))})
        for name in start.names:
            values = union([self.attribute(value, name) for value in values])
        return values

    def _defined(self, found: Iterable[Definition]) -> Values:
        """Users edit the constants of a module, so they close no branch."""
        parts = [
            frozenset({Value(Kind.IMPORT, const=Module(at))}) if isinstance(at, str) else self.term(*at) for at in found
        ]
        return _unfixed(union(parts)) if parts else ANYTHING

    def _stored(self, slot: Slot) -> Values:
        return union([self.term(*source) for source in self._flows.stored_in(slot)])

    def _attribute(self, subject: tuple[Value, str]) -> Values:
        owner, name = subject
        if type(owner.const) is ClassId:
            return self._member(owner, owner.const, name)
        if type(owner.const) is Module and owner.kind is Kind.IMPORT:
            return self._defined(definitions(self._program, owner.const.path, name)) | self._stored(
                Slot(owner.const, name)
            )
        if owner.kind is Kind.IMPORT:
            return frozenset({owner})
        if type(owner.const) is Callee and name == "__call__":
            return frozenset({owner})
        if is_registry(owner) or owner.kind is Kind.NONE or (owner.kind in _DATA and name in ops.METHODS):
            return NONE  # The terms for a call of such a method say what it gives.
        if owner.kind is not Kind.MAPPING and name in owner.entries:
            return frozenset({owner.entries[name]})
        if owner.kind in _DATA and name in _TENSOR_VIEWS:
            return frozenset({owner._replace(grad=Grad.UNKNOWN, role=None)})
        return frozenset({ON_HOST}) if owner.place is Place.HOST else ANYTHING

    def _member(self, owner: Value, cls: ClassId, name: str) -> Values:
        program, is_class = self._program, owner.kind is Kind.CLASS
        if is_class and name == "apply" and (forward := method_of(program, cls, "forward")):
            return frozenset({function_value(forward, 1)})  # An autograd function, which is given its context.
        methods = self.methods(owner, cls, name)
        parts = [self._method(method, is_class) for method in methods]
        classes = list(lineage(program, cls))
        parts += self._fields(classes, name)
        if not parts and not owner.proven:
            parts = self._fields(descendants(program, cls), name)
        found = union(parts) if parts or not self._flows.is_complete else ANYTHING
        return _unfixed(found) if name in program.stored_names else found

    def methods(self, owner: Value, cls: ClassId, name: str) -> list[FunctionId]:
        """Those of this name that a class or an instance may have."""
        own = method_of(self._program, cls, name)
        is_exact = owner.proven or owner.kind is Kind.CLASS
        return [*([own] if own else []), *(() if is_exact else overrides(self._program, cls, name))]

    def _method(self, method: FunctionId, is_of_class: bool) -> Values:
        record = self._program.function(method)
        if record.is_property:
            return self.term(method.file, record.result)
        return frozenset({function_value(method, -(is_of_class and record.takes_self))})

    def _fields(self, classes: Iterable[ClassId], name: str) -> list[Values]:
        parts, is_stored = [], name in self._program.stored_names
        for cls in classes:
            record = self._program.cls(cls)
            own = self.term(cls.file, record.attributes[name]) if name in record.attributes else None
            stored = self._stored(Slot(cls, name)) if is_stored or name in record.fields else NONE
            if stored and name in record.fields and own == _DECLARED_TENSOR:
                # The declaration tells the kind, and what is stored tells the place.
                own, stored = None, _derived(Derived(Derivation.COMPUTED, [NOTHING], TENSOR), stored)
            parts += ([] if own is None else [own]) + ([stored] if stored else [])
        return parts

    def _inherited(self, cls: ClassId, name: str) -> Values:
        """In a mixin, `super()` is whatever follows it among the bases of a subclass."""
        program = self._program
        mixed = (heir for heir in descendants(program, cls) if len(program.cls(heir).bases) > 1)
        parts = []
        for heir in (cls, *mixed):
            later = lineage(program, heir)
            if cls in later and (owner := next((base for base in later if name in program.cls(base).methods), None)):
                parts.append(self._method(FunctionId(owner.file, program.cls(owner).methods[name]), False))
        return union(parts) if parts else frozenset({Value(Kind.IMPORT, const="super")})

    def item(self, container: Value, key: int | str | None, is_iterated: bool = False) -> Values:
        if is_iterated and container.kind is Kind.MAPPING:
            return ANYTHING
        match container.const:
            case TermId(file, number) as holder:
                term = self._summaries[file].terms[number]
                assert type(term) is Container
                items = [term.items[term.keys.index(key)]] if key is not None and key in term.keys else term.items
                return union([*(self.term(file, item) for item in items), self._get(self._added, holder)])
            case Extras(function):
                return self._get(self._extra, (function, container.kind, key))
            case ClassId() as cls if container.kind is not Kind.CLASS:
                if type(key) is int and key < len(fields := self._program.cls(cls).fields):
                    return self.attribute(container, fields[key])
                methods = () if is_iterated else self.methods(container, cls, "__getitem__")
                return union(
                    [ANYTHING, *(self.term(each.file, self._program.function(each).result) for each in methods)]
                )
            case Module() if container.kind is Kind.MAPPING:
                return self._stored(Slot(CONFIGS, str(key))) | ANYTHING
        return NONE if container.kind is Kind.NONE else frozenset({_item_of(container, key)})

    def _added(self, container: TermId) -> Values:
        """A decorator that keeps a function in a table does not wrap it."""
        return frozenset(
            value._replace(const=value.const._replace(is_wrapped=False)) if type(value.const) is Callee else value
            for value in self._stored(Slot(container))
        )

    def _parameter(self, function: FunctionId, name: str) -> Values:
        if name[0] == "*":
            return frozenset({Value(Kind.SEQUENCE if name == "*" else Kind.MAPPING, const=Extras(function))})
        record = self._program.function(function)
        given = record.inputs[name]
        declared = NONE if given.annotation == NOTHING else self.term(function.file, given.annotation)
        if declared and not any(self._program.cls(cls).is_protocol for cls in map(class_of, declared) if cls):
            return declared  # It stands for its subclasses too.
        edges = self._flows.edges_to(function)
        passed = [self.argument(edge, name) for edge in edges]
        parts = [declared, *(values for values in passed if values is not None)]
        if given.default != NOTHING and (not edges or None in passed or not self._flows.is_complete):
            # A default that no caller overrides is there for the users of the function, unless that is private.
            is_open = not record.is_private and passed.count(None) == len(passed)
            default = self.term(function.file, given.default)
            parts.append(_unfixed(default) if is_open else default)
        if self._flows.is_complete and (not edges or record.kind is FunctionKind.HOOK):
            parts.append(frozenset({given.known}))
        return union(parts)

    def argument(self, edge: Edge, name: str) -> Values | None:
        """What a call passes for a parameter. None if it leaves the parameter to its default."""
        record, call, file = self._program.function(edge.function), self._program.call(edge.call), edge.call.file
        if edge.route is Route.HANDED:
            return ANYTHING
        if name[0] == "*":
            return self._further(edge, Kind.SEQUENCE if name == "*" else Kind.MAPPING, None)
        if name in call.keywords:
            return self.term(file, call.keywords[name])
        position = record.positional.index(name) - edge.offset if name in record.positional else None
        if position is not None and position < len(call.args):
            values = NONE if position < 0 else self.term(file, call.args[position])
            return frozenset(map(_wrapped, values)) if call.manner is Manner.DECORATES else values
        unpacked = [self._unpacked(edge, "**", name)] if "**" in call.keywords else []
        if position is not None and "*" in call.keywords:
            unpacked.append(self._unpacked(edge, "*", position - len(call.args)))
        if unpacked:
            return union([*unpacked, ANYTHING])
        return NONE if edge.route is Route.BOUND else None

    def _unpacked(self, edge: Edge, stars: str, key: int | str | None) -> Values:
        """Of a mapping whose keys are not known, nothing is taken to go to a given parameter."""
        containers = self.term(edge.call.file, self._program.call(edge.call).keywords[stars])
        return union([self.item(each, key) for each in containers if type(key) is not str or self._may_have(each, key)])

    def _may_have(self, mapping: Value, key: str) -> bool:
        if type(mapping.const) is TermId:
            term = self._summaries[mapping.const.file].terms[mapping.const.number]
            return type(term) is Container and key in term.keys
        return type(mapping.const) in (Extras, Module) or key in (mapping.keys or ())

    def _extra(self, subject: tuple[FunctionId, Kind, int | str | None]) -> Values:
        function, kind, key = subject
        edges = self._flows.edges_to(function)
        parts = [ANYTHING if edge.route is Route.HANDED else self._further(edge, kind, key) for edge in edges]
        return union(parts) if parts or not self._flows.is_complete else ANYTHING

    def _further(self, edge: Edge, kind: Kind, key: int | str | None) -> Values:
        """What a call passes beyond the function's named parameters."""
        record, call = self._program.function(edge.function), self._program.call(edge.call)
        if kind is Kind.MAPPING:
            stars, taken = "**", (name for name in call.keywords if name[0] != "*" and name not in record.inputs)
            terms = [call.keywords[name] for name in taken if key in (name, None)]
            is_given = key is not None and (bool(terms) or key in record.inputs)
        else:
            stars, terms = "*", list(call.args[max(len(record.positional) - edge.offset, 0) :])
            is_given = type(key) is int and key < len(terms)
            # A position is followed through a wrapper only if it stays the same, so that a recursion ends.
            is_shifted = len(call.args) != len(record.positional) - edge.offset
            terms, key = (
                ([terms[key]] if is_given else [], None if is_shifted else key) if type(key) is int else (terms, None)
            )
        parts = [self.term(edge.call.file, term) for term in terms]
        return union([*parts, self._unpacked(edge, stars, key)] if stars in call.keywords and not is_given else parts)

    def result(self, call_id: CallId) -> Values:
        call, file = self._program.call(call_id), call_id.file
        targets = self.term(file, call.target)
        if call.manner is Manner.BINDS:
            return frozenset(_bound(value, len(call.args)) for value in targets)
        made: set[Value] = set()
        for target in targets:
            if target.kind is Kind.CLASS:
                made.add(Value(Kind.INSTANCE, proven=True, const=target.const))
            elif target.kind is Kind.IMPORT and (call.name[:1].isupper() or call.name in names.PASS_THROUGH):
                made.add(_FOREIGN_OBJECT)
            elif type(target.const) not in (Callee, ClassId):
                made.add(UNKNOWN)
        parts = [frozenset(made), *self._from_registries(file, call.target)]
        for edge in self._flows.edges_from(call_id):
            if not edge.is_handed and self._program.function(edge.function).name != "__init__":
                parts += self._returned(edge)
        return union(parts)

    def _from_registries(self, file: str, target: int) -> Iterator[Values]:
        """A method of a registry gives what is registered, or builds an instance of it."""
        term = self._summaries[file].terms[target] if target != NOTHING else None
        for owner in filter(is_registry, self.term(file, term.owner) if type(term) is Attribute else ()):
            yield (members := self.item(owner, None))
            yield frozenset(
                Value(Kind.INSTANCE, proven=True, const=it.const) for it in members if it.kind is Kind.CLASS
            )

    def _returned(self, edge: Edge) -> Iterator[Values]:
        """A function that returns its parameter, or computes with it, gives what this call passes, and no other."""
        file, terms = edge.function.file, self._summaries[edge.function.file].terms
        record = self._program.function(edge.function)
        waiting: list[tuple[int, Derived | None]] = [(record.result, None)]
        seen = set()
        while waiting:
            number, outer = waiting.pop()
            if (number, id(outer)) in seen:
                continue
            seen.add((number, id(outer)))
            term, values = terms[number] if number != NOTHING else None, None
            if type(term) is OneOf:
                waiting += ((choice, outer) for choice in term.choices)
            elif type(term) is Derived and (outer is None or _adds_nothing(term)):
                waiting += ((operand, outer or term) for operand in term.operands)
            else:
                if type(term) is Parameter and term.function == edge.function.number and term.name[0] != "*":
                    values = self.argument(edge, term.name)
                values = self.term(file, number) if values is None else values
                yield values if outer is None else _derived(outer, values)


def _item_of(container: Value, key: int | str | None) -> Value:
    if type(key) is str and key in container.entries:
        return container.entries[key]
    if container.kind is Kind.MAPPING:
        return container.item or UNKNOWN
    return (
        container.items[key]
        if type(key) is int and key < len(container.items or ()) and container.items
        else element(container)
    )


def _adds_nothing(term: Derived) -> bool:
    return term.how is Derivation.SAME and term.known.place is Place.UNKNOWN


def _wrapped(value: Value) -> Value:
    return value._replace(const=value.const._replace(is_wrapped=True)) if type(value.const) is Callee else value


def _bound(value: Value, count: int) -> Value:
    """An offset grows only once, so that a recursion ends."""
    if type(value.const) is not Callee or value.const.offset > 0:
        return value
    return value._replace(const=value.const._replace(offset=value.const.offset + count))


def _derived(term: Derived, operands: Values) -> Values:
    how, known, found = term.how, term.known, set()
    for value in operands:
        if value.kind in _DATA and how is not Derivation.MOVED:
            kind = Kind.TENSOR if known.kind is Kind.TENSOR and value.kind is Kind.MAYBE else value.kind
            place = value.place if known.place is Place.UNKNOWN else known.place
            if how is Derivation.SAME:
                found.add(value._replace(kind=kind, place=place, dtype=value.dtype or known.dtype))
            else:
                kind, role = (
                    Kind.TENSOR if known.kind is Kind.TENSOR else kind,
                    value.role if kind is Kind.MAYBE else None,
                )
                grad = Grad.LIKELY if value.grad is Grad.LIKELY and known.grad is not Grad.NO else known.grad
                found.add(Value(kind, place, known.dtype, grad=grad, role=role))
        elif value.kind in _DATA:
            found.add(known._replace(kind=Kind.TENSOR) if value.kind is Kind.TENSOR else known)
        elif value.kind is Kind.UNKNOWN and not is_registry(value):
            is_placed = value.place is Place.HOST and known.place is Place.UNKNOWN and how is not Derivation.MOVED
            found.add(known._replace(place=Place.HOST) if is_placed else value if value.role else known)
        elif how is not Derivation.COMPUTED:
            found.add(value)
        elif len(term.operands) == 1:
            found.add(Value(Kind.NUMBER) if value.kind is Kind.NUMBER and known.kind is not Kind.TENSOR else known)
    return frozenset(found)
