"""TL703: a sync or a blocking upload while a CUDA graph is captured."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.evidence.criteria import Criterion, waits_for
from torchlint.findings import Severity
from torchlint.knowledge.advice import SIZE_ARGUMENTS
from torchlint.knowledge.ops import Cause
from torchlint.project import questions
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.effects.indexing import Index, foreign_mask, index_wait
from torchlint.semantic.effects.syncs import (
    call_test,
    host_copy,
    is_synchronize,
    is_tensor_test,
    is_truth_tested,
    mask_index,
    op_wait,
    scalar_reads,
)
from torchlint.semantic.effects.transfers import uploaded
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, place_of
from torchlint.semantic.heat.project import ask, number, region_of
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.cuda_graphs import always_runs, captures
from torchlint.syntax.nodes import int_literal, last_name, path
from torchlint.values import Kind, Place, Role

_EXPRESSIONS = (cst.BaseExpression, cst.FormattedStringExpression)
_KEEP = "Keep the value as a tensor. If it is the same on every replay, read it before the capture and pass it in"
_CHOOSE = (
    "Compute both sides, keeping the unused one finite, and choose with `torch.where`. Or test outside the capture"
)
_FIXED = "Keep the full shape, and pass over the other elements by the mask. Or select outside the capture"
_BEFOREHAND = (
    "Put it on the GPU before the capture, and keep that tensor. If it changes, `copy_` into it before each replay"
)
_SELECT = "Select with `index_select` or `gather`, and store with `index_copy_`, which leave the index on the GPU"
_OUTSIDE = "Do it outside the capture, before or after each replay"


class Sync(NamedTuple):
    node: cst.CSTNode
    how: str
    """The start of a sentence."""
    advice: str
    is_shown: bool = True
    """False if it is only likely that a tensor is involved."""


class SyncInCapture(Rule):
    shares = frozenset({"TL101", "TL102", "TL103", "TL104", "TL105", "TL106", "TL302", "TL303", "TL304", "TL701"})
    once_per_statement = True

    def visit_Module(self, node: cst.Module) -> None:
        for capture in captures(self.facts):
            self._check(capture.span, capture.start.node, "around it")

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        facts, tree = self.facts, self.facts.tree
        if (start := ask(facts, questions.cuda_graph, number(facts, facts.scope(node)))) is not None:
            self._check(range(tree.order(node.body), tree.last(node) + 1), node, f"at {place_of(facts, start)}")

    def _check(self, span: range, start: cst.CSTNode, where: str) -> None:
        """It goes as far as an early exit, which is how code keeps a sync out of a capture."""
        facts, is_certain = self.facts, True
        scope = facts.scope(start) if type(start) is cst.FunctionDef else facts.site(start).scope
        end = span.stop
        for order in span:
            node = facts.tree.nodes[order]
            if order >= end:
                return
            if type(node) in (cst.Return, cst.Continue, cst.Break) and facts.site(node).scope is scope:
                if _leaves_for_no_input(facts, node):
                    is_certain = False
                else:
                    end = facts.tree.last(node) + 1
            sync = _sync_at(facts, node) if isinstance(node, _EXPRESSIONS) else None
            if sync is not None and always_runs(facts, node, start) and heat(facts, node).level is not Level.NEVER:
                severity = Severity.ERROR if is_certain and sync.is_shown else Severity.WARNING
                summary = f"{sync.how}, so the capture of a CUDA graph {where} fails"
                self.report(sync.node, severity, summary, sync.advice)


def _leaves_for_no_input(facts: Facts, leaving: cst.CSTNode) -> bool:
    """Whether its condition is that a parameter with no default is None, or that something is empty."""
    branch = facts.tree.enclosing(leaving, cst.If)
    if (
        branch is None
        or type(test := branch.test) is not cst.Comparison
        or not facts.tree.contains(branch.body, leaving)
    ):
        return False
    operator, other = type(test.comparisons[0].operator), test.comparisons[0].comparator
    if operator is cst.Is and path(other) == "None":
        parameter = facts.tree.parent(sole_binding(facts, test.left) or test)
        return type(parameter) is cst.Param and parameter.default is None
    is_size = facts.value(test.left).role is Role.EXTENT or last_name(test.left) in ("len", "numel")
    return operator is cst.Equal and is_size and int_literal(other) == 0


def _sync_at(facts: Facts, node: cst.CSTNode) -> Sync | None:
    for read in scalar_reads(facts, node):
        return Sync(read.node, f"{read.how} syncs", _KEEP, facts.value(read.tensor).kind is Kind.TENSOR)
    call = facts.call(node)
    found = (
        _of_subscript(facts, node) if type(node) is cst.Subscript else None if call is None else _of_call(facts, call)
    )
    if found is None and isinstance(node, cst.BaseExpression) and is_truth_tested(facts, node):
        # `torch.compile` turns an assertion into one that the GPU checks.
        is_compiled_away = type(facts.tree.statement(node)) is cst.Assert and region_of(facts, node) is not None
        if is_tensor_test(facts, node) and not is_compiled_away:
            return Sync(node, "A branch on a tensor's value syncs", _CHOOSE)
    return found


def _of_call(facts: Facts, call: Call) -> Sync | None:
    node = call.node
    if (test := call_test(facts, call)) is not None:
        return Sync(node, f"{test} syncs", _CHOOSE)
    if is_synchronize(facts, call):
        return Sync(node, f"`{call.name}` waits for the GPU", _OUTSIDE)
    if (tensor := host_copy(facts, call)) is not None:
        return Sync(node, "A copy to the CPU syncs", _OUTSIDE, facts.value(tensor).kind is Kind.TENSOR)
    cause = op_wait(facts, call)
    if cause is Cause.SHAPE:
        return Sync(node, f"`{call.name}` syncs to learn its result's size", SIZE_ARGUMENTS.get(call.op, _FIXED))
    if cause is Cause.UPLOAD or _uploads(facts, call):
        return Sync(node, "A blocking copy to the GPU syncs", _BEFOREHAND) if region_of(facts, node) is None else None
    return Sync(node, f"`{call.name}` syncs to read its values", _OUTSIDE) if cause is not None else None


def _uploads(facts: Facts, call: Call) -> bool:
    """Whether it makes a blocking copy of what is seen to be on the CPU."""
    sent, asked = uploaded(facts, call), facts.conversion(call.node)
    value = facts.value(sent)
    if sent is None or value.items == () or (asked is not None and asked.non_blocking):
        return False
    return value.place is Place.HOST or (asked is None and value.kind in (Kind.NUMBER, Kind.SEQUENCE))


def _of_subscript(facts: Facts, node: cst.Subscript) -> Sync | None:
    if mask_index(facts, node) is not None:
        return Sync(node, "Indexing with a mask syncs to count its elements", _FIXED)
    wait = index_wait(facts, node)
    if wait is not None and wait.kind is Index.SCALAR:
        return Sync(node, "A 0-dim tensor as an index syncs", _SELECT)
    if (wait is not None or foreign_mask(facts, node) is not None) and region_of(facts, node) is None:
        return Sync(node, "Indexing makes a blocking copy to the GPU here", _BEFOREHAND)
    return None


# A capture follows a run that warms up, in which the same line syncs and does not raise.
CRITERION = Criterion(waits_for(*Cause), needs="whether the code runs during a capture")
