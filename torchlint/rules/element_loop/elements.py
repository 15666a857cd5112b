"""Recognises loops over the elements or samples of a device tensor."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.ops import LAYERS, VIEWS, Cause
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.queries import query
from torchlint.rules.element_loop.indexing import (
    count_of,
    counts_few,
    is_scalar,
    is_stored,
    iterated_tensors,
    picks_of,
    spans_dimension,
)
from torchlint.rules.element_loop.recurrences import carries_state
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.syncs import (
    host_copy,
    is_tensor_test,
    is_truth_tested,
    mask_index,
    op_wait,
    scalar_reads,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import holds_step_loop, pace, reads_loader, trains
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import last_name, names_in, only_index, path
from torchlint.values import Kind, Role, is_moved


class Elements(NamedTuple):
    tensor: cst.BaseExpression
    """One tensor that the loop takes apart."""
    reads: bool
    """Whether each iteration also reads an element into Python."""
    only_reads: bool
    """Whether that is all that it asks of the GPU."""


@query()
def elements(facts: Facts, loop: Loop) -> Elements | None:
    """What the loop takes apart, if it is one that whole-tensor code could replace."""
    iterated = [] if loop.iterable is None else iterated_tensors(facts, loop.iterable)
    count = None if any(on_device(facts, node) for node in iterated) else count_of(facts, loop)
    picks = [] if count is None else picks_of(facts, loop, count)
    tensors = [*iterated, *(pick.value for pick in picks)]
    if not tensors or _makes_steps(facts, loop, iterated, picks):
        return None
    body = Body(facts, loop, names_in(loop.target) | ({count.counter} if count else set()))
    reads = body.reads_part()
    if not any(on_device(facts, tensor) for tensor in tensors):
        # It may be a tuple of results or a list of targets, unless its parts are read as numbers.
        was_moved = any(is_moved(facts.value(tensor)) for tensor in tensors)
        if not (reads and (was_moved or body.reads_whole_part(picks))):
            return None
    is_fine = reads or any(is_scalar(facts, pick) for pick in picks) or any(facts.value(t).rank == 1 for t in iterated)
    carries = carries_state(facts, loop, picks)
    keeps_batch = bool(picks) and all(type(pick.slice[0].slice) is cst.Slice for pick in picks)
    if body.picks_layer() or (body.layers and (carries or is_fine or keeps_batch)):
        return None  # A loop over layers, experts, views or time steps.
    if not is_fine:
        is_whole = bool(iterated) or (count is not None and spans_dimension(facts, count, picks))
        if carries or not is_whole or not body.is_batched_by_hand():
            return None
    # The message names an input, and not the tensor that the loop fills.
    named = (*iterated, *(pick.value for pick in sorted(picks, key=partial(is_stored, facts))))
    tensor = next((tensor for tensor in named if on_device(facts, tensor)), tensors[0])
    return Elements(tensor, reads, reads and not body.computes())


def _makes_steps(facts: Facts, loop: Loop, iterated: list[cst.BaseExpression], picks: list[cst.Subscript]) -> bool:
    """Whether the loop is there for something else: batches, a few coordinates, steps whose results it files."""
    only_files = not iterated and all(is_stored(facts, pick) for pick in picks)
    is_short = pace(facts, loop) is Pace.SHORT or counts_few(facts, loop)
    is_few = is_short and not any(is_scalar(facts, pick) for pick in picks)
    if is_few or (pace(facts, loop) is Pace.STEP and only_files):
        return True
    return trains(facts, loop) or reads_loader(facts, loop) or holds_step_loop(facts, loop, False)


class Body:
    """What one iteration does with its part of the tensors."""

    def __init__(self, facts: Facts, loop: Loop, variables: set[str]) -> None:
        self._facts, self._loop, self._variables = facts, loop, variables
        header = set() if loop.iterable is None else set(map(id, facts.tree.under(loop.iterable)))
        self._nodes = [node for node in facts.tree.under(loop.node) if id(node) not in header]
        calls = (facts.call(node) for node in self._nodes)
        self.layers = [call for call in calls if call is not None and (call.runs_model or call.op in LAYERS)]
        self._parts = set(variables)
        """The loop's variables, and those that its body computes from them."""
        for node in self._nodes:
            if type(node) is cst.Assign and self._uses_part(node.value):
                self._parts.update(*(names_in(t) for t in node.targets if type(t.target) in (cst.Name, cst.Tuple)))
            elif (type(node) is cst.For or type(node) is cst.CompFor) and self._uses_part(node.iter):
                self._parts |= names_in(node.target)
        self._read = [read.tensor for node in self._nodes for read in scalar_reads(facts, node)]

    def _uses_part(self, node: cst.CSTNode) -> bool:
        return not self._parts.isdisjoint(names_in(node))

    def reads_part(self) -> bool:
        facts = self._facts
        tests = (
            node
            for node in self._nodes
            if type(node) is cst.Comparison or type(node) is cst.Subscript or type(node) is cst.Call
            if is_truth_tested(facts, node) and is_tensor_test(facts, node)
        )
        copies = (copied for node in self._nodes if (call := facts.call(node)) and (copied := host_copy(facts, call)))
        return any(map(self._uses_part, (*self._read, *tests, *copies)))

    def reads_whole_part(self, picks: list[cst.Subscript]) -> bool:
        picked = set(map(id, picks))
        return any(id(tensor) in picked or path(tensor) in self._variables for tensor in self._read)

    def picks_layer(self) -> bool:
        """Whether each iteration runs a layer of its own, or multiplies by its own slice of a module's weights."""
        factors = (
            side
            for node in self._nodes
            if type(node) is cst.BinaryOperation and type(node.operator) is cst.MatrixMultiply
            for side in (node.left, node.right)
            if type(side) is cst.Subscript and self._facts.value(side).role is Role.STATE
        )
        return any(map(self._uses_part, (*(call.node.func for call in self.layers), *factors)))

    def is_batched_by_hand(self) -> bool:
        """Whether each iteration launches ops on its sample, and has no Python data or shape of its own to go by."""
        facts = self._facts
        header = facts.call(self._loop.iterable)
        if header is not None and header.name == "enumerate" and header.args:
            header = facts.call(header.args[0])
        if header is not None and header.name == "zip" and not all(facts.value(a).tensor_like for a in header.args):
            return False
        # Outside a step, unseen code is more often run sample by sample on purpose, to bound memory.
        if heat(facts, self._loop.node).level is not Level.STEP and any(map(self._runs_unseen, self._nodes)):
            return False
        return not any(map(self._is_ragged, self._nodes)) and any(map(self.launches, self._nodes))

    def _runs_unseen(self, node: cst.CSTNode) -> bool:
        call = self._facts.call(node)
        if call is None or call.op or call.callees or call.runs_model:
            return False
        return self._facts.value(node).role is Role.RESULT and self._uses_part(node)

    def _is_ragged(self, node: cst.CSTNode) -> bool:
        facts = self._facts
        if type(node) is not cst.Subscript:
            call = facts.call(node)
            return call is not None and op_wait(facts, call) is Cause.SHAPE
        picks_data = path(only_index(node)) in self._variables and not facts.value(node.value).tensor_like
        return mask_index(facts, node) is not None or (picks_data and not is_stored(facts, node))

    def computes(self) -> bool:
        """Whether it does more with its part on the GPU than to read it or to compare it."""
        launching = (node for node in self._nodes if type(node) is not cst.Comparison and self.launches(node))
        return any(type(node) is not cst.Call or last_name(node) != "item" for node in launching)

    def launches(self, node: cst.CSTNode) -> bool:
        facts = self._facts
        if type(node) is cst.Subscript:
            return facts.value(node.value).kind is Kind.TENSOR and is_stored(facts, node)
        call = facts.call(node)
        if call is not None:
            computes = call.runs_model or bool(call.callees) or (call.op != "" and call.op not in VIEWS)
            return self._runs_unseen(node) or (computes and self._uses_part(node))
        if type(node) is cst.AugAssign or type(node) is cst.BinaryOperation or type(node) is cst.Comparison:
            result = facts.value(node.value if type(node) is cst.AugAssign else node)
            return result.kind is Kind.TENSOR and self._uses_part(node)
        return False
