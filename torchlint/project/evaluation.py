"""Works out the values that a term may have, across files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from torchlint.knowledge import ops
from torchlint.project import objects
from torchlint.project.fixpoint import Fixpoint, Sets
from torchlint.project.ids import CallId, ClassId, FunctionId, LoaderId, TermId
from torchlint.project.modules import module_of
from torchlint.project.objects import (
    ANYTHING,
    DATA,
    NONE,
    Callee,
    Extras,
    Flows,
    Module,
    StoreSlot,
    Values,
    unfixed,
    union,
)
from torchlint.project.passing import Passing
from torchlint.project.program import (
    Definition,
    Program,
    definitions,
    heirs_among,
    in_lineage,
    lineage,
    method_of,
    overrides,
    variable,
)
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
    Term,
    Variable,
)
from torchlint.values import ON_HOST, UNKNOWN, Grad, Kind, Place, Value, element, refined

_TENSOR_VIEWS = ("data", "grad", "T", "mT", "real", "imag")
_MAKE_DATA = (Derivation.COMPUTED, Derivation.PLACED)


class Evaluator:
    """While the call graph is being built, it follows only objects, and takes all data for unknown."""

    def __init__(self, program: Program, flows: Flows, fixpoint: Fixpoint) -> None:
        self._program, self._flows = program, flows
        self._summaries, self._has_data = program.summaries, flows.is_complete
        self._unknown = ANYTHING if flows.is_complete else NONE
        """For what has no source, and may get one as the graph grows."""
        self._terms = {
            file: Sets(fixpoint, partial(self._term, file, summary.terms)) for file, summary in self._summaries.items()
        }
        self._members, self._items = Sets(fixpoint, self._member), Sets(fixpoint, self._held)
        self._module_members, self._added = Sets(fixpoint, self._of_module), Sets(fixpoint, self._put_into)
        self.passing = Passing(program, flows, fixpoint, self)

    def term(self, file: str, number: int) -> Values:
        return self._terms[file][number]

    def _term(self, file: str, terms: Sequence[Term], number: int) -> Values:
        """The commonest forms come first. A `match` statement would take several times as long."""
        if number == NOTHING:
            return ANYTHING
        term, of = terms[number], self._terms[file]
        if type(term) is Attribute:
            return union([self.attribute(owner, term.name) for owner in of[term.owner]])
        if type(term) is Known:
            return frozenset({_placed(term.value, file)}) if self._has_data else ANYTHING
        if type(term) is Result:
            return self.passing.result(CallId(file, term.call))
        if type(term) is Parameter:
            return self.passing.parameter(FunctionId(file, term.function), term.name)
        if type(term) is Derived:
            if not self._has_data and (term.how in _MAKE_DATA or term.known.kind is Kind.TENSOR):
                return ANYTHING
            operands = union([of[operand] for operand in term.operands])
            return objects.derived(term, operands) if self._has_data else operands
        if type(term) is OneOf:
            return union([of[choice] for choice in term.choices])
        if type(term) is Item:
            return union([self.item(each, term.key, term.is_iterated) for each in of[term.container]])
        return self._named(file, number, term)

    def _named(self, file: str, number: int, term: Term) -> Values:
        """Of a term that names something of the project."""
        match term:
            case Defined():
                if term.kind is Kind.FUNCTION:
                    return frozenset({objects.function_value(FunctionId(file, term.number))})
                return frozenset({Value(term.kind, const=ClassId(file, term.number))})
            case Imported():
                return self.imported(file, term.dotted)
            case Container():
                return frozenset({Value(term.kind, const=TermId(file, number))})
            case Variable():
                found = self._defined(variable(self._program, file, term.name))
                return found | self._assigned(Module(module_of(file)), term.name)
            case Declared():
                classes = (value for value in self.term(file, term.cls) if value.kind is Kind.CLASS)
                return frozenset(Value(Kind.INSTANCE, const=value.const) for value in classes)
            case Inherited():
                return self._inherited(ClassId(file, term.owner), term.name)
            case Registered():
                return self._stored(StoreSlot(objects.REGISTERED, term.name))
            case Configuration():
                return frozenset({Value(Kind.MAPPING, const=objects.CONFIGS)})
        return ANYTHING

    def imported(self, file: str, dotted: str) -> Values:
        if (start := self._program.modules.locate(dotted, file)) is None:
            return frozenset({Value(Kind.IMPORT, const=dotted)})
        values = frozenset({_module(start.module)})
        for name in start.names:
            values = union([self.attribute(value, name) for value in values])
        return values

    def _defined(self, found: Iterable[Definition]) -> Values:
        """Users edit the constants of a module, so those close no branch."""
        parts = [frozenset({_module(each)}) if isinstance(each, str) else self.term(*each) for each in found]
        return unfixed(union(parts)) if parts else ANYTHING

    def _stored(self, slot: StoreSlot) -> Values:
        return union([self.term(*source) for source in self._flows.stored_in(slot)])

    def attribute(self, owner: Value, name: str) -> Values:
        if type(owner.const) is ClassId:
            return self._members[owner, name]
        if owner.kind is Kind.IMPORT:
            return self._module_members[owner.const, name] if type(owner.const) is Module else frozenset({owner})
        if type(owner.const) is Callee and name == "__call__":
            return frozenset({owner})
        if objects.is_registry(owner) or owner.kind is Kind.NONE or (owner.kind in DATA and name in ops.METHODS):
            return NONE  # The terms for a call of such a method say what it gives.
        if owner.keys and owner.kind is not Kind.MAPPING and name in owner.keys:
            return frozenset({owner.entries[name]})
        if owner.kind in DATA and name in _TENSOR_VIEWS:
            return frozenset({owner._replace(grad=Grad.UNKNOWN, role=None)})
        return frozenset({ON_HOST}) if owner.place is Place.HOST else ANYTHING

    def _of_module(self, subject: tuple[Module, str]) -> Values:
        module, name = subject
        return self._defined(definitions(self._program, module.path, name)) | self._assigned(module, name)

    def _assigned(self, module: Module, name: str) -> Values:
        """What other files assign to a module's variable."""
        return self._stored(StoreSlot(module, name)) if name in self._program.stored_names else NONE

    def _member(self, subject: tuple[Value, str]) -> Values:
        (owner, name), program = subject, self._program
        cls, is_class = owner.const, owner.kind is Kind.CLASS
        assert type(cls) is ClassId
        if is_class and name == "apply" and (forward := method_of(program, cls, "forward")):
            return frozenset({objects.function_value(forward, 1)})  # An autograd function is given its context.
        parts = [self._method(method, is_class) for method in self.methods(owner, cls, name)]
        # Other code may store the attribute in a class that never mentions it.
        is_stored, holders = name in program.stored_names, program.holders.get(name, ())
        classes = list(lineage(program, cls) if is_stored else in_lineage(program, cls, holders))
        is_own = parts or any(name in program.cls(each).attributes for each in classes)
        heirs = () if owner.proven else heirs_among(program, cls, holders)
        parts += self._field(classes if is_own else [*classes, *heirs], name)
        found = union(parts) if parts else self._unknown
        return unfixed(found) if heirs or is_stored else found

    def methods(self, owner: Value, cls: ClassId, name: str) -> list[FunctionId]:
        """Those of this name that a class or an instance may have."""
        own = method_of(self._program, cls, name)
        others = () if owner.proven or owner.kind is Kind.CLASS else overrides(self._program, cls, name)
        return [own, *others] if own else list(others)

    def _method(self, method: FunctionId, is_of_class: bool) -> Values:
        record = self._program.function(method)
        if record.is_property:
            return self.term(method.file, record.result)
        return frozenset({objects.function_value(method, -(is_of_class and record.takes_self))})

    def _field(self, classes: Iterable[ClassId], name: str) -> list[Values]:
        """What these classes, and other code, store under the name. A declaration fills the gaps in that."""
        sources: list[TermId] = []
        declared, is_stored = NONE, name in self._program.stored_names
        for cls in classes:
            record = self._program.cls(cls)
            if name in record.attributes:
                sources.append(TermId(cls.file, record.attributes[name]))
            if name in record.fields and not declared:
                declared = self.term(cls.file, record.fields[name])
            if is_stored or name in record.fields:
                sources += self._flows.stored_in(StoreSlot(cls, name))
        parts = [self.term(*source) for source in sources]
        if not parts or not self._has_data or len(declared) != 1 or any(map(objects.class_of, declared)):
            return [*parts, declared] if declared else parts
        [promise] = declared
        return [unfixed(frozenset(_as_declared(value, promise) for value in union(parts)))]

    def _inherited(self, cls: ClassId, name: str) -> Values:
        """In a mixin, `super()` is whatever follows it among the bases of a subclass."""
        program = self._program
        mixed = heirs_among(program, cls, program.mixed)
        parts = []
        for heir in (cls, *mixed) if name != "__init__" or not program.cls(cls).bases else (cls,):
            later = lineage(program, heir)
            if cls in later and (owner := next((base for base in later if name in program.cls(base).methods), None)):
                parts.append(self._method(FunctionId(owner.file, program.cls(owner).methods[name]), False))
        return union(parts) if parts else frozenset({Value(Kind.IMPORT, const="super")})

    def item(self, container: Value, key: int | str | None, is_iterated: bool = False) -> Values:
        const = container.const
        if is_iterated and container.kind is Kind.MAPPING:
            return ANYTHING
        if type(const) is TermId:
            return self._items[const, key]
        if type(const) is Extras:
            return self.passing.extra(const.function, container.kind, key)
        if type(const) is ClassId and container.kind is Kind.INSTANCE:
            fields = list(self._program.cls(const).fields)
            if key in fields or (type(key) is int and key < len(fields)):
                return self.attribute(container, fields[key] if type(key) is int else str(key))
            methods = () if is_iterated else self.methods(container, const, "__getitem__")
            return union([self.term(each.file, self._program.function(each).result) for each in methods] or [ANYTHING])
        if const == objects.CONFIGS:
            return self._stored(StoreSlot(objects.CONFIGS, str(key))) | ANYTHING
        return NONE if container.kind is Kind.NONE else frozenset({_item_of(container, key)})

    def _held(self, subject: tuple[TermId, int | str | None]) -> Values:
        container, key = subject
        term = self._summaries[container.file].terms[container.number]
        assert type(term) is Container
        items = term.items
        if key is not None and term.keys:
            items = [items[term.keys.index(key)]] if key in term.keys else ()
        names = (key, objects.NO_KEY) if type(key) is str else (objects.ANY_KEY,)
        written = objects.undecorated(union([self.term(container.file, item) for item in items]))
        return union([written, *(self._added[StoreSlot(container, name)] for name in names)])

    def _put_into(self, slot: StoreSlot) -> Values:
        return objects.undecorated(self._stored(slot))


def _module(path: str) -> Value:
    return Value(Kind.IMPORT, const=Module(path))


def _placed(value: Value, file: str) -> Value:
    """A summary knows a loader by its number alone."""
    const = value.const
    return value._replace(const=LoaderId(file, const)) if value.kind is Kind.LOADER and type(const) is int else value


def _as_declared(value: Value, declared: Value) -> Value:
    if value.kind is Kind.NONE:
        return value
    if declared.kind is Kind.TENSOR and value.kind is not Kind.TENSOR:
        return declared._replace(place=value.place if value.kind in (Kind.UNKNOWN, Kind.MAYBE) else Place.UNKNOWN)
    return refined(value, declared) if value.const is None else value


def _item_of(container: Value, key: int | str | None) -> Value:
    if type(key) is str and key in (container.keys or ()):
        return container.entries[key]
    if container.kind is Kind.MAPPING:
        return container.item or UNKNOWN
    items = container.items or ()
    return items[key] if type(key) is int and key < len(items) else element(container)
