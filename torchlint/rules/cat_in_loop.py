"""TL203: a tensor grown by `cat` on every iteration or call."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.growth import growth
from torchlint.analysis.heat import heat
from torchlint.analysis.torch_table import JOINS
from torchlint.findings import Severity
from torchlint.rule import Rule


class CatInLoop(Rule):
    calls = JOINS

    def check_call(self, call: Call) -> None:
        grown = growth(self.facts, call)
        if grown is None:
            return
        hot = heat(self.facts, call.node)
        if hot.is_hot:
            each = "iteration" if grown.loop else "call"
            summary = f"`{call.op}` copies all of `{grown.name}` on every {each}, so the cost grows quadratically"
            self.report(call.node, Severity.ERROR, summary, "Collect the parts in a list, and join them once", hot)
