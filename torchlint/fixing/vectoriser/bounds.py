"""Reads a loop's header as an axis, and an int expression as a counter plus an offset."""

from __future__ import annotations

from dataclasses import replace

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin
from torchlint.fixing.editing.text import Precedence, written
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.linear import Linear
from torchlint.fixing.proofs.numbers import is_count, may_be_negative, shape_entry
from torchlint.fixing.proofs.sizes import extent, size
from torchlint.fixing.vectoriser.axes import ZERO, Axis, Quantity, Refusal
from torchlint.fixing.vectoriser.dependence import Counter, TensorAccess
from torchlint.fixing.vectoriser.nest import Meaning, Nest
from torchlint.knowledge.ops import METADATA
from torchlint.semantic.bindings.sources import plain_elements, sole_binding
from torchlint.syntax.nodes import int_literal, path
from torchlint.values import Kind, Place


def loop_axis(nest: Nest, loop: cst.For | cst.CompFor) -> tuple[Axis, dict[str, Meaning]]:
    """The loop's axis, and what its variables stand for."""
    if loop.asynchronous is not None:
        raise Refusal("the loop is asynchronous")
    pairs = _pairs(nest, loop.target, loop.iter)
    ranges = [_range(nest, iterable) for _, iterable in pairs if iterable is not None]
    axis = replace(ranges[0], name=pairs[0][0], depth=len(nest.loops))
    if len(pairs) > 1:
        if any(other.start.proved.value != 0 or other.step > 1 or other.runs_backwards for other in ranges):
            raise Refusal("the variables do not move together")
        if any(other.stop.proved != axis.stop.proved for other in ranges):
            raise Refusal("`zip` may stop at the shorter one")
    variables: dict[str, Meaning] = {}
    for name, iterable in pairs:
        whole = None if iterable is None or _is_range(nest, iterable) else leading_access(nest, iterable)
        variables[name] = axis if whole is None else TensorAccess(whole.tensor, (*whole.indices, Counter(axis, ZERO)))
    return axis, variables


def affine(nest: Nest, node: cst.BaseExpression) -> Counter | Quantity | None:
    """None for an expression that is not an int of this form."""
    if type(node) is cst.Name and isinstance(axis := nest.meanings.get(node.value), Axis):
        return Counter(axis, ZERO)
    if type(node) is cst.BinaryOperation and type(node.operator) in (cst.Add, cst.Subtract):
        left, right = affine(nest, node.left), affine(nest, node.right)
        if isinstance(right, Counter) and type(node.operator) is cst.Add:
            left, right = right, left
        if left is None or not isinstance(right, Quantity):
            return None
        right = right if type(node.operator) is cst.Add else right * -1
        return left._replace(offset=left.offset + right) if isinstance(left, Counter) else left + right
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Multiply and nest.varies(node):
        for factor, other in ((int_literal(node.left), node.right), (int_literal(node.right), node.left)):
            if factor is not None and factor > 0 and isinstance(counter := affine(nest, other), Counter):
                return Counter(counter.axis, counter.offset * factor, counter.scale * factor)
    return _quantity(nest, node)


def leading_access(nest: Nest, node: cst.BaseExpression) -> TensorAccess:
    """A tensor from outside the nest, or a part of one that counters and ints pick from its first dimensions."""
    if type(node) is cst.Name and isinstance(meaning := nest.meanings.get(node.value), TensorAccess):
        return meaning
    if type(node) is cst.Subscript:
        whole, parts = leading_access(nest, node.value), [part.slice for part in node.slice]
        found = [affine(nest, part.value) if type(part) is cst.Index else None for part in parts]
        if None not in found:
            return TensorAccess(whole.tensor, (*whole.indices, *(index for index in found if index is not None)))
    elif path(node) is not None and not nest.varies(node):
        if is_likely_tensor(nest.facts, node):
            return TensorAccess(node)
        if _is_bare_parameter(nest, node):
            nest.assumed.append(f"`{path(node)}` is a tensor")
            return TensorAccess(node)
    raise Refusal("something other than a tensor is taken apart")


def _is_bare_parameter(nest: Nest, node: cst.BaseExpression) -> bool:
    """Whether it is a parameter with no annotation, for which the file passes nothing else than tensors."""
    facts, target = nest.facts, sole_binding(nest.facts, node)
    parameter = target and facts.tree.parent(target)
    if type(parameter) is not cst.Param or parameter.annotation is not None or parameter.star:
        return False
    kinds = (Kind.UNKNOWN, Kind.MAYBE, Kind.TENSOR, Kind.NONE)
    values = [facts.value(source) for source in (node, *alternatives(facts, node))]
    return all(value.kind in kinds and value.place is not Place.HOST for value in values)


def check_not_negative(nest: Nest, quantity: Quantity, axis: Axis) -> None:
    """A negative index counts from the end, and a negative bound makes an empty range but not an empty slice."""
    linear = quantity.proved
    if any(factor < 0 for factor in linear.terms.values()) or (not linear.terms and linear.constant < 0):
        raise Refusal("an index may be negative")
    if linear.constant < 0 and axis.depth == 0 and type(nest.node) is cst.For:
        nest.may_raise = True
    elif linear.constant < 0:
        nest.assumed.append(f"`{quantity}` is not negative")


def _pairs(
    nest: Nest, target: cst.BaseExpression, iterable: cst.BaseExpression
) -> list[tuple[str, cst.BaseExpression | None]]:
    """Each variable with what it runs over. None stands for the counter of `enumerate`."""
    call, parts = nest.facts.call(iterable), plain_elements(target)
    if type(target) is cst.Name:
        return [(target.value, iterable)]
    if call is not None and parts and not call.unpacks_args and call.keywords.keys() <= {"strict"}:
        if call.qualified == "builtins.zip" and len(parts) == len(call.args):
            return [pair for part, given in zip(parts, call.args, strict=True) for pair in _pairs(nest, part, given)]
        if call.qualified == "builtins.enumerate" and (len(parts), len(call.args)) == (2, 1):
            if type(parts[0]) is cst.Name:
                return [(parts[0].value, None), *_pairs(nest, parts[1], call.args[0])]
            raise Refusal("the counter is not a variable")
    raise Refusal("the loop unpacks its elements")


def _is_range(nest: Nest, iterable: cst.BaseExpression) -> bool:
    call = nest.facts.call(iterable)
    if call is not None and call.qualified == "builtins.reversed" and len(call.args) == 1:
        return _is_range(nest, call.args[0])
    return call is not None and call.qualified == "builtins.range" and not call.unpacks_args


def _range(nest: Nest, iterable: cst.BaseExpression) -> Axis:
    call = nest.facts.call(iterable)
    if call is None or not _is_range(nest, iterable):
        return Axis("", 0, ZERO, _size(nest, leading_access(nest, iterable), 0))
    if call.name == "reversed":
        forwards = _range(nest, call.args[0])
        return replace(forwards, runs_backwards=not forwards.runs_backwards)
    given, step = call.args[:2], int_literal(call.args[2]) if len(call.args) == 3 else 1
    bounds = [bound for node in given if isinstance(bound := affine(nest, node), Quantity)]
    if not given or len(bounds) != len(given) or not step or step < -1:
        raise Refusal("the range is not known, or depends on another loop")
    start, stop = [ZERO, *bounds][-2:]
    if step == -1:
        start, stop = stop + Quantity.exactly(1), start + Quantity.exactly(1)
    length = (stop.proved - start.proved).value
    if length is not None and length <= 0:
        raise Refusal("the range is empty")
    if length is None and not all(int_literal(node) is not None or _is_plain_bound(nest, node) for node in given):
        raise Refusal("a bound may be negative")
    return Axis("", 0, start, stop, abs(step), step < 0)


def _is_plain_bound(nest: Nest, node: cst.BaseExpression) -> bool:
    """Whether a bound is no lower than a count less a literal, for all that the file shows."""
    if type(node) is cst.BinaryOperation and type(node.operator) in (cst.Add, cst.Subtract):
        if int_literal(node.right) is not None:
            return _is_plain_bound(nest, node.left)
        return type(node.operator) is cst.Add and all(_is_plain_bound(nest, part) for part in (node.left, node.right))
    return nest.varies(node) or is_count(nest.facts, node) or not may_be_negative(nest.facts, node)


def _size(nest: Nest, access: TensorAccess, dim: int) -> Quantity:
    facts, position = nest.facts, len(access.indices) + dim if dim >= 0 else dim
    name = path(access.tensor)
    code = f"len({name})" if position == 0 and is_builtin(facts, nest.node, "len") else f"{name}.shape[{position}]"
    return Quantity(Linear.of(code), size(facts, access.tensor, position))


def _quantity(nest: Nest, node: cst.BaseExpression) -> Quantity | None:
    facts, literal = nest.facts, int_literal(node)
    if literal is not None:
        return Quantity.exactly(literal)
    if nest.varies(node):
        entry = shape_entry(facts, node)
        return _size(nest, leading_access(nest, entry[0]), entry[1]) if entry is not None else None
    value = facts.value(node)
    if value.kind not in (Kind.NUMBER, Kind.UNKNOWN) or value.dtype == "bool" or not is_pure(facts, node):
        return None
    if any(_reads_values(nest, part) for part in facts.tree.under(node)):
        return None
    return Quantity(Linear.of(written(facts, node).at(Precedence.PRODUCT)), extent(facts, node))


def _reads_values(nest: Nest, node: cst.CSTNode) -> bool:
    """Whether this is a tensor of which more than the shape is asked."""
    facts, parent = nest.facts, nest.facts.tree.parent(node)
    if not facts.value(node).tensor_like or (type(parent) is cst.Attribute and parent.attr.value in METADATA):
        return False
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    return path(node) is not None and not (call is not None and call.qualified == "builtins.len")
