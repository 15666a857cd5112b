"""TL106: ops that sync without looking as if they do, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, Evidence, Ruling, waits_for
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.knowledge.advice import (
    ADD_LOGARITHMS,
    FOR_CHECK,
    FOR_VALUE,
    NO_OTHER_FORM,
    OWN_NOISE,
    PASS_NUMBER,
    SCALAR_ON_DEVICE,
)
from torchlint.knowledge.ops import Cause
from torchlint.project.summary import Unit
from torchlint.rules import Report, Rule
from torchlint.rules.hidden_sync.cpu_tables import reads_index
from torchlint.rules.hidden_sync.distributions import distribution_wait
from torchlint.rules.hidden_sync.libraries import library_wait
from torchlint.rules.hidden_sync.waits import Wait, is_error_caught
from torchlint.semantic.effects.gradients import records_graph
from torchlint.semantic.effects.indexing import Index, foreign_mask, index_wait
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.remedies import for_index
from torchlint.semantic.effects.syncs import op_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, heat, is_in_training
from torchlint.semantic.heat.multipliers import unit_at
from torchlint.semantic.model.calls import Call
from torchlint.values import Grad

_INDEX_BY_NUMBER = (
    "Index with a Python number, as from one `.tolist()` before the loop. Or keep the table on the GPU, and use "
    "`index_select`"
)


class HiddenSync(Rule):
    once_per_statement = True

    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        if (call := facts.call(node)) is None:
            return
        wait = (_op_wait(facts, call) if call.op else distribution_wait(facts, call)) or library_wait(facts, call)
        if wait is not None and (hot := heat(facts, node)).is_hot:
            summary = f"`{call.name}` syncs {wait.why}"
            self.report_sync(node, wait.severity, summary, wait.advice, hot)

    def can_be_covered(self, report: Report) -> bool:
        """An element loop's finding stands only for what it does to single elements."""
        wait = index_wait(self.facts, report.node) if type(report.node) is cst.Subscript else None
        return wait is not None and wait.kind in (Index.SCALAR, Index.STORED_NUMBER)

    def visit_Subscript(self, node: cst.Subscript) -> None:
        facts = self.facts
        if reads_index(facts, node) and (hot := heat(facts, node)).is_hot:
            summary = f"{self.quote(node.value, 'This table')} is made on the CPU, and a GPU tensor as its index syncs"
            self.report_sync(node, Severity.WARNING, summary, _INDEX_BY_NUMBER, hot)
        cost = _index_cost(facts, node)
        if cost and (hot := heat(facts, node)).is_hot and (advice := for_index(facts, node)):
            severity = Severity.INFO if _is_minor_upload(facts, node, hot) else Severity.WARNING
            self.report_sync(node, severity, f"{cost}, and syncs", advice, hot)


def _is_minor_upload(facts: Facts, node: cst.Subscript, hot: Heat) -> bool:
    """Whether it uploads an index or a number in inference, which soon waits for its results anyway."""
    wait = index_wait(facts, node)
    if is_in_training(facts, hot) or (wait is not None and wait.kind is Index.SCALAR):
        return False
    return unit_at(facts, hot) not in (Unit.LAYER, Unit.TOKEN)


def _index_cost(facts: Facts, node: cst.Subscript) -> str | None:
    if foreign_mask(facts, node) is not None:
        return "Indexing with a NumPy mask or a list of bools uploads it"
    if (wait := index_wait(facts, node)) is None:
        return None
    if wait.kind is Index.STORED_NUMBER:
        return "Storing a Python number into single elements uploads it"
    return f"Indexing with {wait.kind.value} {'reads' if wait.kind is Index.SCALAR else 'uploads'} it"


def _op_wait(facts: Facts, call: Call) -> Wait | None:
    if call.op in ops.BACKWARD_WAITS:
        is_trained = facts.value(call.subject).grad is Grad.LIKELY and on_device(facts, call.subject)
        is_trained = is_trained and records_graph(facts, call.site)
        return Wait("when its backward pass looks for zeros", ADD_LOGARITHMS, Severity.INFO) if is_trained else None
    cause = op_wait(facts, call)
    if cause is Cause.READ:
        return Wait("to read a tensor that stands for a number", FOR_VALUE.get(call.op, PASS_NUMBER))
    if cause is Cause.UPLOAD:
        return Wait("to upload a 0-dim CPU tensor", SCALAR_ON_DEVICE)
    if cause is not Cause.CHECK or (call.op in ops.UNCHECKED_FORMS and is_error_caught(facts, call.node)):
        return None
    if call.op in ops.CHECKS_STD:
        return Wait("to check that `std` is not negative", OWN_NOISE)
    if call.op in FOR_CHECK:
        return Wait("to check its values", FOR_CHECK[call.op])
    return Wait("to check its values", NO_OTHER_FORM, Severity.INFO)


def _judge(evidence: Evidence) -> Ruling:
    """The call may reach the wait through the project's own code, as a subclass's constructor does."""
    return waits_for(*Cause)(evidence._replace(inside=evidence.inclusive))


CRITERION = Criterion(_judge)
