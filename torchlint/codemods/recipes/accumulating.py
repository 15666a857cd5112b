"""`total += loss.item() * n` keeps its terms on the device, and reads them all at once after the loop.

A running total on the device would need float64 to stay accurate, and some devices have none. Python adds up the same
numbers as before, so the total keeps its type and its precision.
"""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.facts import Facts
from torchlint.analysis.sites import Loop
from torchlint.analysis.syntax import descendants, last_name
from torchlint.analysis.usage import uses
from torchlint.analysis.values import Kind, Role
from torchlint.codemods.proofs.edits import is_steady
from torchlint.codemods.proofs.effects import is_pure, is_scripted
from torchlint.codemods.proofs.numbers import constant
from torchlint.codemods.proofs.sources import definition, sole_binding
from torchlint.codemods.proofs.tensors import exact_rank, gives_same_type, is_likely_tensor, needs_no_grad
from torchlint.codemods.proofs.variables import is_bound_before, owner
from torchlint.codemods.recipes.deferring import deferrable_loop, is_same_place, needs_copy
from torchlint.codemods.rewrite import Rewrite, rewrite
from torchlint.codemods.writing.imports import is_builtin, spell
from torchlint.codemods.writing.lines import indented, insert_after, insert_before, replace_statement
from torchlint.codemods.writing.names import fresh_name, stem
from torchlint.codemods.writing.text import SYMBOLS, Text, binary, called, unary, written

_MAX_LISTS = 3


class _Update(NamedTuple):
    statement: cst.CSTNode
    store: cst.BaseExpression
    term: cst.BaseExpression
    symbol: str
    """`+` or `-`; empty for `append`."""


class _Column(NamedTuple):
    """One part of the term, of which the loop keeps a list."""

    node: cst.BaseExpression
    tensor: cst.BaseExpression | None
    """What is read, unless the part is a Python number already."""
    list_name: str
    item_name: str


def read_after_loop(facts: Facts, read: Call) -> Rewrite | None:
    update, torch = _update(facts, facts.tree.statement(read.node)), spell(facts, read.node, "torch")
    if (
        update is None
        or torch is None
        or is_scripted(facts, read.node)
        or not is_builtin(facts, read.node, "sum", "zip")
    ):
        return None
    loop = deferrable_loop(facts, update.store, lambda use: _commutes(facts, use, update))
    if loop is None or _is_timed(facts, loop) or not _holds_numbers(facts, update, loop):
        return None
    columns = _columns(facts, update, loop)
    if columns is None or not any(column.node is read.node for column in columns):
        return None
    names = [column.list_name for column in columns]
    appends = [f"{column.list_name}.append({_kept(facts, column, loop)})" for column in columns]
    before = insert_before(facts, loop.node, [f"{', '.join(names)} = {', '.join('[]' for _ in names)}"])
    during = replace_statement(facts, update.statement, appends)
    after = insert_after(
        facts, loop.node, indented(facts, f"if {names[0]}:", [_flush(facts, update, columns, torch.name)])
    )
    if before is None or during is None or after is None:
        return None
    assumed = ["each value is a tensor of one shape, on one device", "no exception ends the loop"]
    return rewrite(
        "Keep the terms on the device, and read them after the loop", [*torch.imports, before, during, after], assumed
    )


def _update(facts: Facts, statement: cst.CSTNode) -> _Update | None:
    if type(statement) is cst.AugAssign and type(statement.operator) in (cst.AddAssign, cst.SubtractAssign):
        return _Update(statement, statement.target, statement.value, SYMBOLS[type(statement.operator)])
    if type(statement) is cst.Assign and len(statement.targets) == 1 and type(statement.value) is cst.BinaryOperation:
        store, value = statement.targets[0].target, statement.value
        if type(value.operator) in (cst.Add, cst.Subtract) and is_same_place(store, value.left):
            return _Update(statement, store, value.right, SYMBOLS[type(value.operator)])
        if type(value.operator) is cst.Add and is_same_place(store, value.right):
            return _Update(statement, store, value.left, "+")
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    if call is not None and call.name == "append" and call.receiver is not None and len(call.node.args) == 1:
        return None if call.unpacks_args or not call.args else _Update(statement, call.receiver, call.args[0], "")
    return None


def _commutes(facts: Facts, use: cst.BaseExpression, update: _Update) -> bool:
    """Whether this use is the update's own, or another addition to the same total."""
    other = _update(facts, facts.tree.statement(use))
    if other is None or facts.tree.contains(other.term, use) or not is_same_place(other.store, use):
        return False
    return other.statement is update.statement or bool(update.symbol and other.symbol)


def _is_timed(facts: Facts, loop: Loop) -> bool:
    """A clock in the loop may rely on the read to wait for the device."""
    return any(facts.value(call.node).role is Role.CLOCK for call in facts.calls_in(loop)) or any(
        _is_timed(facts, inner) for inner in facts.loops_in(loop)
    )


def _holds_numbers(facts: Facts, update: _Update, loop: Loop) -> bool:
    """Whether the store is a number, or a list that has no other name yet. Another name would see it lag."""
    store = update.store
    if update.symbol:
        return facts.value(store).kind in (Kind.NUMBER, Kind.UNKNOWN)
    target = sole_binding(facts, store)
    if target is None or type(made := definition(facts, store)) is not cst.List:
        return False
    statement = facts.tree.statement(target)
    if facts.tree.statement(made) is not statement or len(getattr(statement, "targets", ())) > 1:
        return False
    return not uses(
        facts, owner(facts, store), target.value, facts.tree.last(statement) + 1, facts.tree.order(loop.node)
    )


def _columns(facts: Facts, update: _Update, loop: Loop) -> list[_Column] | None:
    parts = _varying_parts(facts, update.term, loop)
    if parts is None or len(parts) > _MAX_LISTS:
        return None
    total = stem(facts, update.store, "total")
    columns: list[_Column] = []
    for position, part in enumerate(parts):
        tensor = _read_tensor(facts, part)
        role = "term" if tensor is not None else "weight"
        meaning = (update.statement, position)
        list_name = fresh_name(facts, part, f"{total}_{role}s", meaning)
        earlier = sum(column.item_name.startswith(role) for column in columns)
        item_name = fresh_name(facts, part, f"{role}_{earlier + 1}" if earlier else role, role)
        if list_name is None or item_name is None:
            return None
        columns.append(_Column(part, tensor, list_name, item_name))
    return columns


def _varying_parts(facts: Facts, node: cst.BaseExpression, loop: Loop) -> list[cst.BaseExpression] | None:
    """The reads in an arithmetic expression, and the numbers beside them that will be gone after the loop."""
    if _read_tensor(facts, node) is not None:
        return [node]
    if any(_reads_tensor(facts, part) for part in descendants(node)):
        if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
            return _varying_parts(facts, node.expression, loop)
        if type(node) is not cst.BinaryOperation:
            return None
        left, right = _varying_parts(facts, node.left, loop), _varying_parts(facts, node.right, loop)
        return None if left is None or right is None else left + right
    if facts.value(node).kind not in (Kind.NUMBER, Kind.UNKNOWN):
        return None
    return [] if _outlasts(facts, node, loop) else [node]


def _outlasts(facts: Facts, node: cst.BaseExpression, loop: Loop) -> bool:
    parts = list(descendants(node))
    if any(type(part) in (cst.Call, cst.Attribute, cst.Subscript) for part in parts):
        return constant(facts, node) is not None
    is_bound = all(is_bound_before(facts, part, loop.node) for part in parts if type(part) is cst.Name)
    return (
        is_bound
        and is_pure(facts, node)
        and is_steady(facts, node, facts.tree.order(loop.node), facts.tree.last(loop.node))
    )


def _is_read(call: Call | None) -> bool:
    if call is None:
        return False
    if call.qualified in ("builtins.float", "builtins.int"):
        return len(call.node.args) == len(call.args) == 1
    return call.name == "item" and call.receiver is not None and not call.node.args


def _reads_tensor(facts: Facts, node: cst.CSTNode) -> bool:
    call = facts.call(node)
    return call is not None and _is_read(call) and facts.value(call.subject).tensor_like


def _read_tensor(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    call = facts.call(node)
    tensor = call.subject if call is not None and _is_read(call) else None
    return tensor if tensor is not None and is_likely_tensor(facts, tensor) else None


def _kept(facts: Facts, column: _Column, loop: Loop) -> Text:
    tensor = column.tensor
    if tensor is None:
        return written(facts, column.node)
    # An element of a larger tensor would keep all of it alive.
    copies = needs_copy(facts, tensor, loop) or type(definition(facts, tensor)) is cst.Subscript
    is_detached = needs_no_grad(facts, tensor) and (facts.call(tensor) is not None or copies)
    return written(facts, tensor).then("" if is_detached else ".detach()").then(".clone()" if copies else "")


def _flush(facts: Facts, update: _Update, columns: list[_Column], torch: str) -> str:
    lists = [_values(facts, column, torch) for column in columns]
    term = _term(facts, update.term, {id(column.node): column for column in columns}).code
    if term == columns[0].item_name:
        values = lists[0]
    else:
        rows = lists[0] if len(lists) == 1 else f"zip({', '.join(lists)})"
        values = f"{term} for {', '.join(column.item_name for column in columns)} in {rows}"
    store = written(facts, update.store)
    if not update.symbol:
        return f"{store}.extend({values})"
    return f"{store} {update.symbol}= sum({values})"


def _values(facts: Facts, column: _Column, torch: str) -> str:
    if column.tensor is None:
        return column.list_name
    return f"{torch}.stack({column.list_name}){'' if exact_rank(facts, column.tensor) == 0 else '.flatten()'}.tolist()"


def _term(facts: Facts, node: cst.BaseExpression, columns: dict[int, _Column]) -> Text:
    column = columns.get(id(node))
    if column is not None:
        converts = column.tensor is not None and not gives_same_type(facts, last_name(node), column.tensor)
        return called(last_name(node), column.item_name) if converts else Text(column.item_name)
    if type(node) is cst.BinaryOperation:
        return binary(_term(facts, node.left, columns), SYMBOLS[type(node.operator)], _term(facts, node.right, columns))
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        return unary("-", _term(facts, node.expression, columns))
    return written(facts, node)
