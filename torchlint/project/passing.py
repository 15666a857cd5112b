"""What passes through calls: from arguments to parameters, and from a function's returns to the result of a call."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Protocol

from torchlint.knowledge import names
from torchlint.project import objects
from torchlint.project.fixpoint import Fixpoint, Sets
from torchlint.project.ids import CallId, ClassId, FunctionId, TermId
from torchlint.project.objects import ANYTHING, NONE, Callee, Edge, Extras, Flows, Route, Values, unfixed, union
from torchlint.project.program import Program
from torchlint.project.summary import FunctionKind, Manner
from torchlint.project.terms import NOTHING, Attribute, Container, Derivation, Derived, OneOf, Parameter, Result
from torchlint.values import UNKNOWN, Kind, Place, Value

_FOREIGN_OBJECT = Value(Kind.INSTANCE)


class Evaluates(Protocol):
    def term(self, file: str, number: int) -> Values: ...
    def item(self, container: Value, key: int | str | None) -> Values: ...


class _Keyword(NamedTuple):
    """Something that ends up in a function's `**kwargs`."""

    key: str | None
    source: TermId | Value
    """An argument, or the mapping that has the key."""


class _Returned(NamedTuple):
    """Something that a function returns."""

    source: str | TermId | CallId
    """A parameter of the function, a term, or a call without what that passes through from its arguments."""
    is_call: bool
    """As tuples, a term and a call of the same number are equal."""
    through: TermId | None
    """The `Derived` term that it passes on the way."""


class Passing:
    def __init__(self, program: Program, flows: Flows, fixpoint: Fixpoint, values: Evaluates) -> None:
        self._program, self._flows, self._values = program, flows, values
        self._unknown = ANYTHING if flows.is_complete else NONE
        self._by_key = lru_cache(maxsize=64)(_by_key)
        self._keywords = Sets(fixpoint, self._find_keywords)
        self._further = Sets(fixpoint, self._find_further)
        self._own_result = Sets(fixpoint, self._find_own_result)
        self._fixed_result = Sets(fixpoint, self._find_fixed_result)
        self._returns = Sets(fixpoint, self._find_returns)

    def parameter(self, function: FunctionId, name: str) -> Values:
        if name[0] == "*":
            return frozenset({Value(Kind.SEQUENCE if name == "*" else Kind.MAPPING, const=Extras(function))})
        record, term = self._program.function(function), self._values.term
        given, is_complete = record.inputs[name], self._flows.is_complete
        declared = NONE if given.annotation == NOTHING else term(function.file, given.annotation)
        if declared and not any(self._program.cls(cls).is_protocol for cls in map(objects.class_of, declared) if cls):
            return declared  # It stands for its subclasses too.
        edges = self._flows.edges_to(function)
        passed = [self.argument(edge, name) for edge in edges]
        parts = [declared, *{values for values in passed if values is not None}]
        if given.default != NOTHING and (not edges or None in passed or not is_complete):
            # A default that no caller overrides is there for the users of the function, if it has any.
            is_public = not record.is_private and not self._program.modules.is_application
            is_open = is_public and passed.count(None) == len(passed)
            default = term(function.file, given.default)
            parts.append(unfixed(default) if is_open or not edges else default)
        if is_complete and (not edges or record.kind is FunctionKind.HOOK):
            parts.append(frozenset({given.known}))
        return union(parts) if is_complete else frozenset(filter(self._may_lead_to_call, union(parts)))

    def _may_lead_to_call(self, value: Value) -> bool:
        """Lists and dicts of data pass through so many helpers that to follow them all would mix them all."""
        if type(value.const) is not TermId:
            return True
        term = self._program.summaries[value.const.file].terms[value.const.number]
        return type(term) is Container and term.may_hold_code

    def argument(self, edge: Edge, name: str) -> Values | None:
        """What a call passes for a named parameter. None if it leaves the parameter to its default."""
        if edge.route is Route.HANDED:
            return ANYTHING
        call = self._program.call(edge.call)
        if (number := self.written(edge, name)) is not None:
            values = self._values.term(edge.call.file, number)
            if self._flows.is_complete and self._runs_on_host(edge):
                return frozenset(each._replace(place=Place.HOST) if each.tensor_like else each for each in values)
            return objects.decorated(values) if call.manner is Manner.DECORATES else values
        positional, unpacked = self._program.function(edge.function).positional, list[Values]()
        position = positional.index(name) - edge.offset if name in positional else None
        if position is not None and position < 0:
            return NONE  # `partial` has given it.
        if "**" in call.keywords:
            unpacked += (self._entry(each, name) for each in self._unpacked(edge, "**"))
        if "*" in call.keywords and position is not None:
            unpacked += (self._values.item(each, position - len(call.args)) for each in self._unpacked(edge, "*"))
        if "*" in call.keywords or "**" in call.keywords:
            return unfixed(union(unpacked)) or self._unknown
        return NONE if edge.route is Route.BOUND else None

    def _runs_on_host(self, edge: Edge) -> bool:
        """Whether the call is of a module that was moved to the CPU, which takes no other tensors."""
        if self._program.function(edge.function).name != "forward":
            return False
        targets = self._values.term(edge.call.file, self._program.call(edge.call).target)
        return bool(targets) and all(target.place is Place.HOST for target in targets)

    def written(self, edge: Edge, name: str) -> int | None:
        """The term of the argument that the call spells out for a parameter."""
        call = self._program.call(edge.call)
        if name in call.keywords:
            return call.keywords[name]
        positional = self._program.function(edge.function).positional
        position = positional.index(name) - edge.offset if name in positional else -1
        return call.args[position] if 0 <= position < len(call.args) else None

    def _unpacked(self, edge: Edge, stars: str) -> Values:
        number = self._program.call(edge.call).keywords.get(stars)
        return NONE if number is None else self._values.term(edge.call.file, number)

    def _entry(self, mapping: Value, key: str) -> Values:
        """Of a mapping whose keys are not known, nothing is taken to go to a given parameter."""
        if type(mapping.const) is Extras:
            return self._keyword(mapping.const.function, key) if mapping.kind is Kind.MAPPING else NONE
        return (
            self._values.item(mapping, key) if mapping.const == objects.CONFIGS or key in self._keys(mapping) else NONE
        )

    def _keys(self, mapping: Value) -> list[str]:
        if type(mapping.const) is not TermId:
            return list(mapping.keys or ())
        term = self._program.summaries[mapping.const.file].terms[mapping.const.number]
        return [key for key in term.keys if type(key) is str] if type(term) is Container else []

    def extra(self, function: FunctionId, kind: Kind, key: int | str | None) -> Values:
        """An item of the function's `*args` or `**kwargs`."""
        if kind is Kind.SEQUENCE:
            return self._further[function, key if type(key) is int else None] or self._unknown
        return unfixed(self._keyword(function, key if type(key) is str else None)) or self._unknown

    def keyword_names(self, function: FunctionId) -> list[str | None]:
        """The keys of the function's `**kwargs`, with None for those that are not known."""
        return list(self._by_key(self._keywords[function]))

    def _keyword(self, function: FunctionId, key: str | None) -> Values:
        keywords = self._keywords[function]
        chosen = keywords if key is None else self._by_key(keywords).get(key, ())
        sources = ((each.source, each.key) for each in chosen)
        return union(
            [self._values.term(*it) if isinstance(it, TermId) else self._values.item(it, key) for it, key in sources]
        )

    def _find_keywords(self, function: FunctionId) -> frozenset[_Keyword]:
        found: set[_Keyword] = set()
        record = self._program.function(function)
        # Models hand their options down through every layer, and each would get those of all.
        for edge in () if record.kind is FunctionKind.HOOK else self._flows.edges_to(function):
            keywords = () if edge.route is Route.HANDED else self._program.call(edge.call).keywords.items()
            found.update(_Keyword(key, TermId(edge.call.file, term)) for key, term in keywords if key.isidentifier())
            for mapping in self._unpacked(edge, "**") if keywords else ():
                if type(mapping.const) is Extras:
                    found |= self._keywords[mapping.const.function]
                else:
                    found.update(_Keyword(key, mapping) for key in (*self._keys(mapping),) or (None,))
        return frozenset(each for each in found if each.key not in record.inputs)

    def _find_further(self, subject: tuple[FunctionId, int | None]) -> Values:
        function, position = subject
        parts, named = list[Values](), len(self._program.function(function).positional)
        for edge in self._flows.edges_to(function):
            if edge.route is not Route.HANDED:
                args, taken = self._program.call(edge.call).args, max(named - edge.offset, 0)
                rest = args[taken:] if position is None else args[taken + position : taken + position + 1]
                parts += (self._values.term(edge.call.file, term) for term in rest)
                # A position is followed through a wrapper only if it stays the same, so that a recursion ends.
                if position is None or not rest:
                    key = position if len(args) == taken else None
                    parts += (self._values.item(each, key) for each in self._unpacked(edge, "*"))
        return union(parts)

    def result(self, call: CallId) -> Values:
        """A function that returns its parameter, or computes with it, gives what this call passes, and no other."""
        parts = [self._own_result[call]]
        for edge in self._returning(call):
            for each in self._returns[edge.function]:
                if type(each.source) is str:
                    values = self.argument(edge, each.source)
                    if values is None:
                        default = self._program.function(edge.function).inputs[each.source].default
                        values = self._values.term(edge.function.file, default)
                    parts.append(self._after(each, values))
        return union(parts)

    def _returning(self, call: CallId) -> list[Edge]:
        function, edges = self._program.function, self._flows.edges_from(call)
        found = [edge for edge in edges if not edge.is_handed and function(edge.function).name != "__init__"]
        # What any of so many functions may give says nothing of a value, though it may lead to more calls.
        return [] if self._flows.is_complete and len(found) > objects.MOST_GUESSES else found

    def _find_own_result(self, call: CallId) -> Values:
        """What a call gives whatever it passes."""
        parts = [self._fixed_result[edge.function] for edge in self._returning(call)]
        made = self._made(call)
        parts += [made] if made else []
        return union(parts) if parts else self._unknown

    def _find_fixed_result(self, function: FunctionId) -> Values:
        parts = []
        for each in self._returns[function]:
            if not isinstance(source := each.source, str):
                values = self._own_result[source] if isinstance(source, CallId) else self._values.term(*source)
                parts.append(self._after(each, values))
        return union(parts)

    def _after(self, returned: _Returned, values: Values) -> Values:
        if returned.through is None or not self._flows.is_complete:
            return values
        term = self._program.summaries[returned.through.file].terms[returned.through.number]
        assert type(term) is Derived
        return objects.derived(term, values)

    def _find_returns(self, function: FunctionId) -> frozenset[_Returned]:
        file, terms = function.file, self._program.summaries[function.file].terms
        found: set[_Returned] = set()
        waiting: list[tuple[int, TermId | None]] = [(self._program.function(function).result, None)]
        seen = set()
        while waiting:
            number, through = step = waiting.pop()
            if step in seen:
                continue
            seen.add(step)
            term = terms[number] if number != NOTHING else None
            if type(term) is OneOf:
                waiting += ((choice, through) for choice in term.choices)
            elif type(term) is Derived and self._passes(term):
                waiting += ((operand, self._chief(through, TermId(file, number))) for operand in term.operands)
            elif type(term) is Parameter and term.function == function.number and term.name[0] != "*":
                found.add(_Returned(term.name, False, through))
            elif type(term) is Result:
                found.add(_Returned(CallId(file, term.call), True, through))
                for edge in self._returning(CallId(file, term.call)):
                    for inner in self._returns[edge.function]:
                        if type(inner.source) is str:
                            written = self.written(edge, inner.source)
                            waiting.append(
                                (NOTHING if written is None else written, self._chief(through, inner.through))
                            )
            else:
                found.add(_Returned(TermId(file, number), False, through))
        return frozenset(found)

    def _passes(self, term: Derived) -> bool:
        """Whether its operands can show anything."""
        if not self._flows.is_complete:
            return term.how in (Derivation.SAME, Derivation.MOVED) and term.known.kind is not Kind.TENSOR
        return term.known.place is Place.UNKNOWN or term.how is Derivation.PLACED

    def _chief(self, outer: TermId | None, inner: TermId | None) -> TermId | None:
        """Of two derivations in a row, the one that says most of the result."""
        if not self._flows.is_complete:
            return None
        if outer is None or inner is None:
            return outer or inner
        first, second = (self._program.summaries[each.file].terms[each.number] for each in (outer, inner))
        assert type(first) is Derived and type(second) is Derived
        is_placed = first.how is Derivation.COMPUTED and second.how in (Derivation.MOVED, Derivation.PLACED)
        return inner if first.how is Derivation.SAME or is_placed else outer

    def _made(self, call_id: CallId) -> Values:
        """What a call gives other than by the returns of the project's functions."""
        call, file = self._program.call(call_id), call_id.file
        targets = self._values.term(file, call.target)
        if call.manner is Manner.BINDS:
            return frozenset(_bound(value, len(call.args)) for value in targets)
        made = set()
        for target in targets:
            if target.kind is Kind.CLASS:
                made.add(_instance(target))
            elif target.kind is Kind.IMPORT and (call.name[:1].isupper() or call.name in names.PASS_THROUGH):
                made.add(_FOREIGN_OBJECT)
            elif type(target.const) is not Callee and type(target.const) is not ClassId:
                made.add(UNKNOWN)
        # A method of a registry gives what is registered, or builds an instance of it.
        term = self._program.summaries[file].terms[call.target] if call.target != NOTHING else None
        for registry in filter(
            objects.is_registry, self._values.term(file, term.owner) if type(term) is Attribute else ()
        ):
            members = self._values.item(registry, None)
            made.update(members, (_instance(member) for member in members if member.kind is Kind.CLASS))
        return frozenset(made)


def _by_key(keywords: frozenset[_Keyword]) -> dict[str | None, list[_Keyword]]:
    found: dict[str | None, list[_Keyword]] = {}
    for keyword in keywords:
        found.setdefault(keyword.key, []).append(keyword)
    return found


def _instance(cls: Value) -> Value:
    return Value(Kind.INSTANCE, proven=True, const=cls.const)


def _bound(value: Value, count: int) -> Value:
    """An offset grows only once, so that a recursion ends."""
    if type(value.const) is not Callee or value.const.offset > 0:
        return value
    return value._replace(const=value.const._replace(offset=value.const.offset + count))
