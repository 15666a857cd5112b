"""TL502: a model run in `eval()` mode with autograd on."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.rules import Rule
from torchlint.semantic.effects.gradients import evaluated_with_grad
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.scopes import Scope
from torchlint.wording import plural


class MissingNoGrad(Rule):
    def visit_Module(self, node: cst.Module) -> None:
        self._check(self.facts.scope(node))

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        self._check(self.facts.scope(node))

    def _check(self, scope: Scope) -> None:
        for run in evaluated_with_grad(self.facts, scope):
            hot = heat(self.facts, run.node)
            if not hot.is_cold:
                model = self.quote(run.node.func, "The model")
                summary = (
                    f"{model} is only evaluated here, but autograd still keeps its activations for a backward pass"
                )
                advice = "Run it under `torch.no_grad()` or `torch.inference_mode()`"
                self.report(run.node, Severity.WARNING, summary, advice, hot)


def _judge(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "autograd recorded nothing", counts)
    if visits.backwards:
        return Ruling(REFUTED, "a backward pass used its graph", counts)
    return Ruling(CONFIRMED, f"autograd recorded {plural(visits.graphs, 'call')} that no backward pass used", counts)


CRITERION = Criterion(_judge, (Probe.GRAPHS,), needs="whether the callers leave autograd on")
