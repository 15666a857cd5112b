"""TL501: a tensor that needs grad, kept beyond its step."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.gradients import backpropagated, outlives_step, records_graph
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.syntax import path
from torchlint.analysis.values import Grad, Role
from torchlint.findings import Severity
from torchlint.rule import Rule


class RetainedGraph(Rule):
    """Reports the value that is kept."""

    calls = frozenset({"append"})

    def check_call(self, call: Call) -> None:
        if call.receiver is not None and len(call.args) == 1:
            self._check(call.receiver, call.args[0])

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        if type(node.operator) is cst.AddAssign:
            self._check(node.target, node.value)

    def visit_Assign(self, node: cst.Assign) -> None:
        value = node.value
        if type(value) is cst.BinaryOperation and type(value.operator) is cst.Add:
            target = node.targets[0].target
            if path(target) is not None and path(value.left) == path(target):
                self._check(target, value.right)

    def _check(self, store: cst.BaseExpression, kept: cst.BaseExpression) -> None:
        facts, value = self.facts, self.facts.value(kept)
        if value.grad is not Grad.LIKELY or not value.tensor_like or value.role is Role.STATE:
            return
        while type(store) is cst.Subscript:
            store = store.value
        name, hot = path(store), heat(facts, kept)
        if name is None or hot.level is not Level.STEP or not records_graph(facts, facts.site(kept)):
            return
        if outlives_step(facts, name, kept) and name not in backpropagated(facts, facts.site(kept).scope):
            summary = f"`{name}` keeps {self.quote(kept)} with its autograd graph, so memory grows with every step"
            self.report(kept, Severity.ERROR, summary, "Keep `.detach()` of it, and add up in float32 or wider", hot)
