"""TL401: `max` or `min` over a dimension, with half of the result dropped."""

from __future__ import annotations

from torchlint.analysis import dtypes
from torchlint.analysis.calls import Call
from torchlint.analysis.heat import Level, heat, on_device, works_on_host
from torchlint.analysis.selections import half_used_later, reduces_dimension, used_half
from torchlint.analysis.values import Grad
from torchlint.findings import Severity
from torchlint.rule import Rule


class UnusedIndices(Rule):
    calls = frozenset({"max", "min"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if not call.op or not reduces_dimension(facts, call):
            return
        half = used_half(facts, call) or half_used_later(facts, call)
        if half is None or (not half.is_values and dtypes.is_mask(facts.value(call.subject).dtype)):
            return  # `argmax` rejects a mask.
        hot = heat(facts, call.node)
        is_aside = hot.is_cold or works_on_host(facts, call.site.scope)
        if hot.level is Level.NEVER or (is_aside and not on_device(facts, call.subject)):
            return
        dropped, better = ("indices", f"a{call.op}") if half.is_values else ("values", f"arg{call.op}")
        summary = f"`{call.op}` over a dimension also computes {dropped}, which nothing reads"
        advice = f"Use `{better}`"
        if half.is_values and facts.value(call.node).item is not None and facts.value(half.holder).grad is not Grad.NO:
            advice += ", unless a gradient must go to just one of tied elements, or the result is edited in place"
        self.report(
            call.node, Severity.WARNING if hot.is_hot and half.is_values else Severity.INFO, summary, advice, hot
        )
