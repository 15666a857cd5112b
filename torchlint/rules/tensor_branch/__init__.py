"""TL103: Python control flow on a device tensor's value, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import syncs_from
from torchlint.findings import Severity
from torchlint.knowledge.ops import REDUCTIONS, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.remedies import branch_on, for_test
from torchlint.semantic.effects.syncs import TESTS, call_test, is_needed_stop, is_tensor_test, is_truth_tested
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_called_through
from torchlint.semantic.heat.project import reads_loader
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, names_in, path
from torchlint.values import Kind


class TensorBranch(Rule):
    calls = TESTS | {"bool", "min", "max"}

    def check_call(self, call: Call) -> None:
        how = call_test(self.facts, call)
        if how is not None:
            advice = f"Use `torch.{call.name}imum` for two tensors, or `clamp` for a tensor and a number"
            self._report(call.node, how, advice if call.name in ("min", "max") and not call.keywords else None)

    def visit_If(self, node: cst.If) -> None:
        self._test(node.test)

    def visit_While(self, node: cst.While) -> None:
        self._test(node.test)

    def visit_Assert(self, node: cst.Assert) -> None:
        self._test(node.test)

    def visit_IfExp(self, node: cst.IfExp) -> None:
        self._test(node.test)

    def visit_CompIf(self, node: cst.CompIf) -> None:
        self._test(node.test)

    def visit_UnaryOperation(self, node: cst.UnaryOperation) -> None:
        if type(node.operator) is cst.Not:
            self._test(node.expression)

    def visit_BooleanOperation(self, node: cst.BooleanOperation) -> None:
        self._test(node.left)
        if self.facts.value(node.right).kind is Kind.TENSOR and is_truth_tested(self.facts, node):
            self._test(node.right)

    def visit_Comparison(self, node: cst.Comparison) -> None:
        if tests_membership(self.facts, node):
            advice = "Use `(values == wanted).any()`, and go on with its result as a mask"
            self._report(node, "`in` on a tensor", advice if branch_on(self.facts, node) is None else None)

    def _test(self, test: cst.BaseExpression) -> None:
        if is_tensor_test(self.facts, test):
            self._report(test, f"Branching on {self.quote(test)}")

    def _report(self, node: cst.BaseExpression, how: str, advice: str | None = None) -> None:
        hot = heat(self.facts, node)
        # Outside a step, a helper that a loop asks is mostly there to decide what Python does next.
        is_decision = hot.level is Level.LOOP and is_called_through(self.facts, hot)
        if hot.is_hot and not is_decision and not is_needed_stop(self.facts, node, hot):
            if is_loop_element(self.facts, node):
                advice = "Call `.tolist()` once before the loop, `zip` that with the tensor, and branch on the numbers"
            advice = advice or for_test(self.facts, node)
            self.report_sync(node, Severity.WARNING, f"{how} syncs: the CPU waits for the GPU", advice, hot)


def is_loop_element(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is made of nothing on the device but the loop's own variable, as a time step is."""
    loop = facts.site(node).loop
    if loop is None or loop.iterable is None or reads_loader(facts, loop):
        return False
    if any(call.op in REDUCTIONS for part in descendants(node) if (call := facts.call(part))):
        return False
    tensors = {path(part) for part in descendants(node) if path(part) and facts.value(part).tensor_like}
    return bool(tensors) and tensors <= names_in(loop.target)


def tests_membership(facts: Facts, node: cst.Comparison) -> bool:
    target = node.comparisons[0]
    return type(target.operator) in (cst.In, cst.NotIn) and (
        on_device(facts, target.comparator) and facts.value(node.left).kind in (Kind.NUMBER, Kind.TENSOR)
    )


CRITERION = syncs_from(Cause.READ, Cause.DOWNLOAD)
