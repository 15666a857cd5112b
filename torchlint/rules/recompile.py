"""TL702: what makes `torch.compile` compile again and again."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import (
    Criterion,
    ran_compiled,
)
from torchlint.findings import Severity
from torchlint.fixing.proofs.numbers import shape_entry
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.ops import Cause
from torchlint.rules import Report, Rule
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.effects.syncs import op_wait, scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import place_of
from torchlint.semantic.heat.project import (
    may_be_compiled,
    region_of,
)
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.options import is_optional
from torchlint.syntax.nodes import path
from torchlint.values import Kind, Role

_LIMIT = "compiles it again for each new value, and gives up after 8"


class Recompile(Rule):
    shares = frozenset({"TL201"})
    calls = frozenset({"append"})

    def visit_FunctionDef(self, node: cst.FunctionDef) -> bool:
        return may_be_compiled(self.facts, self.facts.scope(node))

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        if type(node.operator) in (cst.AddAssign, cst.SubtractAssign):
            self._check_counter(node, node.target, node.value)

    def visit_Assign(self, node: cst.Assign) -> None:
        value, target = node.value, node.targets[0].target
        if type(value) is cst.BinaryOperation and path(value.left) == path(target):
            self._check_counter(node, value.left, value.right)

    def check_call(self, call: Call) -> None:
        kept = call.receiver
        if kept is not None and self.facts.value(kept).kind is Kind.SEQUENCE and self._lasts(kept):
            advice = "Return the value, and collect it outside the compiled function"
            self._report(call.node, f"{self.quote(kept, 'This list')} grows", _LIMIT, advice)

    def visit_For(self, node: cst.For) -> None:
        facts, loop = self.facts, self.facts.loop(node)
        region = region_of(facts, node)
        if region is None or not (region.is_dynamic or (is_unconditional(facts, node) and not region.is_in_branch)):
            return
        if loop is not None and _counts_batch(facts, node.iter, region.is_dynamic) and not _stays_eager(facts, loop):
            effect = "unrolls it, and compiles again for each new size"
            self._report(node, "This loop runs over a tensor's size", effect, "Use whole-tensor ops")

    def merge(self, own: Report, other: Report) -> Report | None:
        return other._replace(summary=f"{other.summary}. `torch.compile` also compiles it again for each new size")

    def _check_counter(self, node: cst.CSTNode, counter: cst.BaseExpression, step: cst.BaseExpression) -> None:
        before = self.facts.value(counter)
        if (
            before.kind is Kind.NUMBER
            and before.dtype == dtypes.INT == self.facts.value(step).dtype
            and self._lasts(counter, node)
        ):
            advice = (
                "Count in an int64 buffer with `persistent=False` or, if Python needs the count, in uncompiled code"
            )
            self._report(node, f"{self.quote(counter, 'This counter')} changes", _LIMIT, advice)

    def _lasts(self, kept: cst.BaseExpression, change: cst.CSTNode | None = None) -> bool:
        """Whether it is a module's attribute that this function and its helpers do not also start afresh or shorten."""
        facts = self.facts
        if type(kept) is not cst.Attribute or facts.value(kept.value).kind is not Kind.MODULE:
            return False
        own = facts.tree.statement(change or kept)
        scope = facts.site(kept).scope
        near = (scope, *(callee for call in facts.calls_in(scope) for callee in call.callees if callee.owner))
        others = (use for each in near for use in uses(facts, each, path(kept) or ""))
        return all(use.access is Access.READ or facts.tree.statement(use.node) is own for use in others)

    def _report(self, node: cst.CSTNode, cause: str, effect: str, advice: str) -> None:
        """Only a run shows that the compiled code is called, and that its values do change."""
        region = region_of(self.facts, node)
        if region is not None and self.facts.site(node).cooling is None and not is_optional(self.facts, node):
            summary = f"{cause}, so `torch.compile` at {place_of(self.facts, region.hop)} {effect}"
            self.report(node, Severity.INFO, summary, advice)


def _stays_eager(facts: Facts, loop: Loop) -> bool:
    """Whether one of its function's loops waits for the device, after which Dynamo compiles none of that function."""
    calls = (call for call in facts.calls_in(loop.site.scope) if call.site.loop is not None)
    return any(op_wait(facts, call) is Cause.SHAPE or any(scalar_reads(facts, call.node)) for call in calls)


def _counts_batch(facts: Facts, iterable: cst.BaseExpression, any_dimension: bool) -> bool:
    """Whether the number of passes is a size of an input. Without `dynamic=True`, only its first is taken to change."""
    call = facts.call(iterable)
    if call is None or call.qualified != "builtins.range" or not call.args:
        value = facts.value(iterable)
        is_made = any(
            (made := facts.call(step)) and made.op in ops.FACTORIES | ops.JOINS for step in chain(facts, iterable)
        )
        return value.kind is Kind.TENSOR and value.role is not Role.STATE and not is_made
    bound = call.args[min(len(call.args), 2) - 1]
    entries = (shape_entry(facts, source) for source in sources(facts, bound))
    return any(
        facts.value(tensor).tensor_like and facts.value(tensor).role is not Role.STATE and (any_dimension or dim == 0)
        for tensor, dim in filter(None, entries)
    )


CRITERION = Criterion(ran_compiled, (Probe.COMPILED,), needs="whether the code runs compiled")
