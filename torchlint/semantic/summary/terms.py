"""Describes expressions as terms: by what the file knows of them, or else by where they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.project.modules import LIBRARIES
from torchlint.project.summary import NOTHING
from torchlint.semantic.bindings.sources import assigned, plain_elements
from torchlint.semantic.bindings.variables import reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import indices, int_literal, last_name, only_index
from torchlint.values import UNKNOWN, Grad, Kind, Place, Role, Value

_OPEN = (Kind.UNKNOWN, Kind.MAYBE, Kind.MODULE, Kind.INSTANCE, Kind.DATASET, Kind.OPTIMIZER)
"""Kinds of which the expression's origin may tell more."""
_SETTLED = (Role.INPUT, Role.OUTPUT, Role.BATCH, Role.PINNED, Role.STATE)
_TOLD_ROLES = (*_SETTLED, Role.RESULT, Role.SELDOM, Role.MADE)
_KEEP_RECEIVER = ops.MOVES | {"eval", "train", "half", "float", "bfloat16", "requires_grad_"}
_HOLDERS = ("DataParallel", "DistributedDataParallel", "ModuleList")
_KEEP_ARGUMENT = (*_HOLDERS, "compile", "deepcopy", "partial", "enumerate")
_MOST_DEPTH = 12
_MOST_CHOICES = 8
_MOST_LINES = 32


def is_library(dotted: str) -> bool:
    return dotted.partition(".")[0] in LIBRARIES


class Terms:
    def __init__(self, facts: Facts, numbers: dict[object, int], number_call: Callable[[Call], int]) -> None:
        """`numbers` are those of the scopes, the classes and the nodes that make loaders."""
        self._facts, self._numbers, self._number_call = facts, numbers, number_call
        self.listed: dict[tuple[Any, ...], int] = {}
        self._of_targets: dict[int, int] = {}
        self._depth = 0
        self.targets: dict[tuple[Scope, str], list[cst.Name]] = defaultdict(list)
        for holder in facts.tree.of(cst.AssignTarget, cst.AnnAssign, cst.For, cst.CompFor, cst.AugAssign):
            whole = holder.target  # type: ignore[attr-defined]
            for target in [whole] if type(whole) is cst.Name else plain_elements(whole) or ():
                if type(target) is cst.Name:
                    self.targets[facts.site(holder).scope, target.value].append(target)

    def add(self, *term: Any) -> int:
        return self.listed.setdefault(term, len(self.listed))

    def any_of(self, terms: Iterable[int]) -> int:
        found = sorted(set(terms))
        return found[0] if len(found) == 1 else self.add("any", *found) if 0 < len(found) <= _MOST_CHOICES else NOTHING

    def of(self, node: cst.BaseExpression | None) -> int:
        value = self._facts.value(node)
        if node is None or self._depth > _MOST_DEPTH:
            return NOTHING
        self._depth += 1
        is_settled = value.role in _SETTLED or (
            value.kind is Kind.UNKNOWN and value.place is Place.HOST and type(node) is not cst.Call
        )
        if (
            value.kind in _OPEN
            and not is_settled
            and (value.const in _HOLDERS or not isinstance(value.const, (Class, str)))
        ):
            terms = [self._origin(node), self.of_value(value)]
            term = self.any_of(term for term in terms if term != NOTHING)
        elif (parts := plain_elements(node)) and len(parts) <= _MOST_CHOICES:
            items = tuple(map(self.of, parts))
            term = self.add("container", "SEQUENCE", self.any_of(items), items)
        elif type(node) is cst.ListComp or type(node) is cst.GeneratorExp:
            term = self.add("container", "SEQUENCE", self.of(node.elt), ())
        elif type(node) is cst.DictComp:
            term = self.add("container", "MAPPING", self.of(node.value), ())
        elif type(node) is cst.Dict:
            held = (self.of(part.value) for part in node.elements[: _MOST_CHOICES + 1])
            term = self.add("container", "MAPPING", self.any_of(held), ())
        elif value.kind in (Kind.SEQUENCE, Kind.MAPPING) and UNKNOWN in (value.item, *(value.items or ())):
            term = self._origin(node)
            term = self.of_value(value) if term == NOTHING else term
        elif value.kind is Kind.LOADER and value.const is None:  # Only its name says so.
            term = self.any_of([self._origin(node), self.of_value(value)])
        else:
            term = self.of_value(value)
        self._depth -= 1
        return term

    def of_value(self, value: Value) -> int:
        kind, const = value.kind, value.const
        if isinstance(const, Class):
            return self.add("class" if kind is Kind.CLASS else "self", self._numbers[const])
        if kind is Kind.FUNCTION and isinstance(const, tuple):
            return self.any_of(self.add("function", self._numbers[scope]) for scope in const)
        if kind is Kind.IMPORT and not value.text.startswith("torch."):
            return self.add("import", const)
        if kind is Kind.SEQUENCE or kind is Kind.MAPPING:
            item = NOTHING if value.item is None else self.of_value(value.item)
            return self.add("container", kind.name, item, tuple(map(self.of_value, value.items or ())))
        if kind is Kind.UNKNOWN and value.place is Place.UNKNOWN and value.role is not Role.SELDOM:
            return NOTHING
        role = value.role.name if value.role is not None and value.role in _TOLD_ROLES else ""
        text = value.text if kind is Kind.IMPORT else str(self._numbers.get(const, "")) if kind is Kind.LOADER else ""
        is_mask = value.tensor_like and dtypes.is_mask(value.dtype)
        # That a batch is on the host is a guess: a loader of another file, or a framework, may have moved it.
        place = Place.UNKNOWN if value.role is Role.BATCH and value.place is Place.HOST else value.place
        return self.add("fact", kind.name, place.name, is_mask, value.grad is Grad.LIKELY, role, text)

    def of_callee(self, call: Call) -> int:
        func = call.node.func
        if call.qualified:
            return self.add("import", call.qualified)
        return self._origin(func) if type(func) is cst.Attribute else self.of(func)

    def of_annotation(self, node: cst.BaseExpression, scope: Scope) -> int:
        """The classes that it names, bare or as one of several."""
        parts = [node.left, node.right] if type(node) is cst.BinaryOperation else []
        parts += indices(node) if type(node) is cst.Subscript and last_name(node.value) in ("Optional", "Union") else []
        if parts:
            return self.any_of({self.of_annotation(part, scope) for part in parts} - {NOTHING})
        name = node.raw_value if type(node) is cst.SimpleString else node.value if type(node) is cst.Name else ""
        slot = self._facts.tables.definitions.module.variables.get(name)
        value = slot.value if slot else None
        if value is None or value.kind not in (Kind.IMPORT, Kind.CLASS) or is_library(value.text):
            return NOTHING
        return self.add("instance", self.of_value(value))

    def _origin(self, node: cst.BaseExpression) -> int:
        if type(node) is cst.Name:
            return self._variable(node)
        if type(node) is cst.Attribute:
            return self._attribute(node)
        if type(node) is cst.Subscript:
            position = int_literal(only_index(node))
            return self._item(node.value, None if position is None or position < 0 else position)
        if type(node) is cst.IfExp:
            return self.any_of([self.of(node.body), self.of(node.orelse)])
        if (call := self._facts.call(node)) is None:
            return NOTHING
        if call.receiver is not None and call.name in _KEEP_RECEIVER and not call.callees:
            return self.add("object", self.of(call.receiver))
        if call.args and (call.name in _KEEP_ARGUMENT or call.name in names.PASS_THROUGH):
            return self.of(call.args[0])
        number = self._number_call(call)
        return NOTHING if number == NOTHING else self.add("result", number)

    def _attribute(self, node: cst.Attribute) -> int:
        inner = self._facts.call(node.value)
        if inner is not None and inner.qualified == "builtins.super" and inner.site.scope.owner is not None:
            base = self.add("super", self._numbers[inner.site.scope.owner])
        else:
            base = self.of(node.value)
        return self.add("attribute", base, node.attr.value)

    def _item(self, container: cst.BaseExpression | None, position: int | None) -> int:
        base = self.of(container)
        return NOTHING if base == NOTHING else self.add("item", base, position)

    def _variable(self, read: cst.Name) -> int:
        name, scope = read.value, self._facts.site(read).scope
        while scope.parent is not None:
            targets = self.targets.get((scope, name), [])
            targets = targets + [part.name for part in scope.parameters() if part.name.value == name]
            if len(targets) > 1 and scope is self._facts.site(read).scope:
                targets = self._reaching(read, targets)
            if targets:
                return self.any_of(self.of_target(target, scope) for target in targets[: _MOST_CHOICES + 1])
            scope = scope.parent
        return self.add("global", name)

    def _reaching(self, read: cst.Name, targets: list[cst.Name]) -> list[cst.Name]:
        """Most are reads of what the line before has assigned, which is quicker to see than `reach` is to ask."""
        tree = self._facts.tree
        line = tree.parent(tree.statement(read))
        block = getattr(tree.parent(line), "body", ()) if type(line) is cst.SimpleStatementLine else ()
        before = next((earlier for earlier, later in pairwise(block[:_MOST_LINES]) if later is line), None)
        just = [target for target in targets[:_MOST_LINES] if before and tree.parent(tree.statement(target)) is before]
        return (
            just
            if len(just) == 1 and type(tree.parent(just[0])) is cst.AssignTarget
            else reach(self._facts, read).targets
        )

    def of_target(self, target: cst.BaseExpression, scope: Scope) -> int:
        if id(target) not in self._of_targets:
            self._of_targets[id(target)] = NOTHING  # For one that is assigned from itself.
            self._of_targets[id(target)] = self._given(target, scope)
        return self._of_targets[id(target)]

    def _given(self, target: cst.BaseExpression, scope: Scope) -> int:
        facts = self._facts
        parent = facts.tree.parent(target)
        if type(parent) is cst.Param:
            if parent not in scope.parameters()[scope.binds_first :]:
                return self.of_value(facts.value(target))
            return self.add("parameter", self._numbers[scope], parent.name.value)
        if (value := assigned(facts, target)) is not None:
            return self.of(value)
        if type(parent) is cst.AnnAssign:
            declared = self.of_value(facts.value(target))
            return self.of_annotation(parent.annotation.annotation, scope) if declared == NOTHING else declared
        if isinstance(parent, (cst.For, cst.CompFor)):
            return self._item(parent.iter, None)
        group = parent and facts.tree.parent(parent)
        if isinstance(group, (cst.Tuple, cst.List)) and target in (parts := plain_elements(group) or ()):
            return self._item(assigned(facts, group), parts.index(target))
        return NOTHING
