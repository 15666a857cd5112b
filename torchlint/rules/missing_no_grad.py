"""TL502: a model run in `eval()` mode with autograd on."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.gradients import evaluated_with_grad
from torchlint.analysis.heat import Level, heat
from torchlint.findings import Severity
from torchlint.rule import Rule


class MissingNoGrad(Rule):
    calls = frozenset({"eval"})

    def check_call(self, call: Call) -> None:
        for run in evaluated_with_grad(self.facts, call.site.scope):
            hot = heat(self.facts, run.node)
            if hot.is_hot or hot.level is Level.UNKNOWN:
                model = self.quote(run.node.func, "The model")
                summary = f"{model} is in `eval()` mode, but autograd still keeps its activations for a backward pass"
                advice = "Run it under `torch.no_grad()` or `torch.inference_mode()`"
                self.report(run.node, Severity.WARNING if hot.is_hot else Severity.INFO, summary, advice, hot)
