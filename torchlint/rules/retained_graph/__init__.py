"""TL501: a tensor that needs grad, kept beyond its step."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, needs_repeats
from torchlint.findings import Severity
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.retained_graph.lifetimes import backpropagated, outlives_step
from torchlint.semantic.effects.gradients import records_graph
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Grad, Role
from torchlint.syntax.nodes import path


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


def _judge(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "it kept no autograd graph", counts)
    if visits.late_backwards:
        return Ruling(REFUTED, "a later backward pass used what it kept", counts)
    return needs_repeats(evidence, Ruling(CONFIRMED, "it kept autograd graphs that no later backward used", counts))


CRITERION = Criterion(_judge, (Probe.GRAPHS,), grows_with_calls=True)
