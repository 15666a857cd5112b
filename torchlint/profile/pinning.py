"""Finds the expression of a function that led to an event. A trace names the function, and what that called."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.profile.events import Event, EventKind
from torchlint.profile.frames import called_name, frame_named
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.effects.syncs import ReadAs, is_truth_tested, may_wait, scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name
from torchlint.values import Kind

_WRAPPER = re.compile(r"wrap|inner|decorat|new_func|^_?fn$|^_use_grad$")
_MODULE_CALL = re.compile(r"nn\.Module: |(_wrapped)?_call_impl$")
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_IDENTITY = (cst.Is, cst.IsNot, cst.In, cst.NotIn)
_MAY_BE_TENSORS = (Kind.UNKNOWN, Kind.TENSOR, Kind.MAYBE)
# The ops that `x[...]` runs.
_INDEXING = frozenset({"index", "index_put_", "select", "slice", "to", "copy_", "fill_", "__getitem__", "__setitem__"})
_OPERATORS: dict[type, str] = {
    cst.Add: "add",
    cst.Subtract: "sub",
    cst.Multiply: "mul",
    cst.Divide: "div",
    cst.MatrixMultiply: "matmul",
    cst.AddAssign: "add_",
    cst.SubtractAssign: "sub_",
    cst.MultiplyAssign: "mul_",
    cst.DivideAssign: "div_",
}


class Clue(NamedTuple):
    """What a function was doing."""

    kind: EventKind
    name: str
    """Of the function, method or op that it called."""
    previous: str
    """Of what it called just before."""


def clue_of(inner: tuple[Event, ...]) -> Clue:
    """`inner` are the events below the function's frame. A decorator's wrapper stands for what it wraps."""
    event = next((each for each in inner if not _is_wrapper(each)), inner[0])
    name = event.name if _MODULE_CALL.match(event.name) else called_name(event.name)
    return Clue(event.kind, "nn.Module: " if _MODULE_CALL.match(name) else name, called_name(inner[0].previous))


def _is_wrapper(event: Event) -> bool:
    frame = frame_named(event.name) if event.kind is EventKind.FRAME else None
    return bool(frame and _WRAPPER.search(frame.function) and not _MODULE_CALL.match(frame.function))


def candidates(facts: Facts, scope: Scope, clue: Clue, waits: bool) -> list[cst.CSTNode]:
    """The nodes that may have done it, likeliest first. With `waits`, only those that may wait for the GPU."""
    nodes = [node for node in facts.tree.under(scope.node) if facts.site(node).scope is scope]
    found = dict(pair for node in nodes for pair in _matches(facts, node, clue))
    if waits:
        found = {node: operand for node, operand in found.items() if not _cannot_wait(facts, node, operand)} or found
    follows = {node: _follows(facts, operand, clue.previous) for node, operand in found.items()}
    best = [node for node in found if follows[node]] or [node for node in found if follows[node] is None] or found
    return sorted(best, key=lambda node: not _is_likely(facts, node, clue))


def _matches(facts: Facts, node: cst.CSTNode, clue: Clue) -> Iterator[tuple[cst.CSTNode, cst.BaseExpression | None]]:
    """The node if it fits, with the operand that Python works out just before."""
    call, name = facts.call(node), clue.name
    if clue.kind is EventKind.LOADER:
        if type(node) in (cst.For, cst.CompFor) or (call and call.name == "next"):
            yield getattr(node, "iter", node), None
    elif _MODULE_CALL.match(name):
        if call and not (call.op or call.qualified or _is_plain_method(facts, call)):
            yield node, None
    elif name == "__init__":
        if call and call.name[:1].isupper():
            yield node, None
    elif clue.kind is not EventKind.OP and not name.startswith("__"):
        if call and name in (call.name, last_name(call.node.func)):
            are_plain = not any(map(facts.call, (part for arg in call.node.args for part in facts.tree.under(arg))))
            yield node, call.receiver if are_plain else None
    elif name == "is_nonzero":
        if isinstance(node, cst.BaseExpression) and is_truth_tested(facts, node) and _may_be_tensor(facts, node):
            yield node, node
        elif call and call.qualified in ("builtins.bool", "builtins.min", "builtins.max") and call.args:
            yield node, call.args[0] if call.name == "bool" else None
        elif type(node) is cst.Comparison and _compares_tensor_in_turn(facts, node):
            yield node, None
    elif name in ("item", "__format__", "__repr__", "__str__"):
        if call and call.qualified in ("builtins.float", "builtins.int") and call.args and name == "item":
            yield from [(node, call.args[0])] * _may_be_tensor(facts, call.args[0])
        elif type(node) is cst.FormattedStringExpression and name != "item":
            yield from [(node, node.expression)] * _may_be_tensor(facts, node.expression)
        elif name == "item":
            yield from [(node, None)] * any(_may_be_tensor(facts, each) for each in _taken_as_numbers(node, call))
        elif any(read.kind is ReadAs.TEXT for read in scalar_reads(facts, node)):
            yield node, None
    elif name == "__contains__":
        if type(node) is cst.Comparison and any(
            type(each.operator) in (cst.In, cst.NotIn) for each in node.comparisons
        ):
            yield from [(node, None)] * _may_be_tensor(facts, node.comparisons[-1].comparator)
    elif type(node) is cst.Subscript:
        if name in _INDEXING and _may_be_tensor(facts, node.value) and not _is_annotation(facts, node):
            yield node, None
    elif isinstance(node, (cst.BinaryOperation, cst.AugAssign)) and _OPERATORS.get(type(node.operator)) == name:
        yield node, None


def _compares_tensor_in_turn(facts: Facts, node: cst.Comparison) -> bool:
    """`x in items` and `a < x < b` take the truth of each comparison."""
    in_turn = len(node.comparisons) > 1 or type(node.comparisons[0].operator) in (cst.In, cst.NotIn)
    return in_turn and any(facts.value(each).tensor_like for each in (node.left, node.comparisons[0].comparator))


def _taken_as_numbers(node: cst.CSTNode, call: Call | None) -> list[cst.BaseExpression]:
    """The operands that Python turns into numbers with no call that a trace would show."""
    if call is not None:
        return call.args if call.qualified == "builtins.range" else []
    parts = [part.slice for part in node.slice] if type(node) is cst.Subscript else []
    found = (getattr(part, field, None) for part in parts for field in ("value", "lower", "upper", "step"))
    return [each for each in found if each is not None and type(each) not in (cst.Integer, cst.Ellipsis)]


def _is_annotation(facts: Facts, node: cst.CSTNode) -> bool:
    return facts.tree.enclosing(node, cst.Annotation) is not None


def _is_plain_method(facts: Facts, call: Call) -> bool:
    kinds = (Kind.OPTIMIZER, Kind.SEQUENCE, Kind.MAPPING, Kind.STRING, Kind.TENSOR, Kind.ARRAY)
    return not call.runs_model and (bool(call.callees) or facts.value(call.receiver).kind in kinds)


def _may_be_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is cst.BooleanOperation or (type(node) is cst.UnaryOperation and type(node.operator) is cst.Not):
        return False
    if type(node) is cst.Comparison and all(type(each.operator) in _IDENTITY for each in node.comparisons):
        return False
    value = facts.value(node)
    return value.kind in _MAY_BE_TENSORS or not value.proven


def _cannot_wait(facts: Facts, node: cst.CSTNode, operand: cst.BaseExpression | None) -> bool:
    if asked := facts.conversion(node):
        return asked.non_blocking or not (asked.moves or asked.opaque or asked.like)
    # Where a tensor seems to be proves nothing: a default device or a patch can put it elsewhere.
    value = facts.value(operand)
    return value.proven and value.kind is Kind.ARRAY


def _follows(facts: Facts, operand: cst.BaseExpression | None, previous: str) -> bool | None:
    """Whether the operand is what ran just before. None where the code does not tell what did."""
    if operand is None:
        return None
    source = definition(facts, operand)
    call = facts.call(source)
    if type(source) is cst.Comparison:
        fits = previous in _COMPARISONS
    elif call and call.op:
        fits = previous == call.name
    elif call and call.qualified.startswith(("builtins.", "torch.")) and source is operand and previous != call.name:
        # That another function ran just before would not show that its result was a tensor.
        return False
    else:
        return None
    # Other code may run between an assignment and the use of its variable.
    return fits or (False if source is operand else None)


def _is_likely(facts: Facts, node: cst.CSTNode, clue: Clue) -> bool:
    call = facts.call(node)
    if clue.kind is EventKind.LOADER:
        return facts.value(node).kind is Kind.LOADER
    return bool(call and call.runs_model) if _MODULE_CALL.match(clue.name) else may_wait(facts, node)
