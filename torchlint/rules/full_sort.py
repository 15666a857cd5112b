"""TL403: a whole sort of which only the first few are kept."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.heat import heat
from torchlint.analysis.selections import sorted_cuts
from torchlint.findings import Severity
from torchlint.rule import Rule


class FullSort(Rule):
    calls = frozenset({"sort", "argsort"})

    def check_call(self, call: Call) -> None:
        if not call.op or "stable" in call.keywords or not sorted_cuts(self.facts, call):
            return
        hot = heat(self.facts, call.node)
        if not hot.is_cold:
            summary = f"`{call.op}` orders every element, and only the first or last few are kept"
            severity = Severity.WARNING if hot.is_hot else Severity.INFO
            self.report(call.node, severity, summary, "Use `topk`, with a k no larger than the dimension", hot)
