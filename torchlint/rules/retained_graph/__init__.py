"""TL501: a tensor that needs grad, kept beyond its step."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import (
    CONFIRMED,
    REFUTED,
    Criterion,
    Evidence,
    Ruling,
    needs_repeats,
)
from torchlint.findings import Severity
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.retained_graph.lifetimes import backpropagated, is_given_loss, may_be_needed, outlives_step
from torchlint.semantic.effects.gradients import records_graph
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import trains
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, names_in, only_index, path
from torchlint.values import Grad, Role


class RetainedGraph(Rule):
    """Reports the value that is kept."""

    calls = frozenset({"append", "extend"})

    def check_call(self, call: Call) -> None:
        if call.receiver is not None and len(call.args) == 1:
            given = call.args[0]
            whole = call.node.args if call.name == "append" else ()
            for part in given.elements if isinstance(given, (cst.Tuple, cst.List, cst.Dict)) else whole:
                self._check(call.receiver, part.value)

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        if type(node.operator) is cst.AddAssign:
            self._check(node.target, node.value)

    def visit_Assign(self, node: cst.Assign) -> None:
        value, target = node.value, node.targets[0].target
        if type(value) is cst.BinaryOperation and type(value.operator) is cst.Add and _is_entry(value.left, target):
            self._check(target, value.right)
        elif type(target) is cst.Subscript and self.facts.value(only_index(target)).role is Role.COUNTER:
            loop = self.facts.site(node).loop
            if loop is not None and names_in(only_index(target)) & names_in(loop.target) and trains(self.facts, loop):
                self._check(target, value)

    def _check(self, store: cst.BaseExpression, kept: cst.BaseExpression) -> None:
        facts, value = self.facts, self.facts.value(kept)
        has_graph = value.grad is Grad.LIKELY and value.tensor_like and value.role not in (Role.STATE, Role.INPUT)
        if not has_graph and not is_given_loss(facts, kept):
            return
        if (entry := facts.call(store)) is not None and entry.name == "setdefault" and entry.receiver is not None:
            store = entry.receiver
        while type(store) is cst.Subscript:
            store = store.value
        # Heat and grad mode come last: other files often change them, which would cost this one a second check.
        if (name := path(store)) is None or not outlives_step(facts, name, kept):
            return
        if (hot := heat(facts, kept)).level is not Level.STEP or not records_graph(facts, facts.site(kept)):
            return
        if name not in backpropagated(facts, facts.site(kept).scope) and not may_be_needed(facts, kept):
            summary = f"`{name}` keeps {self.quote(kept)} with its autograd graph, so memory grows with every step"
            self.report(kept, Severity.ERROR, summary, "Keep `.detach()` of it, and add up in float32 or wider", hot)


def _is_entry(read: cst.BaseExpression, target: cst.BaseExpression) -> bool:
    """Whether it reads what is about to be assigned, also as `totals.get(key, 0)`."""
    if type(target) is cst.Subscript and type(read) is cst.Call and last_name(read) == "get":
        return path(target.value) is not None and path(read.func) == f"{path(target.value)}.get"
    return read.deep_equals(target)


def _judge(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "it kept no autograd graph", counts)
    if visits.late_backwards:
        return Ruling(REFUTED, "a later backward pass used what it kept", counts)
    return needs_repeats(evidence, Ruling(CONFIRMED, "it kept autograd graphs that no later backward used", counts))


CRITERION = Criterion(_judge, (Probe.GRAPHS,), grows_with_calls=True, lowers=("graphs",))
