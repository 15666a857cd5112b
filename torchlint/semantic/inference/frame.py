"""The state of the analysis of one function, and what all frames of a file share."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from dataclasses import dataclass, field

import libcst as cst

from torchlint.knowledge.names import LOADERS
from torchlint.project.summary import Cooling, GradMode
from torchlint.semantic.inference.cross_file import Outside
from torchlint.semantic.inference.environment import Environment
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.constants import Constants
from torchlint.semantic.model.scopes import Class, Definitions, JoinedSlots, Scope, Slot, Slots
from torchlint.semantic.model.sites import Loop, Site
from torchlint.settings.options import Options
from torchlint.syntax.nodes import path
from torchlint.syntax.tree import Tree
from torchlint.values import LOADER, NONE, NUMBER, UNKNOWN, Kind, Value, likely, named, shared

View = Callable[[Value | None], Value]
Reading = tuple[Value | None, View | None]

_BUILTINS = {name: Value(Kind.IMPORT, proven=True, const=f"builtins.{name}") for name in dir(builtins)} | {
    "None": NONE,
    "True": NUMBER._replace(dtype="bool", const=True),
    "False": NUMBER._replace(dtype="bool", const=False),
}
# Names that stand unbound after `from common import *`, or in a notebook's lone cell.
_BUILTINS |= {
    name: Value(Kind.IMPORT, proven=True, const=module)
    for name, module in {"torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional", "np": "numpy"}.items()
}
_FIXED = (Kind.IMPORT, Kind.FUNCTION, Kind.CLASS)


@dataclass(slots=True)
class Tables:
    """What is known of a file's nodes, by their `id`. A later pass over a node overwrites an earlier one."""

    tree: Tree
    definitions: Definitions
    constants: Constants
    options: Options
    outside: Outside
    request: Callable[[Scope], None]
    """Has a function analysed now, if it has not been yet."""
    default_device: bool = False
    values: dict[int, Value] = field(default_factory=dict)
    calls: dict[int, Call] = field(default_factory=dict)
    sites: dict[int, Site] = field(default_factory=dict)
    loops: dict[int, Loop] = field(default_factory=dict)
    """By the `For`, `While` or `CompFor` node."""
    hints: dict[int, Value] = field(default_factory=dict)
    """For a name where it is bound, what a later use showed it to be."""
    entries: Slots = field(default_factory=Slots)
    """By their keys, the GPU tensors that the file stores in containers of which it knows no entry."""
    resets: dict[Class, frozenset[str]] = field(default_factory=dict)
    """The answers of `reset_each_step`."""
    imported: set[str] = field(default_factory=set)
    """The top-level packages that the file imports."""


class Frame:
    def __init__(self, tables: Tables, scope: Scope) -> None:
        self.tables, self.scope = tables, scope
        self.values, self.told_results = tables.values, scope.told_results
        self._rebound = tables.definitions.rebound
        self.env = Environment()
        self.site = Site(scope, default_device=tables.default_device)
        self.owner: Class | None = None
        """The class whose body is being read."""
        self.seen: dict[Slot | JoinedSlots, Reading] = {}
        """The slots read, and what they held: if one changes, the function is analysed again."""
        self.hinted = False
        """Whether a use taught something about a variable that had been read before."""
        self.jumps = 0
        self.depth = 0
        """How many blocks are open."""
        self._stores: dict[Slot, list[cst.Attribute]] = {}
        self.binders: dict[str, cst.CSTNode] = {}
        self.unsure_reads: dict[str, int] = {}
        self.type_tested: set[str] = set()
        self.has_tested_entries = False
        """Whether `env` may hold what a type test showed of a subscript."""
        self.odds: dict[int, tuple[Cooling | None, Cooling | None]] = {}
        """Of each `and` and `or`, kept so that a long chain of them is judged once."""

    @property
    def no_grad(self) -> bool:
        return self.site.grad_mode is GradMode.OFF

    def read(self, slot: Slot | JoinedSlots, view: View | None = None) -> Value | None:
        """The slot's value. With a `view`, only a change that shows through it is one for this function."""
        value = slot.value
        self.seen.setdefault(slot, (value, view))
        return value

    def lookup(self, name: str) -> Value:
        value = self.env.values.get(name) or self._outer(name)
        return likely(value) if name in self._rebound else value

    def _outer(self, name: str) -> Value:
        scope = self.scope.parent
        while scope is not None:
            slot = scope.variables.get(name)
            if slot is not None:
                value = slot.value or UNKNOWN
                return value if value.kind in _FIXED else shared(self.read(slot) or UNKNOWN)
            scope = scope.parent
        return _BUILTINS.get(name, UNKNOWN)

    def bind(self, name: str, value: Value, binder: cst.CSTNode) -> Value:
        """Assigns a variable. `binder` is the node that does so."""
        if value.kind is Kind.UNKNOWN and name in LOADERS:
            value = LOADER
        elif value.kind is Kind.UNKNOWN or value.tensor_like:
            self.binders[name] = binder
            self.unsure_reads[name] = 0
            hint = self.tables.hints.get(id(binder))
            value = value if hint is None else _taught(value, hint)
        value = named(value)
        self.env.assign(name, value)
        if self.owner is not None:
            if value.kind is not Kind.FUNCTION:
                self.owner.attributes[name].put(binder, value)
        elif self.scope.has_inner:
            self.scope.variables[name].put(binder, value)
        if name in self._rebound:
            self.publish(name, value, binder)
        return value

    def publish(self, name: str, value: Value, source: cst.CSTNode) -> None:
        """Tells the innermost scope that shares this variable of a value that it may hold."""
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.variables:
            scope = scope.parent
        if scope is not None:
            scope.variables[name].put(source, value)

    def set_attribute(self, target: cst.Attribute, value: Value, replaces: bool = False) -> None:
        """Tells the class of the object, if it is one of this file, of a value that its attribute may hold."""
        cls = self.values.get(id(target.value), UNKNOWN).const
        if not isinstance(cls, Class):
            return
        slot = cls.attributes[target.attr.value]
        earlier = self._stores.setdefault(slot, [])
        if replaces and self.depth == 1:  # Other methods see only what the function leaves behind.
            while earlier:
                slot.discard(earlier.pop())
        earlier.append(target)
        slot.put(target, value)

    def teach(self, node: cst.BaseExpression, hint: Value) -> Value:
        """Records what a use shows `node` to be, for the code after it and, in another pass, before it."""
        before = self.values.get(id(node), UNKNOWN)
        value = self.values[id(node)] = _taught(before, hint)
        name = path(node) if value is not before else None
        if name is None:
            return value
        self.env.learn(name, value)
        binder = self.binders.get(name)
        if binder is not None and name not in self.type_tested:
            known = self.tables.hints.get(id(binder))
            self.tables.hints[id(binder)] = hint if known is None else _taught(known, hint)
            is_news = before.kind is not value.kind or (before.place is not value.place and self.depth == 1)
            self.hinted |= self.unsure_reads[name] > 1 and is_news
            if self.scope.has_inner and self.owner is None:
                self.scope.variables[name].put(binder, value)
        return value


def _taught(value: Value, hint: Value) -> Value:
    """The value with its gaps filled from the hint."""
    if value.kind is Kind.UNKNOWN or (value.kind is Kind.MAYBE and hint.kind is not Kind.MAYBE):
        if hint.kind is not Kind.TENSOR and hint.kind is not Kind.MAYBE:
            return hint._replace(place=value.place)
        value = value._replace(kind=hint.kind)
    if value.kind is Kind.TENSOR and hint.kind is Kind.TENSOR:
        if value.dtype is None and hint.dtype is not None:
            value = value._replace(dtype=hint.dtype)
        if value.place is UNKNOWN.place and hint.place is not UNKNOWN.place:
            value = value._replace(place=hint.place)
        if value.grad is UNKNOWN.grad and hint.grad is not UNKNOWN.grad:
            value = value._replace(grad=hint.grad)
    return value
