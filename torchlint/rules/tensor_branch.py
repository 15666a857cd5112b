"""TL103: Python control flow on a device tensor's value, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.picks import is_loop_element
from torchlint.analysis.syncs import call_test, is_stop_test, is_tensor_test, is_truth_tested, tests_membership
from torchlint.analysis.syntax import small_statements
from torchlint.analysis.values import Kind
from torchlint.findings import Severity
from torchlint.rule import Rule

_SELECT = "Compute without the branch, with `torch.where`, `clamp` or a mask, or decide from values on the host"
_CHECK = "Check under a debug flag or every n steps, or use `torch._assert_async`"


class TensorBranch(Rule):
    calls = frozenset({"equal", "allclose", "is_nonzero", "bool", "min", "max"})

    def check_call(self, call: Call) -> None:
        how = call_test(self.facts, call)
        if how is not None:
            is_choice = call.name in ("min", "max")
            self._report(call.node, how, f"Use `clamp` or `torch.{call.name}imum`" if is_choice else None)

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
            self._report(node, "`in` on a tensor", "Use `torch.isin`, and go on with its result as a mask")

    def _test(self, test: cst.BaseExpression) -> None:
        if is_tensor_test(self.facts, test):
            self._report(test, f"Branching on {self.quote(test)}")

    def _report(self, node: cst.BaseExpression, how: str, advice: str | None = None) -> None:
        hot = heat(self.facts, node)
        # Outside a step, a helper that a loop asks is mostly there to decide what Python does next.
        is_decision = hot.level is Level.LOOP and hot.through is not None
        if hot.is_hot and not is_decision and not is_stop_test(self.facts, node):
            if is_loop_element(self.facts, node):
                advice = "Call `.tolist()` once before the loop, and branch on Python numbers"
            advice = advice or (_CHECK if _is_validation(self.facts.tree.statement(node)) else _SELECT)
            self.report(node, Severity.WARNING, f"{how} makes Python wait for the device", advice, hot)


def _is_validation(statement: cst.CSTNode) -> bool:
    if type(statement) is cst.If:
        return type(small_statements(statement.body)[-1]) is cst.Raise
    return type(statement) in (cst.Assert, cst.Expr)
