"""TL106: ops that sync without looking as if they do, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, syncs_from
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.knowledge.ops import Cause
from torchlint.rules import Report, Rule
from torchlint.rules.hidden_sync.distributions import distribution_wait
from torchlint.rules.hidden_sync.libraries import library_wait
from torchlint.rules.hidden_sync.waits import Wait
from torchlint.semantic.effects.gradients import records_graph
from torchlint.semantic.effects.indexing import Index, index_wait
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.syncs import op_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Grad

_ON_DEVICE = "Make the index on the device, or upload it once for all of its uses"
_INDEX_ADVICE = {
    Index.LIST: "Use a slice, or an index tensor that stays on the device",
    Index.SCALAR: "Select with `index_select` or `gather`",
    Index.STORED_NUMBER: "Use `fill_`, `index_fill_` or `scatter_`, or store a tensor that is on the device",
}
_CHECK_ADVICE = {
    "histc": "Pass `min=` and `max=`",
    "searchsorted": "Sort the sequence first, and leave out `sorter=`",
    "cross_entropy": "Pass `reduction='sum'`, and divide by the targets' total weight",
    **{op: f"Use `torch.{form}`, which does not raise on a bad matrix" for op, form in ops.UNCHECKED_FORMS.items()},
}


class HiddenSync(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        if (call := facts.call(node)) is None:
            return
        wait = (_op_wait(facts, call) if call.op else distribution_wait(facts, call)) or library_wait(facts, call)
        if wait is not None and (hot := heat(facts, node)).is_hot:
            summary = f"`{call.name}` makes Python wait for the device, {wait.why}"
            self.report(node, wait.severity, summary, wait.advice, hot)

    def can_be_covered(self, report: Report) -> bool:
        """An element loop's finding stands only for what it does to single elements."""
        wait = index_wait(self.facts, report.node) if type(report.node) is cst.Subscript else None
        return wait is not None and wait.kind in (Index.SCALAR, Index.STORED_NUMBER)

    def visit_Subscript(self, node: cst.Subscript) -> None:
        wait = index_wait(self.facts, node)
        if wait is None or not (hot := heat(self.facts, node)).is_hot:
            return
        if wait.kind is Index.STORED_NUMBER:
            cost = "Storing a Python number into single elements uploads it"
        else:
            cost = f"Indexing with {wait.kind.value} {'reads' if wait.kind is Index.SCALAR else 'uploads'} it"
        summary = f"{cost}, and makes Python wait for the device"
        self.report(node, Severity.WARNING, summary, _INDEX_ADVICE.get(wait.kind, _ON_DEVICE), hot)


def _op_wait(facts: Facts, call: Call) -> Wait | None:
    if call.op in ops.BACKWARD_WAITS:
        is_trained = facts.value(call.subject).grad is Grad.LIKELY and on_device(facts, call.subject)
        advice = "For positive values, add up their logarithms and take `exp`"
        is_trained = is_trained and records_graph(facts, call.site)
        return Wait("when its backward pass looks for zeros", advice, Severity.INFO) if is_trained else None
    cause = op_wait(facts, call)
    if cause is Cause.READ:
        advice = "Pass a Python number, or use `torch.where`" if call.op in ops.TAKES_MASK else "Pass a Python number"
        return Wait("to read a tensor that stands for a number", advice)
    if cause is not Cause.CHECK:
        return None
    if call.op in ops.CHECKS_STD:
        return Wait(
            "to check that `std` is not negative",
            "Use `(mean + std * noise).detach()`, with `torch.randn` noise of the result's shape",
        )
    if call.op in _CHECK_ADVICE:
        return Wait("to check its values", _CHECK_ADVICE[call.op])
    advice = "It has no form that does not wait: call it once for a whole batch, or less often"
    return Wait("to check its values", advice, Severity.INFO)


CRITERION = Criterion(syncs_from(*Cause))
