"""What the operands of attention are, where inference does not say: their ranks, and which are Python numbers."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.fixing.proofs.numbers import constant
from torchlint.queries import query
from torchlint.semantic.bindings.sources import attribute_values, definition, sources
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import int_literal, last_name, only_index, path
from torchlint.values import Kind

_SAME_RANK = ("transpose", "contiguous", "chunk", "split", "float", "to", "type_as", "repeat_interleave")


@query()
def rank(facts: Facts, node: cst.BaseExpression) -> int | None:
    """The number of dimensions that the last reshaping gave it, on every path that the file shows."""
    found = {_rank_of(facts, source) for source in sources(facts, node)} - {None}
    return found.pop() if len(found) == 1 else None


def _rank_of(facts: Facts, node: cst.BaseExpression) -> int | None:
    call, statement = facts.call(node), facts.tree.statement(node)
    if (known := facts.value(node).rank) is not None:
        return known
    if type(node) is cst.Name and type(statement) is cst.Assign and not facts.tree.contains(statement.value, node):
        return _rank_of_parts(facts, statement.value)
    if type(node) is cst.Subscript and int_literal(only_index(node)) is not None:
        return _rank_of_parts(facts, node.value)
    if type(node) is cst.BinaryOperation:
        return rank(facts, node.left) if is_number(facts, node.right) else None
    if call is None or call.unpacks_args:
        return None
    if call.name in ("view", "reshape", "permute") and len(call.args) > 1 and call.receiver is not None:
        return len(call.args)
    if call.qualified == "einops.rearrange" and len(call.args) > 1:
        pattern = facts.value(call.args[1]).text.partition("->")[2]
        return None if "..." in pattern else len(re.findall(r"\([^)]*\)|\w+", pattern)) or None
    return rank(facts, call.receiver) if call.name in _SAME_RANK and call.receiver is not None else None


def _rank_of_parts(facts: Facts, whole: cst.BaseExpression) -> int | None:
    """That of each part that unpacking or an index gives."""
    whole = definition(facts, whole)
    call = facts.call(whole)
    if isinstance(whole, (cst.ListComp, cst.GeneratorExp)):
        is_plain = path(whole.elt) is not None and path(whole.elt) == path(whole.for_in.target)
        return _rank_of_parts(facts, whole.for_in.iter) if is_plain else rank(facts, whole.elt)
    if call is not None and call.qualified == "builtins.map" and call.args and type(call.args[0]) is cst.Lambda:
        return rank(facts, call.args[0].body)
    if call is not None and call.name in ("chunk", "split") and call.subject is not None:
        return rank(facts, call.subject)
    outer = rank(facts, call.subject if call is not None and call.name == "unbind" and call.subject else whole)
    return outer and outer - 1


def is_number(facts: Facts, node: cst.BaseExpression) -> bool:
    """A learned temperature is a tensor, which `scale=` does not take."""
    if facts.value(node).kind is Kind.NUMBER:
        return True
    stored = attribute_values(facts).get(last_name(node), []) if type(node) is cst.Attribute else []
    if type(node) is cst.BinaryOperation:
        return is_number(facts, node.left) and is_number(facts, node.right)
    # `given or size**-0.5`
    last = (each.right if type(each) is cst.BooleanOperation else each for each in stored)
    has_tensor = any(facts.value(part).tensor_like for each in stored for part in facts.tree.under(each))
    return bool(stored) and not has_tensor and all(_is_power(facts, each) for each in last)


def _is_power(facts: Facts, node: cst.BaseExpression) -> bool:
    is_root = type(node) is cst.BinaryOperation and abs(constant(facts, node.right) or 0) == 0.5
    return is_root or facts.value(node).kind is Kind.NUMBER
