"""The calls of a file that may run the project's code, those that do not look like calls among them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from sys import intern
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import names, ops
from torchlint.project import summary
from torchlint.project.summary import Manner, Spot
from torchlint.project.terms import NOTHING, Attribute, Defined
from torchlint.semantic.bindings.flow import is_unconditional, runs_on_every_pass
from torchlint.semantic.facts import Facts
from torchlint.semantic.inference.cross_file import is_guess
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class
from torchlint.semantic.summary import compiling, evidence
from torchlint.semantic.summary.options import is_optional
from torchlint.semantic.summary.rows import Rows
from torchlint.semantic.summary.terms import Terms, is_library, literal_text, portable
from torchlint.syntax.nodes import last_name, spelling
from torchlint.values import Kind, Role

_PLAIN_DATA = (Kind.TENSOR, Kind.ARRAY, Kind.STRING, Kind.NUMBER, Kind.SEQUENCE, Kind.MAPPING, Kind.DEVICE)
_MAY_BE_OBJECTS = (Kind.UNKNOWN, Kind.INSTANCE, Kind.MODULE, Kind.OPTIMIZER, Kind.DATASET, Kind.MAYBE, Kind.IMPORT)
_OPERATORS: dict[type, str] = {
    cst.Add: "__add__",
    cst.Subtract: "__sub__",
    cst.Multiply: "__mul__",
    cst.Divide: "__truediv__",
    cst.MatrixMultiply: "__matmul__",
    cst.AddAssign: "__iadd__",
}
_NO_KEYWORDS: dict[str, int] = {}


def may_run_project(facts: Facts, call: Call) -> bool:
    if call.qualified:
        return not is_library(call.qualified)
    if call.op or call.callees:
        return bool(call.callees)
    callee = facts.value(call.node.func)
    is_layer = callee.kind is Kind.MODULE and type(callee.const) is str
    return not is_layer and facts.value(call.receiver).kind not in _PLAIN_DATA


def binds(facts: Facts, call: Call) -> bool:
    """Whether it is a `partial` of what may be the project's."""
    return call.qualified == "functools.partial" and bool(call.args) and not is_library(facts.value(call.args[0]).text)


def handed(facts: Facts, call: Call) -> list[cst.BaseExpression]:
    """The arguments that may be functions of the project."""
    if call.op or call.only_holds_arguments:
        return []
    return [
        argument.value
        for argument in call.node.args[binds(facts, call) :]
        if (value := facts.value(argument.value)).kind is Kind.FUNCTION
        or (value.kind is Kind.IMPORT and not is_library(value.text))
        or call.name in names.HOOK_REGISTRARS
    ]


class Implied(NamedTuple):
    """A use of an object that runs one of its methods, if it has that method."""

    node: cst.CSTNode
    manner: Manner
    owner: cst.BaseExpression
    name: str
    args: tuple[cst.BaseExpression, ...] = ()


def setter_name(attribute: str) -> str:
    """The name of a property's setter among the methods of a summary's class."""
    return f"{attribute}="


def implied_calls(facts: Facts) -> Iterator[Implied]:
    tree, values = facts.tree, facts.tables.values
    for node in tree.of(cst.Attribute):
        owner = values.get(id(node.value))
        if owner is not None and owner.kind in _MAY_BE_OBJECTS and _may_be_property(facts, node, owner.const):
            yield Implied(node, Manner.READS, node.value, node.attr.value)
    for assignment in tree.of(cst.Assign):
        if (
            type(target := assignment.targets[0].target) is cst.Attribute
            and facts.value(target.value).kind in _MAY_BE_OBJECTS
        ):
            yield Implied(target, Manner.IMPLIES, target.value, setter_name(target.attr.value), (assignment.value,))
    for call in facts.calls_named(["getattr"]):
        if len(call.args) > 1 and (name := literal_text(call.args[1])):
            yield Implied(call.node, Manner.READS, call.args[0], name)
    for call in facts.calls_named(["len"]):
        if call.args and facts.value(call.args[0]).kind in _MAY_BE_OBJECTS:
            yield Implied(call.node, Manner.IMPLIES, call.args[0], "__len__")
    for subscript in tree.of(cst.Subscript):
        if facts.value(subscript.value).kind in _MAY_BE_OBJECTS:
            keys = tuple(part.slice.value for part in subscript.slice[:1] if type(part.slice) is cst.Index)
            statement = tree.parent(parent) if type(parent := tree.parent(subscript)) is cst.AssignTarget else None
            if type(statement) is cst.Assign:
                yield Implied(
                    subscript, Manner.IMPLIES, subscript.value, "__setitem__", keys and (*keys, statement.value)
                )
            else:
                yield Implied(subscript, Manner.IMPLIES, subscript.value, "__getitem__", keys)
    for block in tree.of(cst.With):
        for item in block.items:
            yield from (Implied(block, Manner.IMPLIES, item.item, name) for name in ("__enter__", "__exit__"))
    operations: list[cst.BinaryOperation | cst.AugAssign] = [*tree.of(cst.BinaryOperation), *tree.of(cst.AugAssign)]
    left: cst.BaseExpression
    for operation in operations:
        if isinstance(operation, cst.AugAssign):
            left, right = operation.target, operation.value
        else:
            left, right = operation.left, operation.right
        name, is_named = _OPERATORS.get(type(operation.operator)), type(left) in (cst.Name, cst.Attribute)
        if name and is_named and facts.value(left).kind in (Kind.UNKNOWN, Kind.INSTANCE):
            yield Implied(operation, Manner.IMPLIES, left, name, (right,))


def _may_be_property(facts: Facts, node: cst.Attribute, owner: object) -> bool:
    name, parent = node.attr.value, facts.tree.parent(node)
    if (type(parent) is cst.Call and parent.func is node) or type(parent) is cst.AssignTarget:
        return False
    if type(owner) is Class:
        return owner.attributes[name].value is None
    return name not in ops.METADATA and not (type(owner) is str and is_library(owner))


class Calls:
    """Makes the summary's record of each."""

    def __init__(self, facts: Facts, terms: Terms, rows: Rows) -> None:
        self._facts, self._terms, self._rows = facts, terms, rows

    def written(self, call: Call, spot: Spot) -> summary.CallRecord:
        facts, terms, node = self._facts, self._terms, call.node
        is_partial = binds(facts, call)
        runs, value = is_partial or may_run_project(facts, call), facts.value(node)
        target = terms.of(call.args[0]) if is_partial else terms.of_callee(call) if runs else NOTHING
        is_used = type(facts.tree.parent(node)) is not cst.Expr
        # A use of the result may have shown it to be a tensor, which tells nothing more of it.
        is_open = is_guess(value) or (value.kind is Kind.TENSOR and value.role is not Role.OUTPUT and not call.callees)
        is_set_up = call.site.loop is None and call.site.scope.name == "__init__"  # No path leads through it.
        given = node.args[is_partial:] if runs else ()
        plain = list(takewhile(lambda each: not each.star and not each.keyword, given))
        keywords: dict[str, int] = {}
        for each in given[len(plain) :]:
            key = intern(each.keyword.value) if each.keyword else each.star or "*"
            keywords[key] = (
                terms.of(each.value) if key not in keywords else terms.any_of([keywords[key], terms.of(each.value)])
            )
        return summary.CallRecord(
            spot,
            evidence.effects(facts, call),
            target,
            Manner.BINDS if is_partial else Manner.CALLS,
            intern(call.name),
            intern(spelling(node.func)),
            *((0, False, False, False, False) if is_set_up else (self._rows.of(node), *self._standing(node))),
            call.site.grad_mode,
            not is_set_up and evidence.follows_eval(facts, call),
            tuple(terms.of_argument(call, each.value) for each in plain),
            keywords or _NO_KEYWORDS,
            tuple(map(terms.of, handed(facts, call))),
            () if is_set_up else evidence.passed_losses(facts, call),
            portable(value) if runs and is_open and is_used else None,
            is_used,
        )

    def _standing(self, node: cst.CSTNode) -> tuple[bool, bool, bool, bool]:
        """Whether the node is unconditional, certain, optional, and kept out of compiled code."""
        facts = self._facts
        is_direct = is_unconditional(facts, node)
        is_certain = is_direct and runs_on_every_pass(facts, node)
        return is_direct, is_certain, not is_direct and is_optional(facts, node), compiling.is_eager(facts, node)

    def target_of(self, use: Implied) -> int:
        owner = self._terms.of(use.owner)
        return self._terms.add(Attribute(owner, intern(use.name))) if self._terms.is_open(owner) else NOTHING

    def implied(self, use: Implied, target: int, spot: Spot) -> summary.CallRecord:
        row = self._rows.near(use.node, use.owner, use.name.rstrip("=") if use.name[:2] != "__" else "")
        spelled = intern(f"{spelling(use.owner)}.{use.name}")
        call = summary.CallRecord(
            spot, 0, target, use.manner, intern(use.name), spelled, row, *self._standing(use.node)
        )
        return call._replace(grad_mode=self._facts.site(use.node).grad_mode, args=tuple(map(self._terms.of, use.args)))

    def decorating(self, decorator: cst.BaseExpression, decorated: Defined, spot: Spot) -> summary.CallRecord | None:
        facts, terms = self._facts, self._terms
        func = decorator.func if type(decorator) is cst.Call else decorator
        if is_library(facts.value(func).text):
            return None
        owner = {"@": terms.of(func.value)} if type(func) is cst.Attribute else _NO_KEYWORDS
        arguments = (terms.add(decorated),)
        return summary.CallRecord(
            spot, 0, terms.of(decorator), Manner.DECORATES, last_name(func), args=arguments, keywords=owner
        )
