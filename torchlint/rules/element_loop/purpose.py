"""Whether a loop goes through a tensor one part at a time for a reason that whole-tensor ops cannot serve."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names, sinks
from torchlint.knowledge.ops import Cause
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


def is_meant(facts: Facts, loop: Loop, hot: Heat) -> bool:
    """Whether each pass hands its part to the outside world, only checks it, or gives a result of its own length."""
    nodes = [node for node in facts.tree.under(loop.node) if facts.site(node).loop is not loop.site.loop]
    calls = [call for call in map(facts.call, nodes) if call is not None]
    if any(map(_leaves_torch, calls)):
        return True
    syncs = [node for node in nodes if _reads(facts, node)]
    if syncs and all(is_check(facts, node) for node in syncs):
        return True
    selects = any(type(node) is cst.Subscript and mask_index(facts, node) for node in nodes)
    is_ragged = selects or any(op_wait(facts, call) is Cause.SHAPE for call in calls)
    return is_ragged and not is_in_training(facts, hot)


def _leaves_torch(call: Call) -> bool:
    is_drawn = call.qualified in names.PLOTTING or call.name in sinks.DRAWING
    is_sent = call.name in names.SAVING or (call.name in sinks.OUTSIDE and not call.runs_model)
    return is_drawn or is_sent or call.qualified in names.HOST_LIBRARIES


def _reads(facts: Facts, node: cst.CSTNode) -> bool:
    if isinstance(node, cst.BaseExpression) and is_truth_tested(facts, node) and is_tensor_test(facts, node):
        return True
    call = facts.call(node)
    return any(scalar_reads(facts, node)) or (call is not None and host_copy(facts, call) is not None)
