"""Whether a loop goes through a tensor one part at a time for a reason that whole-tensor ops cannot serve."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names, sinks
from torchlint.knowledge.ops import Cause
from torchlint.rules.element_loop.elements import Elements
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.effects.syncs import (
    host_copy,
    is_tensor_test,
    is_truth_tested,
    mask_index,
    op_wait,
    scalar_reads,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, is_in_training
from torchlint.semantic.heat.severity import is_check
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import last_name, names_in


def is_meant(facts: Facts, loop: Loop, found: Elements, hot: Heat) -> bool:
    """Whether each pass hands its part to the outside world, only checks it, or has a length or a loop of its own."""
    nodes = [node for node in facts.tree.under(loop.node) if facts.site(node).loop is not loop.site.loop]
    calls = [call for call in map(facts.call, nodes) if call is not None]
    if any(map(_leaves_torch, calls)) or _may_be_list(facts, loop, found.tensor, nodes):
        return True
    if not found.reads and any(type(node) is cst.For and _runs_in_chunks(facts, node) for node in nodes):
        return True
    if not found.reads and _is_in_evaluation_branch(facts, loop.node):
        return True
    syncs = [node for node in nodes if _reads(facts, node)]
    if syncs and all(is_check(facts, node) for node in syncs):
        return True
    selects = any(type(node) is cst.Subscript and mask_index(facts, node) for node in nodes)
    is_ragged = selects or any(op_wait(facts, call) is Cause.SHAPE for call in calls)
    return is_ragged and not is_in_training(facts, hot)


def _may_be_list(facts: Facts, loop: Loop, tensor: cst.BaseExpression, nodes: list[cst.CSTNode]) -> bool:
    """Whether it iterates over an argument that is only taken for a tensor, and reads none of its parts as a number."""
    binding = sole_binding(facts, tensor)
    if binding is None or type(facts.tree.parent(binding)) is not cst.Param or facts.value(tensor).proven:
        return False
    if loop.iterable is None or not facts.tree.contains(loop.iterable, tensor):
        return False
    tests = (node.left for node in nodes if type(node) is cst.Comparison and is_truth_tested(facts, node))
    read = (*tests, *(read.tensor for node in nodes for read in scalar_reads(facts, node)))
    return not any(last_name(each) in names_in(loop.target) for each in read)


def _is_in_evaluation_branch(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it is in the `else` of `if self.training:`, where a model gives each sample a result of its own."""
    branches = facts.tree.climb(node, cst.If)
    return any(child is branch.orelse and last_name(branch.test) in names.MODE_FLAGS for branch, child in branches)


def _runs_in_chunks(facts: Facts, node: cst.For) -> bool:
    """Whether it is a `range` with a stride, by which code bounds its memory."""
    counted = facts.call(node.iter)
    return counted is not None and counted.name == "range" and len(counted.args) == 3


def _leaves_torch(call: Call) -> bool:
    is_drawn = call.qualified in names.PLOTTING or call.name in sinks.DRAWING
    is_sent = call.name in names.SAVING or (call.name in sinks.OUTSIDE and not call.runs_model)
    return is_drawn or is_sent or call.qualified in names.HOST_LIBRARIES


def _reads(facts: Facts, node: cst.CSTNode) -> bool:
    if isinstance(node, cst.BaseExpression) and is_truth_tested(facts, node) and is_tensor_test(facts, node):
        return True
    call = facts.call(node)
    return any(scalar_reads(facts, node)) or (call is not None and host_copy(facts, call) is not None)
