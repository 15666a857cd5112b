"""The expressions at which a finding could arise, if other files showed them to be other than the file takes them for.

A function none of whose probes turns out otherwise is told nothing, which spares most files a second check.
"""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.kernels import LENGTH_KEYWORDS, LENGTH_POSITIONS
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path
from torchlint.values import Kind

_COSTLY = frozenset(
    {*ops.WAITS, *ops.MOVES, *ops.FROM_DATA, *ops.UPLOADS_OPERANDS, *ops.TAKES_VALUE, *dtypes.CAST_METHODS}
    | {*dtypes.LEGACY_TYPES, "new_tensor", "max", "min", "sort", "argsort", "repeat", "tile", "sample", "Size"}
)
_INSPECTING = ("len", "isinstance", "getattr", "hasattr", "setattr", "type", "super", "dict", "callable", "id")
_READING_LIBRARIES = ("builtins", "math", "numpy", "logging", "random")
_TESTS = (cst.If, cst.While, cst.IfExp, cst.Assert, cst.CompIf)
_PLAIN_KEYS = (cst.Integer, cst.SimpleString, cst.Ellipsis)
_IDENTITY = (cst.Is, cst.IsNot)


def probes(facts: Facts) -> Iterator[cst.BaseExpression]:
    tree = facts.tree
    for branch in tree.of(*_TESTS):
        yield from _tested(branch.test)  # type: ignore[attr-defined]
    for choice in tree.of(cst.BooleanOperation):
        yield from _tested(choice.left)
    yield from (loop.iter for loop in tree.of(cst.For))
    yield from (loop.iter for loop in tree.of(cst.CompFor))
    yield from (part.expression for part in tree.of(cst.FormattedStringExpression))
    yield from (
        total.value for total in tree.of(cst.AugAssign) if facts.site(total).loop or type(total.target) is not cst.Name
    )
    for subscript in tree.of(cst.Subscript):
        yield from _of_subscript(facts, subscript)
    for call in facts.tables.calls.values():
        yield from _of_call(facts, call)


def _of_subscript(facts: Facts, subscript: cst.Subscript) -> Iterator[cst.BaseExpression]:
    may_cost = type(facts.tree.parent(subscript)) is cst.AssignTarget
    for part in subscript.slice:
        if type(key := part.slice) is cst.Slice:
            yield from filter(None, (key.lower, key.upper))
        elif (
            type(key) is cst.Index
            and type(key.value) not in _PLAIN_KEYS
            and facts.value(key.value).kind is not Kind.NONE
        ):
            yield key.value
            may_cost = True
    if may_cost:
        yield subscript.value


def _tested(test: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    while type(test) is cst.UnaryOperation:
        test = test.expression
    if type(test) is cst.BooleanOperation:
        yield from _tested(test.right)  # The left side is one of `probes` by itself.
    elif type(test) is cst.BinaryOperation:
        yield from (test, test.right)
    elif type(test) is not cst.Comparison:
        yield test
    elif type(test.comparisons[0].operator) not in _IDENTITY:
        yield from (test.left, test.comparisons[0].comparator)
        if type(test.left) is cst.BinaryOperation and path(test.left.right):
            yield test.left.right  # The `n` of `i % n`.


def _of_call(facts: Facts, call: Call) -> Iterator[cst.BaseExpression]:
    func = call.node.func
    if call.name in LENGTH_POSITIONS or not LENGTH_KEYWORDS.isdisjoint(call.keywords):
        yield from (*call.args, *(given for name, given in call.keywords.items() if name in LENGTH_KEYWORDS))
    if call.name in _COSTLY:
        yield from call.operands
        if call.qualified and type(func) is cst.Attribute:
            yield func.value  # It may be a variable of another module.
    elif call.qualified.startswith(_READING_LIBRARIES):
        yield from call.args if call.name not in _INSPECTING else ()
    elif call.name in ("append", "extend", "format", "info", "log", "add_scalar", *ops.JOINS):
        yield from call.args if call.name not in ops.JOINS or call.site.loop else ()
    elif (
        (call.qualified or call.receiver is None)
        and not call.op
        and not call.callees
        and call.site.scope.name != "__init__"
    ):
        yield func  # It may be one of torch's functions, under another module's name or as an argument.
