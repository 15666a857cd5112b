"""Whether code only computes with a tensor, so that it cannot tell a view from a copy."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.memory import works_in_place
from torchlint.knowledge import ops
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call

_OPERATORS = (cst.BinaryOperation, cst.Comparison, cst.ComparisonTarget, cst.Index)
_NEED_STRIDES = ("view", "view_as", "view_as_complex", "as_strided", "numpy", "data_ptr", "stride", "is_contiguous")


@query(False)
def is_only_computed_with(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether torch makes new tensors from it, and nothing keeps it, edits it or counts on its strides."""
    tree, parent = facts.tree, facts.tree.parent(node)
    if access_of(facts, node)[0] is not Access.READ:
        return False
    if isinstance(parent, _OPERATORS) or type(parent) is cst.AugAssign:
        return True
    if type(parent) is cst.UnaryOperation:
        return type(parent.operator) is not cst.Plus
    if type(parent) is cst.Subscript:
        return is_only_computed_with(facts, parent)
    if type(parent) is cst.Assign:
        reads = later_reads(facts, node) if type(parent.targets[0].target) is cst.Name else [None]
        return all(type(read) is cst.Name and is_only_computed_with(facts, read) for read in reads)
    if type(parent) is cst.Attribute and parent.attr.value in ops.METADATA:
        return parent.attr.value not in _NEED_STRIDES
    if type(parent) is cst.Element:
        argument = tree.parent(tree.parent(parent) or parent)
        call = facts.call(tree.parent(argument)) if type(argument) is cst.Arg else None
        return call is not None and call.op in ops.JOINS
    call = facts.call(tree.parent(parent)) if isinstance(parent, (cst.Arg, cst.Attribute)) else None
    return call is not None and _computes(facts, call)


def _computes(facts: Facts, call: Call) -> bool:
    if not call.op or call.op in _NEED_STRIDES or works_in_place(facts, call):
        return False
    passes_it_on = call.op in ops.MAY_SHARE or call.op in ops.MAY_SHARE_ANY
    return not passes_it_on or is_only_computed_with(facts, call.node)
