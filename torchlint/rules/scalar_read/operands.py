"""A number that is read only to go back into arithmetic with tensors stays a tensor."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.text import replace
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.edits import is_edited_afterwards
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.memory import is_new
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host, visible_ranks
from torchlint.fixing.recipes.reads import detached, read_of
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.project.summary import GradMode
from torchlint.semantic.bindings.chains import takers
from torchlint.semantic.bindings.consumers import is_contained
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.bindings.variables import owner, readers
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind, Place

_OPERATORS = (cst.Add, cst.Subtract, cst.Multiply, cst.Divide)
_NARROW = dtypes.SHORT_INTEGERS | dtypes.HALVES
_UPDATES = (cst.AddAssign, cst.SubtractAssign, cst.MultiplyAssign, cst.DivideAssign)


def leave_unread(facts: Facts, call: Call) -> Rewrite | None:
    """A 0-dim tensor gives way in type promotion as a number does, and is as good an operand."""
    read = read_of(facts, call.node)
    if read is None or call.name != "item" or exact_rank(facts, read.tensor) != 0 or may_guard_copy(facts, call.node):
        return None
    # The number was a snapshot. The tensor must be one that nothing else can edit.
    if not is_new(facts, read.tensor, owner(facts, call.node).node) or is_edited_afterwards(facts, read.tensor):
        return None
    if "inference_mode" in facts.code and call.site.grad_mode is GradMode.OFF:
        return None  # A tensor that is made in that mode cannot be saved for a backward pass.
    is_mask = dtypes.is_mask(facts.value(read.tensor).dtype)
    if is_mask or not _meets_only_tensors(facts, call.node):
        return None
    assumed = ["the tensors that it meets are floats of its precision, on its device", "results may round differently"]
    if _meets_literal(facts, call.node):
        # Python has worked that out exactly. In uint8 it would wrap, and in half precision lose an epsilon.
        if any(facts.value(part).dtype in _NARROW for part in ancestry(facts, read.tensor)):
            return None
        assumed.append("it has 32 or 64 bits")
    edit = replace(facts, call.node, detached(facts, read))
    return rewrite("Compute with the tensor itself", [edit], assumed, on=[read.tensor])


def _meets_literal(facts: Facts, node: cst.BaseExpression) -> bool:
    operations = (facts.tree.parent(use) for use in takers(facts, node) if use is not None)
    sides = (side for each in operations if type(each) is cst.BinaryOperation for side in (each.left, each.right))
    return any(type(side) in (cst.Integer, cst.Float) for side in sides)


def _meets_only_tensors(facts: Facts, node: cst.BaseExpression) -> bool:
    parent = facts.tree.parent(node)
    if type(parent) is cst.BinaryOperation and type(parent.operator) in _OPERATORS:
        other = parent.right if parent.left is node else parent.left
        if type(other) in (cst.Integer, cst.Float):
            is_divisor = type(parent.operator) is cst.Divide and parent.right is node  # Python would raise for 0.
            return not is_divisor and _meets_only_tensors(facts, parent)
        return _takes_tensor(facts, other)
    if type(parent) is cst.AugAssign and type(parent.operator) in _UPDATES:
        return parent.value is node and _takes_tensor(facts, parent.target)
    target = parent.targets[0].target if type(parent) is cst.Assign and len(parent.targets) == 1 else None
    if type(target) is not cst.Name or not is_contained(facts, target):
        return False
    found = readers(facts, target)
    return bool(found) and all(
        sole_binding(facts, each) is target and _meets_only_tensors(facts, each) for each in found
    )


def _takes_tensor(facts: Facts, operand: cst.BaseExpression) -> bool:
    """Beside integers, or another 0-dim tensor, the dtype of the tensor that was read could decide the result's."""
    dtype = facts.value(operand).dtype
    if facts.value(operand).kind is not Kind.TENSOR or not is_likely_tensor(facts, operand):
        return False
    if may_be_on_host(facts, operand):
        return False
    if type(operand) is cst.Attribute and facts.value(operand).place is not Place.DEVICE:
        return False  # A statistic that an object keeps may be on the CPU, and the read is what lets it be.
    return dtype is None or (
        dtypes.is_floating(dtype) and not (dtype in dtypes.HALVES and 0 in visible_ranks(facts, operand))
    )
