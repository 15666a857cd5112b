"""The functions and classes of a file, and the slots through which values pass between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import names
from torchlint.project.summary import GradMode
from torchlint.syntax.nodes import last_name, small_statements
from torchlint.syntax.tree import Tree
from torchlint.values import Kind, Place, Value, join, join_all, likely, refined


class Slot:
    """A parameter, result, attribute or outer variable: the join of what each of its sources last gave."""

    __slots__ = ("_doubts", "_joined", "declared", "sources", "told")

    def __init__(self) -> None:
        self.sources: dict[int, Value] = {}
        self.declared: Value | None = None
        """What its annotation promises. That fills the gaps in what the sources give."""
        self.told: Value | None = None
        """What the project shows of all its sources, in whichever file. Those here only fill the gaps in that."""
        self._doubts: set[int] = set()
        self._joined: Value | None = None

    def put(self, source: cst.CSTNode, value: Value) -> None:
        before = self.sources.get(id(source))
        self.sources[id(source)] = value
        if before is None and self._joined is not None and self.declared is None:
            self._joined = join(self._joined, value)
        elif before != value:
            self._joined = None

    def discard(self, source: cst.CSTNode) -> None:
        if self.sources.pop(id(source), None) is not None:
            self._joined = None

    def declare(self, declared: Value) -> None:
        if declared.kind not in (Kind.UNKNOWN, Kind.NONE):
            self.declared, self._joined = likely(declared), None

    def doubt(self, source: cst.CSTNode, holds: bool) -> None:
        """Records whether a source may give a device tensor, although it shows none."""
        (self._doubts.add if holds else self._doubts.discard)(id(source))

    @property
    def value(self) -> Value | None:
        if self._joined is None:
            if (declared := self.declared) is None:
                self._joined = join_all(self.sources.values())
            else:
                given = (each if each.kind is Kind.NONE else refined(each, declared) for each in self.sources.values())
                found = join_all(given)
                self._joined = declared if found is None or found.kind is Kind.NONE else found
        joined = self._joined
        if self.told is not None:
            return self.told if joined is None or joined.keys != self.told.keys else refined(self.told, joined)
        if self._doubts and joined is not None and joined.place is Place.HOST and joined.tensor_like:
            return joined._replace(place=Place.UNKNOWN)
        return joined


class Slots(dict[str, Slot]):
    def __missing__(self, name: str) -> Slot:
        slot = self[name] = Slot()
        return slot


@dataclass(eq=False, slots=True)
class Class:
    node: cst.ClassDef
    name: str
    methods: dict[str, Scope] = field(default_factory=dict)
    attributes: Slots = field(default_factory=Slots)
    base_names: tuple[str, ...] = ()
    """The dotted names of the bases from other files, those of its bases in this file included."""
    ancestors: tuple[Class, ...] = ()
    subclasses: dict[Class, None] = field(default_factory=dict)
    _inherited: dict[str, Scope] = field(default_factory=dict)
    _ancestor_names: tuple[str, ...] = ()

    def derive_from(self, bases: Sequence[Class]) -> None:
        """Gives it its bases in this file. It builds on their tables, so that a deep hierarchy is not walked again."""
        self.ancestors = tuple(dict.fromkeys(chain(*((base, *base.ancestors) for base in bases))))
        self._ancestor_names = tuple(map(attrgetter("name"), self.ancestors))
        self._inherited = {}
        for base in reversed(bases):
            self._inherited |= base._inherited | base.methods
        for ancestor in self.ancestors:
            ancestor.subclasses[self] = None

    def method(self, name: str) -> Scope | None:
        return self.methods.get(name) or self._inherited.get(name)

    def fields(self) -> dict[str, Class]:
        """The names that its body and its bases' annotate, in a generated constructor's order, each with its class."""
        return {
            statement.target.value: owner
            for owner in (*reversed(self.ancestors), self)
            for statement in small_statements(owner.node.body)
            if type(statement) is cst.AnnAssign and type(statement.target) is cst.Name
            if last_name(statement.annotation.annotation) not in ("ClassVar", "KW_ONLY")
        }

    def lineage(self) -> Iterator[str]:
        """The names of the class and of its bases, without their modules."""
        return chain([self.name], self._ancestor_names, (name.rpartition(".")[2] for name in self.base_names))

    def named(self, table: names.Names) -> bool:
        return any(name in table for name in self.lineage())

    @property
    def is_autograd_function(self) -> bool:
        return any(name.startswith("torch.autograd.") and name.endswith("Function") for name in self.base_names)

    @property
    def is_module(self) -> bool:
        if self.is_autograd_function:
            return False
        return self.method("forward") is not None or any(name in names.MODULE_BASES for name in self.base_names)


class JoinedSlots(NamedTuple):
    """The slots of one name in several classes, read as one. A class gets a slot only when something is put there."""

    owners: tuple[Class, ...]
    name: str

    @property
    def value(self) -> Value | None:
        name, found = self.name, None
        for slot in [owner.attributes[name] for owner in self.owners if name in owner.attributes]:
            if (value := slot.value) is not None:
                value = value if slot.declared is None else likely(value)  # A generated constructor may fill it.
                found = value if found is None else join(found, value)
        return found


@dataclass(eq=False, slots=True)
class Scope:
    """A function, or the module's own code."""

    node: cst.FunctionDef | cst.Module
    name: str = ""
    parent: Scope | None = None
    owner: Class | None = None
    """The class of which it is a method."""
    path: tuple[str, ...] = ()
    """The names of the classes and functions around it, outermost first, and then its own."""
    decorators: tuple[str, ...] = ()
    grad_mode: GradMode | None = None
    """What its decorators set."""
    has_inner: bool = False
    arguments: Slots = field(default_factory=Slots)
    variables: Slots = field(default_factory=Slots)
    """Its variables as inner functions see them."""
    result: Slot = field(default_factory=Slot)
    is_told: bool = False
    """Whether its `arguments` hold those of its callers in other files."""
    told_results: Mapping[str, Value] | None = None
    """What other files show of its calls' results, by the callee's spelling."""

    @property
    def title(self) -> str:
        return f"{self.owner.name}.{self.name}" if self.owner else self.name

    @property
    def is_private(self) -> bool:
        """Whether the calls in this file are likely all of its calls."""
        nested = self.owner is None and self.parent is not None and self.parent.parent is not None
        return nested or (self.name.startswith("_") and not self.name.endswith("__"))

    @property
    def is_property(self) -> bool:
        return "builtins.property" in self.decorators or "functools.cached_property" in self.decorators

    @property
    def binds_first(self) -> bool:
        """Whether its first parameter is `self` or `cls`."""
        return self.owner is not None and "builtins.staticmethod" not in self.decorators

    def positional(self) -> list[cst.Param]:
        if type(self.node) is not cst.FunctionDef:
            return []
        return [*self.node.params.posonly_params, *self.node.params.params]

    def parameters(self) -> list[cst.Param]:
        """The named parameters: all but `*args` and `**kwargs`."""
        return [*self.positional(), *self.node.params.kwonly_params] if type(self.node) is cst.FunctionDef else []


class Definitions:
    """Every scope and class of a file."""

    def __init__(self, tree: Tree) -> None:
        self.module = Scope(tree.module, has_inner=True)  # Other files see its variables as inner functions do.
        self.functions: dict[int, Scope] = {}
        self.classes: dict[int, Class] = {}
        self.rebound: set[str] = set()
        """Names that a `global` or `nonlocal` statement lets an inner function assign, or another file assigns."""
        for node in tree.of(cst.FunctionDef, cst.ClassDef, cst.Global, cst.Nonlocal):
            if type(node) is cst.ClassDef:
                self.classes[id(node)] = Class(node, node.name.value)
            elif type(node) is cst.FunctionDef:
                self._add_function(tree, node)
            elif isinstance(node, (cst.Global, cst.Nonlocal)):
                self.rebound.update(item.name.value for item in node.names)

    def release(self) -> None:
        """Breaks the cycles between scopes, classes and the values that name them."""
        for scope in (self.module, *self.functions.values()):
            scope.arguments.clear()
            scope.variables.clear()
            scope.result = Slot()
        for cls in self.classes.values():
            cls.methods.clear()
            cls.derive_from(())
            cls.attributes.clear()
            cls.subclasses.clear()

    def _add_function(self, tree: Tree, node: cst.FunctionDef) -> None:
        parent, owner, classes = self.module, None, []
        for outer in tree.ancestors(node):
            if type(outer) is cst.FunctionDef:
                parent = self.functions[id(outer)]
                break
            if type(outer) is cst.ClassDef:
                owner = owner or self.classes[id(outer)]
                classes.append(outer.name.value)
        scope = self.functions[id(node)] = Scope(node, node.name.value, parent, owner)
        scope.path = (*parent.path, *reversed(classes), scope.name)
        parent.has_inner = True
        # A property's setter shares the getter's name, and must not take its place.
        if owner is not None and not any(_is_accessor(decorator) for decorator in node.decorators):
            owner.methods[scope.name] = scope


def _is_accessor(decorator: cst.Decorator) -> bool:
    return type(decorator.decorator) is cst.Attribute and decorator.decorator.attr.value in ("setter", "deleter")
