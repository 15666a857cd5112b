"""Whether a mask has the shape of the tensor that it selects from.

`x[mask]` lines a mask up with the first dimensions, and broadcasting lines it up with the last. The two agree only
where the mask has as many dimensions as the tensor. It cannot have more, or the selection would raise.
"""

from __future__ import annotations

from collections.abc import Hashable

import libcst as cst

from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.tensors import exact_rank, rebuilds_tensors
from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.chains import makers
from torchlint.semantic.bindings.sources import assigned, sole_binding, sources
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, int_literal, path, shape_key
from torchlint.values import Kind

_KEEP_SHAPE = ops.KEEPS_SHAPE | dtypes.CAST_METHODS.keys()
_BROADCAST = ops.POINTWISE | {"masked_fill"}
_CLASS_LOSSES = ("cross_entropy", "nll_loss")


def has_shape_of(facts: Facts, mask: cst.BaseExpression, tensor: cst.BaseExpression) -> bool:
    """For a mask by which the tensor is indexed: whether it is proved to cover all of its dimensions."""
    if rebuilds_tensors(facts, owner(facts, tensor)):
        return False
    rank = exact_rank(facts, tensor)
    if rank is not None and rank in (1, exact_rank(facts, mask)):
        return True
    parts = _shapes(facts, tensor)
    return bool(parts) and parts <= _shapes(facts, mask)


@query(False)
def is_column(facts: Facts, tensor: cst.BaseExpression) -> bool:
    """Whether it may be made of a tensor that was given a last dimension of size 1."""
    made = (each for each in sources(facts, tensor) if _is_made_column(facts, each))
    return any(made) or any(is_column(facts, each) for each in _operands(facts, tensor))


def _is_made_column(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is cst.Subscript:
        return path(getattr(node.slice[-1].slice, "value", None)) == "None"
    call = facts.call(node)
    if call is None:
        return False
    if facts.value(call.node.func).text == "Linear":
        return any(int_literal(each.argument(1, "out_features")) == 1 for each in makers(facts, call.node.func))
    last = int_literal(call.args[-1]) if call.args else None
    is_widened = (call.op == "unsqueeze" and last in (1, -1)) or (call.op in ("view", "reshape") and last == 1)
    return is_widened or facts.value(call.keywords.get("keepdim")).const is True


@query()
def _shapes(facts: Facts, node: cst.BaseExpression) -> frozenset[Hashable]:
    """The values whose shapes, broadcast together, give the node's."""
    value = facts.value(node)
    if value.kind is Kind.NUMBER or exact_rank(facts, node) == 0:
        return frozenset()
    operands = _operands(facts, node)
    if operands:
        return frozenset().union(*(_shapes(facts, each) for each in operands))
    if not is_pure(facts, node) and not path(node):
        return frozenset({node})
    variables = (part for part in descendants(node) if path(part))
    return frozenset({(shape_key(node), *(_version(facts, part) for part in variables))})


def _operands(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What it is made of element by element. Nothing if it is made in another way."""
    if type(node) is cst.Name:
        target = sole_binding(facts, node)
        given = target and owner(facts, target) is owner(facts, node) and assigned(facts, target)
        return [given] if given else []
    if type(node) is cst.UnaryOperation:
        return [node.expression]
    if type(node) is cst.BinaryOperation and type(node.operator) is not cst.MatrixMultiply:
        return [node.left, node.right]
    if type(node) is cst.Comparison and len(node.comparisons) == 1:
        return [node.left, node.comparisons[0].comparator]
    call = facts.call(node)
    if call is None or call.subject is None or call.unpacks_args or call.unpacks_keywords:
        return []
    if call.op in _KEEP_SHAPE:
        return [call.subject]
    if call.op in _BROADCAST and (call.op != "where" or len(call.operands) == 3):
        arguments = [*call.operands, *call.keywords.values()]
        return [each for each in arguments if facts.value(each).kind not in (Kind.STRING, Kind.NONE)]
    if call.op in _CLASS_LOSSES and facts.value(call.keywords.get("reduction")).const == "none":
        return call.args[1:2]  # With probabilities as its target it has a dimension less, and no such mask fits.
    return []


def _version(facts: Facts, variable: cst.CSTNode) -> int:
    """Where the variable or attribute was last given another object, or a container another item."""
    earlier = uses(facts, owner(facts, variable), path(variable) or "", 0, facts.tree.order(variable) - 1)
    changes = (Access.BIND,) if facts.value(variable).kind is Kind.TENSOR else (Access.BIND, Access.EDIT)
    return next((use.order for use in reversed(earlier) if use.access in changes), -1)
