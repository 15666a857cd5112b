"""TL502: a model run in `eval()` mode with autograd on."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.gradients import evaluated_with_grad
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.scopes import Scope
from torchlint.findings import Severity
from torchlint.rule import Rule


class MissingNoGrad(Rule):
    def visit_Module(self, node: cst.Module) -> None:
        self._check(self.facts.scope(node))

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        self._check(self.facts.scope(node))

    def _check(self, scope: Scope) -> None:
        for run in evaluated_with_grad(self.facts, scope):
            hot = heat(self.facts, run.node)
            if hot.is_hot or hot.level is Level.UNKNOWN:
                model = self.quote(run.node.func, "The model")
                summary = f"{model} is in `eval()` mode, but autograd still keeps its activations for a backward pass"
                advice = "Run it under `torch.no_grad()` or `torch.inference_mode()`"
                self.report(run.node, Severity.WARNING if hot.is_hot else Severity.INFO, summary, advice, hot)
