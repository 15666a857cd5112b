"""`total += loss.item() * n` as a statement that adds to a total, and its term as code for the device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.text import SYMBOLS, Text, binary, quoted, unary, written
from torchlint.fixing.proofs.ancestry import alternatives, ancestry
from torchlint.fixing.proofs.number_types import FLOAT, INT, Types, combined, gives_float, number_types
from torchlint.fixing.recipes.deferring import is_same_place
from torchlint.fixing.recipes.reads import NumberRead, detached, read_of, read_types
from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, last_name
from torchlint.values import Kind

_ARITHMETIC = (cst.Add, cst.Subtract, cst.Multiply, cst.Divide, cst.Power)
Reads = dict[cst.CSTNode, NumberRead]


class Update(NamedTuple):
    store: cst.BaseExpression
    symbol: str
    term: cst.BaseExpression
    reads: Reads
    """By the part of the term that they are. None at all if it is Python's numbers alone."""


@query()
def update_of(facts: Facts, statement: cst.CSTNode) -> Update | None:
    parts = _parts(statement)
    if parts is None:
        return None
    store, symbol, term = parts
    if any(isinstance(part, cst.BaseExpression) and is_same_place(store, part) for part in descendants(term)):
        return None
    reads = reads_in(facts, term)
    return None if reads is None else Update(store, symbol, term, reads)


def is_update(facts: Facts, use: cst.BaseExpression) -> bool:
    update = update_of(facts, facts.tree.statement(use))
    return update is not None and is_same_place(update.store, use)


def _parts(statement: cst.CSTNode) -> tuple[cst.BaseExpression, str, cst.BaseExpression] | None:
    if type(statement) is cst.AugAssign and type(statement.operator) in (cst.AddAssign, cst.SubtractAssign):
        return statement.target, SYMBOLS[type(statement.operator)], statement.value
    if type(statement) is cst.Assign and len(statement.targets) == 1 and type(statement.value) is cst.BinaryOperation:
        store, value = statement.targets[0].target, statement.value
        if type(value.operator) in (cst.Add, cst.Subtract) and is_same_place(store, value.left):
            return store, SYMBOLS[type(value.operator)], value.right
        if type(value.operator) is cst.Add and is_same_place(store, value.right):
            return store, "+", value.left
    return None


def reads_in(facts: Facts, node: cst.BaseExpression) -> Reads | None:
    """None unless the node is arithmetic on reads and on what may be Python's numbers."""
    if (read := read_of(facts, node)) is not None:
        return {node: read}
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        return reads_in(facts, node.expression)
    if type(node) is cst.BinaryOperation and type(node.operator) in _ARITHMETIC:
        left, right = reads_in(facts, node.left), reads_in(facts, node.right)
        if left is None or right is None:
            return None
        # A tensor of integers overflows, and takes no negative exponent.
        is_int_power = type(node.operator) is cst.Power and term_types(facts, node, left | right) != FLOAT
        return None if is_int_power and (left or right) else left | right
    if any(last_name(part) == "item" or read_of(facts, part) for part in descendants(node) if type(part) is cst.Call):
        return None
    value = facts.value(node)
    if may_be_no_python_number(facts, node):
        return None
    # A field of a batch that has been moved is as often its size as a tensor.
    is_field = type(node) is cst.Attribute and value.kind is Kind.MAYBE
    return {} if value.kind in (Kind.NUMBER, Kind.UNKNOWN) or is_field else None


def may_be_no_python_number(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file shows that it may be a tensor or one of NumPy's scalars, whose type a total would take."""
    if facts.value(node).kind is not Kind.NUMBER and any(
        facts.value(part).kind is Kind.ARRAY for part in ancestry(facts, node)
    ):
        return True
    stored = attribute_values(facts).get(node.attr.value, []) if type(node) is cst.Attribute else []
    for each in (*alternatives(facts, node), *stored):
        call = facts.call(each)
        is_reduced = call is not None and call.receiver is not None and call.name in ops.REDUCTIONS
        if is_reduced or facts.value(each).kind is Kind.TENSOR or (call and call.qualified.startswith("numpy.")):
            return True
    return False


def _factors(node: cst.BaseExpression, reads: Reads) -> list[cst.BaseExpression]:
    """The operands of a term, other than its reads."""
    if type(node) is cst.UnaryOperation:
        return _factors(node.expression, reads)
    if type(node) is cst.BinaryOperation:
        return _factors(node.left, reads) + _factors(node.right, reads)
    return [] if node in reads else [node]


def assumed_numbers(facts: Facts, term: cst.BaseExpression, reads: Reads) -> list[str]:
    unproved = (node for node in _factors(term, reads) if facts.value(node).kind is not Kind.NUMBER)
    return [f"{quoted(facts, node, 'each factor')} is a Python number" for node in unproved]


def term_types(facts: Facts, node: cst.BaseExpression, reads: Reads) -> Types:
    """The Python types that a term has while its tensors are still read as numbers."""
    if (read := reads.get(node)) is not None:
        return read_types(facts, read)
    if type(node) is cst.UnaryOperation:
        return term_types(facts, node.expression, reads)
    if type(node) is cst.BinaryOperation:
        return combined(term_types(facts, node.left, reads), node.operator, term_types(facts, node.right, reads))
    return number_types(facts, node)


def types_added(facts: Facts, update: Update) -> Types:
    return combined(INT, cst.Add(), term_types(facts, update.term, update.reads))


def widened(facts: Facts, read: NumberRead, cast: str) -> Text:
    """The tensor in place of the read. `cast` is the method that makes it as wide as Python's number, if any."""
    text, dtype = detached(facts, read), facts.value(read.tensor).dtype
    is_whole = gives_float(number_types(facts, read.tensor)) is False
    if read.call.name == "int" and not is_whole:
        text, dtype = text.then(".long()"), "int64"
    is_count = is_whole and getattr(facts.call(read.tensor), "name", "") == "sum"
    is_wide = not cast or dtypes.CAST_METHODS[cast] == ("int64" if is_count else dtype)
    return text.then("" if is_wide else f".{cast}()")


def on_device_term(facts: Facts, node: cst.BaseExpression, tensors: Mapping[cst.CSTNode, Text]) -> Text:
    """The term with these tensors in place of its reads."""
    if node in tensors:
        return tensors[node]
    if not any(part in tensors for part in descendants(node)):
        return written(facts, node)
    if type(node) is cst.UnaryOperation:
        return unary("-", on_device_term(facts, node.expression, tensors))
    assert isinstance(node, cst.BinaryOperation)
    left, right = (on_device_term(facts, side, tensors) for side in (node.left, node.right))
    return binary(left, SYMBOLS[type(node.operator)], right)
