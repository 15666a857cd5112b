"""TL802: a barrier or a collective of Python objects on every step."""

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
from torchlint.knowledge import names
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.heat.levels import heat
from torchlint.wording import plural


class StepCollective(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None or call.name not in names.COLLECTIVES or call.callees:
            return
        if not call.qualified.startswith("torch.distributed.") and call.name != "wait_for_everyone":
            return
        hot = heat(facts, node)
        if hot.level is not Level.STEP:
            return
        if "object" in call.name:
            summary = f"`{call.name}` pickles its objects, and waits for the device and for every rank"
            advice = "Send a tensor with `all_reduce` or `all_gather`, or do it every n steps"
        else:
            summary = f"`{call.name}` makes every rank wait for the slowest, and for its own device"
            advice = "Remove it: the step's own collectives keep the ranks together"
        self.report(node, Severity.WARNING, summary, advice, hot)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.collectives:
        return needs_repeats(
            evidence, Ruling(CONFIRMED, f"it waited for the ranks {plural(counts.collectives, 'time')}", counts)
        )
    return Ruling(REFUTED, "it waited for no rank", counts)


CRITERION = Criterion(_judge, (Probe.RANKS,), needs="a process group")
