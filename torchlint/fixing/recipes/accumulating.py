"""`total += loss.item() * n` keeps its terms on the device, and reads them all at once after the loop.

A running total on the device would need float64 to stay accurate, and some devices have none. Python adds up the same
numbers as before, so the total keeps its type and its precision.
"""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, insert_after, insert_before, remove, replace_statement
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import SYMBOLS, Text, binary, called, unary, written
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.effects import is_pure, is_scripted
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.tensors import exact_rank, gives_same_type, is_likely_tensor, needs_no_grad
from torchlint.fixing.recipes.deferring import deferrable_loop, is_same_place, needs_copy
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.semantic.bindings.sources import definition, single_use, sole_binding
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import is_bound_before, owner, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.model.values import Kind, Role
from torchlint.syntax.nodes import descendants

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
    read: Call | None
    """None for a part that is a Python number already."""
    list_name: str
    item_name: str


def read_after_loop(facts: Facts, read: Call) -> Rewrite | None:
    statement, removals = _user(facts, read)
    update, torch = _update(facts, statement), spell(facts, read.node, "torch")
    if (
        update is None
        or torch is None
        or is_scripted(facts, statement)
        or not is_builtin(facts, statement, "sum", "zip")
    ):
        return None
    loop = deferrable_loop(facts, update.store, _commutes)
    if loop is None or _is_timed(facts, loop) or not _holds_numbers(facts, update, loop):
        return None
    columns = _columns(facts, update, loop)
    if columns is None or not any(column.read is read for column in columns):
        return None
    if sum(column.read is not None and column.read.node is not column.node for column in columns) != len(removals):
        return None  # Another read would stay in its variable.
    names = [column.list_name for column in columns]
    appends = [f"{column.list_name}.append({_kept(facts, column, loop)})" for column in columns]
    flush = indented(facts, f"if {names[0]}:", [_flush(facts, update, columns, torch.name)])
    before = insert_before(facts, loop.node, [f"{', '.join(names)} = {', '.join('[]' for _ in names)}"])
    during, after = replace_statement(facts, statement, appends), insert_after(facts, loop.node, flush)
    if before is None or during is None or after is None:
        return None
    edits = [*torch.imports, before, *removals, during, after]
    assumed = ["the values are tensors on one device", "no exception ends the loop"]
    group = f"totals of {facts.tree.order(loop.node)}"
    return rewrite("Keep the terms on the device, and read them after the loop", edits, assumed, group)


def _user(facts: Facts, read: Call) -> tuple[cst.CSTNode, list[Replacement]]:
    """The statement that uses the read: its own, or the next after `name = read`, which then goes."""
    statement = facts.tree.statement(read.node)
    target = statement.targets[0].target if type(statement) is cst.Assign and statement.value is read.node else None
    found = readers(facts, target) if type(target) is cst.Name else []
    if len(found) == 1 and _read_of(facts, found[0]) is read and (removal := remove(facts, statement)) is not None:
        return facts.tree.statement(found[0]), [removal]
    return statement, []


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


def _commutes(facts: Facts, found: list[cst.BaseExpression]) -> bool:
    """Whether these uses of a store are all additions to it, or are one `append`."""
    updates = [_update(facts, facts.tree.statement(use)) for use in found]
    return all(
        update is not None
        and is_same_place(update.store, use)
        and not facts.tree.contains(update.term, use)
        and (update.symbol or len(found) == 1)
        for use, update in zip(found, updates, strict=True)
    )


@remembered()
def _is_timed(facts: Facts, loop: Loop) -> bool:
    """A clock in the loop may rely on the read to wait for the device."""
    reads_clock = any(facts.value(call.node).role is Role.CLOCK for call in facts.calls_in(loop))
    return reads_clock or any(_is_timed(facts, inner) for inner in facts.loops_in(loop))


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
        read = _read_of(facts, part)
        role = "weight" if read is None else "term"
        wanted = f"{total}_{role}s" if update.symbol or read is None else f"{total}_on_device"
        list_name = fresh_name(facts, part, wanted, (update.statement, position))
        earlier = sum(column.item_name.startswith(role) for column in columns)
        item_name = fresh_name(facts, part, f"{role}_{earlier + 1}" if earlier else role, (role, earlier))
        if list_name is None or item_name is None:
            return None
        columns.append(_Column(part, read, list_name, item_name))
    return columns


def _varying_parts(facts: Facts, node: cst.BaseExpression, loop: Loop) -> list[cst.BaseExpression] | None:
    """The reads in an arithmetic expression, and the numbers beside them that will be gone after the loop."""
    if _read_of(facts, node) is not None:
        return [node]
    if any(_read_of(facts, part) for part in descendants(node)):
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


def _read_of(facts: Facts, node: cst.CSTNode) -> Call | None:
    """The `.item()`, `float()` or `int()` of a tensor that the node is, or that the line before it assigned to it."""
    earlier = single_use(facts, node) if type(node) is cst.Name else None
    if earlier is not None:
        start = facts.tree.last(earlier) + 1
        is_next = facts.tree.nodes[start] is facts.tree.parent(statement := facts.tree.statement(node))
        if not is_next or not is_steady(facts, earlier.value, start, facts.tree.last(statement) - 1):
            return None
        node = earlier.value
    call = facts.call(node)
    if call is None or len(call.operands) != 1 or call.keywords or call.unpacks_args:
        return None
    is_read = call.qualified in ("builtins.float", "builtins.int") or (call.name == "item" and not call.args)
    return call if is_read and is_likely_tensor(facts, _tensor(facts, call)) else None


def _tensor(facts: Facts, read: Call) -> cst.BaseExpression:
    """What is read, from before any `.detach()` and `.cpu()`."""
    node = read.operands[0]
    while (step := facts.call(node)) and step.op in ("detach", "cpu") and step.receiver and not step.node.args:
        node = step.receiver
    return node


def _kept(facts: Facts, column: _Column, loop: Loop) -> Text:
    if column.read is None:
        return written(facts, column.node)
    tensor = _tensor(facts, column.read)
    # An element of a larger tensor would keep all of it alive.
    copies = needs_copy(facts, tensor, loop) or type(definition(facts, tensor)) is cst.Subscript
    is_detached = needs_no_grad(facts, tensor) and (facts.call(tensor) is not None or copies)
    kept = written(facts, tensor).then("" if is_detached else ".detach()")
    return kept.then("" if exact_rank(facts, tensor) == 0 else ".squeeze()").then(".clone()" if copies else "")


def _flush(facts: Facts, update: _Update, columns: list[_Column], torch: str) -> str:
    lists = [f"{torch}.stack({column.list_name}).tolist()" if column.read else column.list_name for column in columns]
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


def _term(facts: Facts, node: cst.BaseExpression, columns: dict[int, _Column]) -> Text:
    column = columns.get(id(node))
    if column is not None:
        read = column.read
        if read is None or gives_same_type(facts, read.name, _tensor(facts, read)):
            return Text(column.item_name)
        return called(read.name, column.item_name)
    if type(node) is cst.BinaryOperation:
        return binary(_term(facts, node.left, columns), SYMBOLS[type(node.operator)], _term(facts, node.right, columns))
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Minus:
        return unary("-", _term(facts, node.expression, columns))
    return written(facts, node)
