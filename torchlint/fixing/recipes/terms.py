"""`total += loss.item() * n` as a statement that adds to a total, and its term as code for the device."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.text import SYMBOLS, Text, binary, unary, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.numbers import is_int
from torchlint.fixing.recipes.deferring import is_same_place
from torchlint.fixing.recipes.reads import NumberRead, detached, is_floating, may_have_dimensions, read_of
from torchlint.knowledge import dtypes
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import descendants, last_name

_ARITHMETIC = (cst.Add, cst.Subtract, cst.Multiply, cst.Divide, cst.Power)


class Update(NamedTuple):
    store: cst.BaseExpression
    term: cst.BaseExpression
    reads: dict[cst.CSTNode, NumberRead]
    """By the part of the term that they are. None at all if it is Python's numbers alone."""


@remembered()
def update_of(facts: Facts, statement: cst.CSTNode) -> Update | None:
    parts = _parts(statement)
    if parts is None:
        return None
    store, term = parts
    if any(isinstance(part, cst.BaseExpression) and is_same_place(store, part) for part in descendants(term)):
        return None
    reads = reads_in(facts, term)
    return None if reads is None else Update(store, term, reads)


def _parts(statement: cst.CSTNode) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    if type(statement) is cst.AugAssign and type(statement.operator) in (cst.AddAssign, cst.SubtractAssign):
        return statement.target, statement.value
    if type(statement) is cst.Assign and len(statement.targets) == 1 and type(statement.value) is cst.BinaryOperation:
        store, value = statement.targets[0].target, statement.value
        if type(value.operator) in (cst.Add, cst.Subtract) and is_same_place(store, value.left):
            return store, value.right
        if type(value.operator) is cst.Add and is_same_place(store, value.right):
            return store, value.left
    return None


def reads_in(facts: Facts, node: cst.BaseExpression) -> dict[cst.CSTNode, NumberRead] | None:
    """None unless the node is arithmetic on reads and on what may be Python's numbers."""
    if (read := read_of(facts, node)) is not None:
        return {node: read}
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        return reads_in(facts, node.expression)
    if type(node) is cst.BinaryOperation and type(node.operator) in _ARITHMETIC:
        left, right = reads_in(facts, node.left), reads_in(facts, node.right)
        return None if left is None or right is None else left | right
    if any(last_name(part) == "item" or read_of(facts, part) for part in descendants(node) if type(part) is cst.Call):
        return None
    value = facts.value(node)
    if value.kind is not Kind.NUMBER and any(facts.value(part).kind is Kind.ARRAY for part in ancestry(facts, node)):
        return None  # The total would have had one of NumPy's types.
    # A field of a batch that has been moved is as often its size as a tensor.
    is_field = type(node) is cst.Attribute and value.kind is Kind.MAYBE
    return {} if value.kind in (Kind.NUMBER, Kind.UNKNOWN) or is_field else None


def gives_float(facts: Facts, node: cst.BaseExpression, reads: dict[cst.CSTNode, NumberRead]) -> bool | None:
    """Whether Python got a float, and not an int. None if the file does not show which."""
    if (read := reads.get(node)) is not None:
        return is_floating(facts, read.tensor) if read.call.name == "item" else read.call.name == "float"
    if type(node) is cst.UnaryOperation:
        return gives_float(facts, node.expression, reads)
    if type(node) is not cst.BinaryOperation:
        return False if is_int(facts, node) else is_floating(facts, node)
    sides = [gives_float(facts, side, reads) for side in (node.left, node.right)]
    return True if True in sides or type(node.operator) is cst.Divide else None if None in sides else False


def on_device_term(
    facts: Facts, node: cst.BaseExpression, reads: dict[cst.CSTNode, NumberRead], cast: str, squeezes: bool
) -> Text:
    """`cast` is the method that makes each tensor as wide as the total."""
    if (read := reads.get(node)) is not None:
        text, dtype = detached(facts, read), facts.value(read.tensor).dtype
        text = text.then(".squeeze()" if squeezes and may_have_dimensions(facts, read.tensor) else "")
        if read.call.name == "int" and is_floating(facts, read.tensor) is not False:
            text, dtype = text.then(".long()"), "int64"
        is_count = getattr(facts.call(read.tensor), "name", "") == "sum" and is_floating(facts, read.tensor) is False
        is_wide = not cast or dtypes.CAST_METHODS[cast] == ("int64" if is_count else dtype)
        return text.then("" if is_wide else f".{cast}()")
    if not any(part in reads for part in descendants(node)):
        return written(facts, node)
    if type(node) is cst.UnaryOperation:
        return unary("-", on_device_term(facts, node.expression, reads, cast, squeezes))
    assert isinstance(node, cst.BinaryOperation)
    left, right = (on_device_term(facts, side, reads, cast, squeezes) for side in (node.left, node.right))
    return binary(left, SYMBOLS[type(node.operator)], right)
