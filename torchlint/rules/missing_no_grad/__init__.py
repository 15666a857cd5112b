"""TL502: a model run with autograd on, where no gradient is taken."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.knowledge.switches import Switch
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.effects.gradients import (
    evaluated_with_grad,
    may_be_differentiated_outside,
    runs_with_dropped_graph,
    takes_gradient,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.project import has_switch
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import path
from torchlint.wording import plural

_KEEP_MASKS = (
    ". torch's attention layers then treat masks differently, unless `torch.backends.mha.set_fastpath_enabled(False)`"
    " is called"
)


class MissingNoGrad(Rule):
    def visit_Module(self, node: cst.Module) -> None:
        self._check(self.facts.scope(node))

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        self._check(self.facts.scope(node))

    def _check(self, scope: Scope) -> None:
        for run in evaluated_with_grad(self.facts, scope):
            hot = heat(self.facts, run.node)
            if not hot.is_cold and not _guards_itself(run) and not may_be_differentiated_outside(self.facts, run.node):
                model = self.quote(run.node.func, "The model")
                summary = (
                    f"{model} is only evaluated here, but autograd still keeps its activations for a backward pass"
                )
                advice = "Run it under `torch.no_grad()`" + self._caveat()
                self.report(run.node, Severity.WARNING, summary, advice, hot)
        for run in runs_with_dropped_graph(self.facts, scope):
            hot = heat(self.facts, run.node)
            if hot.level >= Level.UNKNOWN and not _guards_itself(run):
                model = self.quote(run.node.func, "the model")
                summary = f"Autograd keeps the activations of {model}, though its result is only used without a graph"
                # One layer keeps little. In training, a whole model's activations add to the peak of memory.
                is_layer = self.facts.value(run.node.func).text not in ("", "Module", "Sequential")
                is_costly = not is_layer and is_in_training(self.facts, hot) and self._also_trains(run)
                self.report(
                    run.node,
                    Severity.WARNING if is_costly else Severity.INFO,
                    summary,
                    "Put the run in a `torch.no_grad()` block" + self._caveat(),
                    hot,
                )

    def _caveat(self) -> str:
        return _KEEP_MASKS if _may_mask_differently(self.facts) else ""

    def _also_trains(self, run: Call) -> bool:
        """Whether its function takes a gradient, or runs the same model for another result."""
        calls, model = self.facts.calls_in(run.site.scope), path(run.node.func)
        return any(
            takes_gradient(call) or (call is not run and model and path(call.node.func) == model) for call in calls
        )


def _may_mask_differently(facts: Facts) -> bool:
    return has_switch(facts, Switch.BUILDS_FAST_ATTENTION) and has_switch(facts, Switch.MASKS_ATTENTION)


def _guards_itself(run: Call) -> bool:
    """transformers' `generate` runs under `no_grad`. One that the file defines is judged by its own runs."""
    return run.name == "generate"


def _judge(evidence: Evidence) -> Ruling:
    counts, visits = evidence.inclusive, evidence.visits
    if not visits.graphs:
        return Ruling(REFUTED, "autograd recorded nothing", counts)
    if visits.backwards:
        return Ruling(REFUTED, "a backward pass used its graph", counts)
    return Ruling(CONFIRMED, f"autograd recorded {plural(visits.graphs, 'call')} that no backward pass used", counts)


CRITERION = Criterion(_judge, (Probe.GRAPHS,), needs="whether the callers leave autograd on", lowers=("graphs",))
