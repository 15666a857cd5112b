"""Whether a small constant tensor stays a tensor. A compiler knows the number in one, and lets code read it."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.bindings.consumers import consuming_call, reads_of
from torchlint.semantic.facts import Facts

_OPERATORS = (cst.BinaryOperation, cst.UnaryOperation)
_MIXERS = frozenset({*ops.POINTWISE, "where", "max", "min"})
_KEEP = frozenset({*ops.VIEWS, *ops.MOVES, *dtypes.CAST_METHODS})


@query(False)
def is_only_operand(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether each use, after views and arithmetic with numbers, is an elementwise op with another tensor."""
    return all(read is not None and _is_operand(facts, read) for read in takers(facts, node))


def is_sent(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a collective fills it with what other ranks have, so that no graph can know its number."""
    statement = facts.tree.parent(node)
    reads = reads_of(facts, statement.targets[0].target) if type(statement) is cst.Assign else []
    calls = (consuming_call(facts, read) for read in reads)
    return any(call is not None and call.qualified.startswith("torch.distributed.") for call in calls)


def _is_operand(facts: Facts, read: cst.CSTNode) -> bool:
    parent = facts.tree.parent(read)
    if type(parent) is cst.AugAssign:
        return facts.value(parent.target).tensor_like and parent.value is read
    if isinstance(parent, _OPERATORS):
        sides = [parent.left, parent.right] if type(parent) is cst.BinaryOperation else []
        return _has_other_tensor(facts, read, sides) or is_only_operand(facts, parent)
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else consuming_call(facts, read)
    if call is not None and call.receiver is read and call.op in ops.NEW_FACTORIES:
        return True
    if call is None or call.op not in _MIXERS | _KEEP:
        return False
    return (call.op in _MIXERS and _has_other_tensor(facts, read, call.operands)) or is_only_operand(facts, call.node)


def _has_other_tensor(facts: Facts, read: cst.CSTNode, operands: list[cst.BaseExpression]) -> bool:
    return any(each is not read and facts.value(each).tensor_like for each in operands)
