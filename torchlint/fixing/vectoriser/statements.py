"""Runs the statements of a nest for all iterations at once, and writes each as a line of whole-tensor code."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin
from torchlint.fixing.editing.lines import indented
from torchlint.fixing.editing.text import SYMBOLS, Precedence, Text, written
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.vectoriser.accesses import is_diagonal, sliced
from torchlint.fixing.vectoriser.appends import run_append
from torchlint.fixing.vectoriser.axes import Axis, Refusal, Rest
from torchlint.fixing.vectoriser.batched import Batched, aligned, arithmetic
from torchlint.fixing.vectoriser.bounds import loop_axis
from torchlint.fixing.vectoriser.dependence import TensorAccess
from torchlint.fixing.vectoriser.expressions import access_of, choose, condition, evaluate, only_where
from torchlint.fixing.vectoriser.nest import Nest, Temporary
from torchlint.fixing.vectoriser.rows import store_in_rows
from torchlint.fixing.vectoriser.sums import summed
from torchlint.knowledge import dtypes
from torchlint.semantic.bindings.sources import single_use
from torchlint.semantic.bindings.uses import uses_under
from torchlint.semantic.bindings.variables import is_private, last_certain, owner, readers
from torchlint.syntax.nodes import int_literal, last_name, path, shape_key, small_statements
from torchlint.values import Kind

_IN_PLACE = {"+": "add_", "-": "sub_", "*": "mul_", "/": "div_"}
_NOTHING = Batched(Text("0"), is_python=True)


class _Assignment(NamedTuple):
    target: cst.BaseExpression
    symbol: str
    """The operator that combines the target with the value, if any."""
    value: cst.BaseExpression
    is_in_place: bool


def run_loop(nest: Nest, loop: cst.For) -> Axis:
    if loop.orelse is not None:
        raise Refusal("the loop has an `else`")
    axis, variables = loop_axis(nest, loop)
    nest.temporaries.update(variables)
    with nest.inside(axis, variables):
        _run_block(nest, loop.body)
    return axis


def _run_block(nest: Nest, block: cst.BaseSuite) -> None:
    for statement in small_statements(block):
        if type(statement) is cst.For:
            run_loop(nest, statement)
        elif type(statement) is cst.If:
            (_run_if if nest.varies(statement.test) else _run_option)(nest, statement)
        elif type(statement) is cst.Expr:
            run_append(nest, statement)
        elif type(statement) is not cst.Pass and not _names_place(nest, statement):
            assignment = _assignment(statement)
            _assign(nest, assignment, evaluate(nest, assignment.value))


def _names_place(nest: Nest, statement: cst.CSTNode) -> bool:
    """Whether it reads a number only for the next statement to index with."""
    facts, assignment = nest.facts, _assignment(statement)
    is_read = last_name(assignment.value) in ("item", "int") and type(assignment.value) is cst.Call
    reads = readers(facts, assignment.target) if is_read and type(assignment.target) is cst.Name else []
    if len(reads) != 1 or single_use(facts, reads[0]) is not statement:
        return False
    is_next = facts.tree.nodes[facts.tree.last(statement) + 1] is facts.tree.parent(facts.tree.statement(reads[0]))
    if not is_next or type(facts.tree.parent(reads[0])) not in (cst.Index, cst.Slice):
        return False
    nest.named_places[reads[0]] = assignment.value
    nest.temporaries.add(reads[0].value)
    return True


def _run_option(nest: Nest, statement: cst.If) -> None:
    """`if bias is not None:` stays as it is, around whole-tensor lines that only update what is there."""
    test, before, start = statement.test, dict(nest.meanings), len(nest.lines)
    is_identity = type(test) is cst.Comparison and all(
        type(each.operator) in (cst.Is, cst.IsNot) and path(test.left) and path(each.comparator)
        for each in test.comparisons
    )
    if not is_identity or statement.orelse is not None:
        raise Refusal("the test is the same in every iteration")
    if not all(isinstance(each, (cst.Assign, cst.AugAssign)) for each in small_statements(statement.body)):
        raise Refusal("a branch does more than assign")
    _run_block(nest, statement.body)
    for name, new in nest.meanings.items():
        old = before.get(name)
        if new is not old and not (isinstance(old, Temporary) and isinstance(new, Temporary) and _are_alike(old, new)):
            raise Refusal("a variable's shape hangs on the test")
    nest.lines[start:] = indented(nest.facts, f"if {written(nest.facts, test)}:", nest.lines[start:] or ["pass"])


def _are_alike(old: Temporary, new: Temporary) -> bool:
    first, second = ((each.term.text, each.term.dims, each.term.is_python, each.term.base) for each in (old, new))
    return first == second


def _assignment(statement: cst.CSTNode) -> _Assignment:
    if type(statement) is cst.AugAssign and type(statement.operator) in SYMBOLS:
        return _Assignment(statement.target, SYMBOLS[type(statement.operator)], statement.value, True)
    if type(statement) is not cst.Assign or len(statement.targets) > 1:
        raise Refusal("the statement is not an assignment")
    target, value = statement.targets[0].target, statement.value
    if type(value) is cst.BinaryOperation and type(value.operator) in (cst.Add, cst.Subtract):
        if shape_key(value.left) == shape_key(target):
            return _Assignment(target, SYMBOLS[type(value.operator)], value.right, False)
        if shape_key(value.right) == shape_key(target) and type(value.operator) is cst.Add:
            return _Assignment(target, "+", value.left, False)
    return _Assignment(target, "", value, False)


def _run_if(nest: Nest, statement: cst.If) -> None:
    """Branches that each assign the same target are one assignment of a `where`."""
    first = _assignment(_only(statement.body))
    counts = first.symbol == "+" and type(first.target) is cst.Name and int_literal(first.value) == 1
    if counts and statement.orelse is None:
        value = replace(condition(nest, statement.test), is_python=True)
    else:
        value = _chosen(nest, statement, first)
    tensors = (part for part in nest.facts.tree.under(statement.body) if isinstance(part, cst.Subscript))
    if not _is_complete(statement) and any(
        part is not first.target and not needs_no_grad(nest.facts, part) for part in tensors
    ):
        nest.assumed.append("the result may need grad even if the test never holds")
    is_stored = type(first.target) is cst.Subscript and not _is_complete(statement)
    if is_stored and not needs_no_grad(nest.facts, first.target):
        nest.assumed.append("autograd allows the store even if the test never holds")
    _assign(nest, first, value, is_sometimes=not _is_complete(statement))


def _only(block: cst.BaseSuite) -> cst.CSTNode:
    statements = small_statements(block)
    if len(statements) != 1:
        raise Refusal("a branch does several things")
    return statements[0]


def _is_complete(statement: cst.If) -> bool:
    return _is_complete(statement.orelse) if type(statement.orelse) is cst.If else statement.orelse is not None


def _chosen(nest: Nest, branch: cst.If | cst.Else | None, first: _Assignment) -> Batched:
    if branch is None:
        if first.symbol and first.symbol not in "+-":
            return Batched(Text("1"), is_python=True)
        return _NOTHING if first.symbol else evaluate(nest, first.target)
    own = _assignment(_only(branch.body))
    if own.symbol != first.symbol or shape_key(own.target) != shape_key(first.target):
        raise Refusal("the branches assign different things")
    if isinstance(branch, cst.Else):
        return evaluate(nest, own.value)
    test = condition(nest, branch.test)
    with only_where(nest, test, branch.body, *filter(None, [branch.orelse])):
        if type(first.target) is cst.Subscript:
            sliced(nest, access_of(nest, first.target))  # The test may be what keeps the target in range.
        return choose(nest, test, evaluate(nest, own.value), _chosen(nest, branch.orelse, first))


def _assign(nest: Nest, assignment: _Assignment, value: Batched, is_sometimes: bool = False) -> None:
    target = assignment.target
    if type(target) is cst.Subscript and store_in_rows(nest, target, assignment.symbol, value):
        return None
    if type(target) is cst.Subscript:
        return _store(nest, access_of(nest, target), assignment, value)
    if type(target) is not cst.Name:
        raise Refusal("the target is neither a variable nor an element")
    meaning = nest.meanings.get(target.value)
    if isinstance(meaning, TensorAccess) and assignment.is_in_place:
        return _store(nest, meaning, assignment, value)
    if isinstance(meaning, (TensorAccess, Axis)):
        raise Refusal("the loop's variable is assigned")
    if meaning is None and assignment.symbol:
        return _add_to_total(nest, target, assignment, value, is_sometimes)
    if meaning is not None and assignment.symbol:
        value = _updated(nest, target.value, meaning, assignment, value)
    elif meaning is not None and meaning.depth < len(nest.loops):
        raise Refusal("a variable keeps the last iteration's value")
    elif isinstance(nest.meanings.get(path(assignment.value) or ""), Temporary):
        raise Refusal("two variables would share one tensor")
    return _define(nest, target.value, value, len(nest.loops) if meaning is None else meaning.depth)


def _define(nest: Nest, name: str, value: Batched, depth: int) -> None:
    nest.temporaries.add(name)
    if value.base is not None and path(value.base):
        # A view is read whenever the variable is, so nothing may write to its tensor.
        nest.refer(TensorAccess(value.base))
    if not (value.is_number and value.text.code.replace(".", "", 1).isdigit()):
        nest.lines.append(f"{name} = {value.text}")
        value = replace(value, text=Text(name), factors=())
    nest.meanings[name] = Temporary(value, depth)


def _updated(nest: Nest, name: str, old: Temporary, assignment: _Assignment, change: Batched) -> Batched:
    """A temporary after `+=` and its kin. In loops inside its own, it can only add up."""
    if assignment.is_in_place and old.term.base is not None and not old.term.is_python:
        raise Refusal("the update goes through to a tensor")
    over = nest.loops[old.depth :]
    if over:
        _check_only_adds_up(nest, name, assignment, len(over))
    change = summed(nest, change, over)
    is_zero = old.term.text.code == "0" or (old.term.text.code in ("0.0", "0.") and change.is_floating)
    return change if over and is_zero and assignment.symbol == "+" else arithmetic(old.term, assignment.symbol, change)


def _check_only_adds_up(nest: Nest, name: str, assignment: _Assignment, loops: int) -> None:
    """Nothing in the innermost `loops` loops may see a partial sum."""
    tree = nest.facts.tree
    outermost = list(tree.around(assignment.target, cst.For))[loops - 1]
    for use in uses_under(nest.facts, outermost, name):
        other = _assignment(tree.statement(use.node))
        if other.symbol not in ("+", "-") or path(other.target) != name or tree.contains(other.value, use.node):
            raise Refusal("a partial result is read")


def _add_to_total(nest: Nest, total: cst.Name, assignment: _Assignment, change: Batched, is_sometimes: bool) -> None:
    """For a variable from before the nest, which is a sum over all its loops."""
    facts, name = nest.facts, total.value
    _check_only_adds_up(nest, name, assignment, len(nest.loops))
    start = facts.value(last_certain(facts, name, nest.node))
    if not (start.tensor_like or start.kind is Kind.NUMBER):
        raise Refusal("the total is neither a number nor a tensor")
    if assignment.is_in_place and start.tensor_like:
        nest.refer(TensorAccess(total), is_write=True)
    update = f"{name} {assignment.symbol}=" if assignment.is_in_place else f"{name} = {name} {assignment.symbol}"
    if change.is_python:
        if set(change.dims) != set(nest.loops) or not is_builtin(facts, total, "sum", "int"):
            raise Refusal("the term does not span the loops")
        if (is_sometimes or nest.mixes_types) and change.is_floating and start.dtype != dtypes.FLOAT:
            raise Refusal("the total may have stayed an int")
        if nest.strays_from_python:
            raise Refusal("the terms may not be the numbers that Python made")
        nest.lines.append(f"{update} {_python_sum(change)}")
        return
    if nest.of_scalars or (is_sometimes and not start.tensor_like):
        raise Refusal("the total's shape or type is not certain")
    change = summed(nest, change, nest.loops)
    result = aligned(change, change.own_dims)
    line = f"{update} {result if assignment.is_in_place else result.at(Precedence.PRODUCT)}"
    # Where a loop does not run, the total stays as it is: a Python number, or a tensor of another shape.
    tests = [axis.test for axis in nest.loops if not axis.has_items]
    nest.lines += indented(facts, f"if {' and '.join(tests)}:", [line]) if tests else [line]


def _python_sum(change: Batched) -> str:
    if change.dtypes == {"bool"}:
        return str(change.text.then(".sum().item()"))
    return f"sum({change.text.then('.tolist()' if len(change.dims) == 1 else '.flatten().tolist()')})"


def _store(nest: Nest, access: TensorAccess, assignment: _Assignment, value: Batched) -> None:
    facts, target = nest.facts, sliced(nest, access)
    if nest.of_scalars and nest.rank(access.tensor) is None and not is_diagonal(access):
        raise Refusal("nothing shows that the values are single elements")
    nest.refer(access, is_write=True)
    if assignment.symbol:
        nest.places.add(facts.value(access.tensor).place)
    over = [axis for axis in nest.loops if axis not in target.dims]
    if over and assignment.symbol not in ("+", "-"):
        raise Refusal("several iterations write one element")
    if assignment.symbol and not target.is_floating and value.is_floating and (over or not assignment.is_in_place):
        if over:
            raise Refusal("each partial sum is cut to an integer")
        value, assignment = arithmetic(target, assignment.symbol, value), assignment._replace(symbol="")
    elif assignment.symbol and not (facts.value(access.tensor).dtype or over or assignment.is_in_place):
        # In place, a tensor of integers would refuse a float.
        value, assignment = arithmetic(target, assignment.symbol, value), assignment._replace(symbol="")
    if value.is_python and value.dims and value.is_floating and "float64" in target.dtypes - value.dtypes:
        raise Refusal("Python's floats would pass through float32")
    value = summed(nest, value, over)
    if value.dims and not value.own_dims and any(isinstance(dim, Rest) for dim in target.dims):
        raise Refusal("the target's rank is not known")
    place = target.text.code
    if is_diagonal(access):
        method = _IN_PLACE.get(assignment.symbol) or ("fill_" if value.is_number else "copy_")
        nest.lines.append(f"{place}.{method}({aligned(value, target.dims)})")
        return
    if path(access.tensor) == place and not (assignment.symbol and is_private(facts, owner(facts, nest.node), place)):
        place += "[:]"
    nest.lines.append(f"{place} {assignment.symbol}= {aligned(value, target.dims)}")
