"""TL203: a tensor grown by `cat` on every iteration or call."""

from __future__ import annotations

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, needs_repeats
from torchlint.findings import Severity
from torchlint.knowledge.ops import JOINS
from torchlint.rules import Rule
from torchlint.rules.cat_in_loop.growth import growth
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import reads_loader, trains
from torchlint.semantic.model.calls import Call
from torchlint.wording import size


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
            # Other loops mostly join a few chunks, layers or scales.
            loop = grown.loop
            is_long = loop is None or reads_loader(self.facts, loop) or trains(self.facts, loop)
            severity = Severity.ERROR if is_long else Severity.INFO
            advice = "Collect the parts in a list, with a `clone()` of any that is edited later, and join them once"
            self.report(call.node, severity, summary, advice, hot, tensor=call.node)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.regrown)
    if counts.regrown:
        return Ruling(CONFIRMED, f"it copied {size(counts.regrown_bytes)} that it had already joined", counts)
    return needs_repeats(evidence, Ruling(REFUTED, "it never joined its own earlier result", counts))


CRITERION = Criterion(_judge, grows_with_calls=True, lowers=("regrown_bytes",))
