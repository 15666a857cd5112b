"""Whether a mask is shown to be causal, so that every query attends to the first key at least."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.fixing.proofs.numbers import constant
from torchlint.knowledge import dtypes
from torchlint.queries import query
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name, path

_KEEP_VALUES = frozenset({*dtypes.CAST_METHODS, "to", "cuda", "type_as", "contiguous", "clone"})


class Marks(Enum):
    """Where a tensor is not zero."""

    ALL = auto()
    PAST = auto()
    FUTURE = auto()


_OPPOSITE: dict[Marks | None, Marks] = {Marks.PAST: Marks.FUTURE, Marks.FUTURE: Marks.PAST}


def hides_future(facts: Facts, mask: cst.BaseExpression) -> bool:
    return _marks(facts, mask) is Marks.FUTURE


@query(None)
def _marks(facts: Facts, node: cst.BaseExpression) -> Marks | None:
    if type(node) is cst.Name:
        given = value_of(facts, node)
        return _marks(facts, given) if given else None
    if type(node) is cst.Attribute and path(node.value) == "self":
        found = {_marks(facts, each) for each in _stored(facts, last_name(node))}
        return found.pop() if len(found) == 1 else None
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.BitInvert:
        return _OPPOSITE.get(_marks(facts, node.expression))
    if type(node) is cst.Comparison and [type(each.operator) for each in node.comparisons] == [cst.Equal]:
        is_zero = constant(facts, node.comparisons[0].comparator) == 0
        return _OPPOSITE.get(_marks(facts, node.left)) if is_zero else None
    if type(node) is cst.Subscript:
        cuts = [each.slice for each in node.slice]
        keeps_first_key = type(cuts[-1]) is not cst.Slice or cuts[-1].lower is None
        return _marks(facts, node.value) if keeps_first_key and all(map(_drops_no_dimension, cuts)) else None
    call = facts.call(node)
    return _made_by(facts, call) if call is not None and not call.unpacks_args else None


def _stored(facts: Facts, name: str) -> list[cst.BaseExpression]:
    buffers = (call.args for call in facts.calls_named(["register_buffer"]) if len(call.args) > 1)
    registered = (given[1] for given in buffers if facts.value(given[0]).text == name)
    return [*attribute_values(facts).get(name, ()), *registered]


def _drops_no_dimension(cut: cst.BaseSlice) -> bool:
    return type(cut) is not cst.Index or type(cut.value) is cst.Ellipsis or path(cut.value) == "None"


def _made_by(facts: Facts, call: Call) -> Marks | None:
    if call.op in ("ones", "ones_like", "new_ones"):
        return Marks.ALL
    inner = _marks(facts, call.subject) if call.subject else None
    if call.op in ("tril", "tril_", "triu", "triu_") and inner is Marks.ALL:
        given = call.argument(1, "diagonal")
        diagonal = 0 if given is None else int_literal(given)
        if call.op.startswith("tril"):
            return Marks.PAST if diagonal == 0 else None
        return Marks.FUTURE if diagonal == 1 else None
    sizes = [int_literal(each) for each in call.operands[1:]]
    is_padded = call.op in ("view", "reshape") and len(sizes) > 2 and set(sizes[:-2]) == {1}
    return inner if is_padded or call.name in _KEEP_VALUES or (call.op, sizes) == ("unsqueeze", [0]) else None
