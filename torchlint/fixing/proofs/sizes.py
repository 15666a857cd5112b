"""Ranks, and sizes as sums of unknowns, so that two sizes can be proved equal."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.linear import Linear
from torchlint.fixing.proofs.numbers import constant, measured, shape_entry
from torchlint.fixing.proofs.tensors import exact_rank, rebuilds_tensors
from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, plain_elements, sole_binding, sources
from torchlint.semantic.bindings.variables import owner, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name, path
from torchlint.values import Kind

_SAME_SHAPE = ops.KEEPS_SHAPE | dtypes.CAST_METHODS.keys()


@query()
def extent(facts: Facts, node: cst.BaseExpression) -> Linear:
    """An int expression. Two that compare equal have the same value."""
    value = constant(facts, node)
    if type(value) is int:
        return Linear(value)
    node = definition(facts, node)
    if type(node) is cst.BinaryOperation and type(node.operator) in (cst.Add, cst.Subtract):
        left, right = extent(facts, node.left), extent(facts, node.right)
        return left + right if type(node.operator) is cst.Add else left - right
    entry = shape_entry(facts, sole_binding(facts, node) or node)
    if entry is not None and (facts.value(entry[0]).tensor_like or _keeps_its_size(facts, entry[0])):
        return size(facts, *entry)
    return Linear.of(sole_binding(facts, node) or node)


@query()
def size(facts: Facts, node: cst.BaseExpression, dim: int) -> Linear:
    """The size of a tensor's dimension."""
    if rebuilds_tensors(facts, owner(facts, node)):
        return Linear.of((node, dim))
    known = rank(facts, node)
    dim += known if dim < 0 and known else 0
    source = shape_source(facts, node)
    call = facts.call(source)
    sizes = _sizes(facts, call) if call is not None else None
    if sizes is not None and 0 <= dim < len(sizes):
        return extent(facts, sizes[dim])
    rows = plain_elements(call.argument(0)) if call is not None and call.op == "tensor" and dim == 0 else None
    return Linear.of((source, dim)) if rows is None else Linear(len(rows))


@query()
def shape_source(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression:
    """The earliest expression or binding that is proved to have the node's shape."""
    node = definition(facts, node)
    call = facts.call(node)
    if call is not None and call.op in _SAME_SHAPE and call.subject is not None:
        return shape_source(facts, call.subject)
    if call is not None and (call.op in ops.SIZED_FACTORIES or call.op.startswith("new_")) and len(call.args) == 1:
        like = measured(facts, call.args[0])
        if like is not None and facts.value(like).tensor_like:
            return shape_source(facts, like)
    if type(node) is cst.UnaryOperation:
        return shape_source(facts, node.expression)
    if type(node) is cst.BinaryOperation and type(node.operator) is not cst.MatrixMultiply:
        parts = [part for part in (node.left, node.right) if facts.value(part).kind is not Kind.NUMBER]
        shapes = {shape_source(facts, part) for part in parts}
        if len(shapes) == 1:
            return shapes.pop()
    return sole_binding(facts, node) or node


@query()
def rank(facts: Facts, node: cst.BaseExpression) -> int | None:
    """The rank, if it is proved, or is the same for all that the file passes or assigns."""
    known = exact_rank(facts, node)
    if known is not None or rebuilds_tensors(facts, owner(facts, node)):
        return known
    found = [source for source in sources(facts, node) if not _is_open_end(facts, source)]
    ranks = {_rank_of_source(facts, source) for source in found}
    return ranks.pop() if len(ranks) == 1 else None


def _is_open_end(facts: Facts, source: cst.BaseExpression) -> bool:
    """Whether this stands for the callers and subclasses in other files."""
    is_attribute = type(source) is cst.Attribute and (path(source) or "").startswith("self.")
    return is_attribute or type(facts.tree.parent(source)) is cst.Param or facts.value(source).kind is Kind.NONE


def _rank_of_source(facts: Facts, source: cst.BaseExpression) -> int | None:
    known, call = exact_rank(facts, source), facts.call(source)
    if known is not None:
        return known
    if call is not None and call.op in ops.FROM_DATA and call.args:
        return _nesting(call.args[0])
    if call is not None and call.op == "randint" and call.args and type(call.args[-1]) is cst.Tuple:
        return len(call.args[-1].elements)
    earlier = shape_source(facts, source)
    if earlier is source:
        return None
    return rank(facts, earlier) if type(facts.tree.parent(earlier)) is not cst.Param else _rank_passed(facts, source)


def _rank_passed(facts: Facts, source: cst.BaseExpression) -> int | None:
    """The rank of an expression that has the shape of the parameter in it."""
    root = shape_source(facts, source)
    reads = (part for part in facts.tree.under(source) if type(part) is cst.Name and shape_source(facts, part) is root)
    return next((rank(facts, read) for read in reads), None)


def _nesting(data: cst.BaseExpression) -> int | None:
    if type(data) is cst.List and data.elements:
        inner = _nesting(data.elements[0].value)
        return None if inner is None else inner + 1
    return 0 if isinstance(data, cst.BaseNumber) or int_literal(data) is not None else None


def _sizes(facts: Facts, call: Call) -> list[cst.BaseExpression] | None:
    """The expressions that give a factory's or a reshape's result its sizes."""
    op, given = call.op, call.args
    if call.unpacks_args or not given:
        return None
    if op in ("arange", "randperm"):
        return given if len(given) == 1 and facts.value(given[0]).dtype == dtypes.INT else None
    if op in ("linspace", "eye"):
        return given[2:3] if op == "linspace" else [given[0], given[-1]]
    if op in ("full", "new_full", "randint"):
        given = given[-1:] if op == "randint" else given[:1]
    elif op not in ops.SIZED_FACTORIES | (ops.NEW_FACTORIES & ops.TAKES_SIZES):
        return None
    if len(given) == 1 and isinstance(given[0], (cst.Tuple, cst.List)):
        return plain_elements(given[0])
    return given if len(given) > 1 or facts.value(given[0]).kind is Kind.NUMBER else None


def _keeps_its_size(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is a variable that has a shape, and so is no list that could grow."""
    target = sole_binding(facts, node)
    reads = readers(facts, target) if target is not None else []
    return any(last_name(facts.tree.parent(read)) in ("shape", "size", "device") for read in reads)
