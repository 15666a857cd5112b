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
from torchlint.knowledge.advice import NO_BARRIER, SEND_TENSOR
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_in_training, needs_option
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, last_name, words
from torchlint.wording import plural


class StepCollective(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None or call.name not in names.COLLECTIVES or call.callees:
            return
        if call.name == "monitored_barrier":  # Only gloo has it, and it is there to notice a rank that has stopped.
            return
        is_frameworks = call.name == "wait_for_everyone" or last_name(call.receiver) in ("fabric", "strategy")
        if not (call.qualified.startswith("torch.distributed.") or is_frameworks) or _is_occasional(facts, call):
            return
        hot = heat(facts, node)
        if hot.level is not Level.STEP or needs_option(facts, hot, node):
            return
        if "object" in call.name:
            summary = f"`{call.name}` pickles its objects, syncs, and waits for every rank"
            advice = SEND_TENSOR
        else:
            summary = f"`{call.name}` makes every rank wait for the slowest, and for its own GPU"
            advice = NO_BARRIER
        self.report_sync(node, Severity.WARNING if is_in_training(facts, hot) else Severity.INFO, summary, advice, hot)


def _is_occasional(facts: Facts, call: Call) -> bool:
    """Whether a barrier is in the body of a test for something else than that there are several ranks."""
    for branch, child in facts.tree.climb(call.node, cst.If) if "object" not in call.name else ():
        named = (word for part in descendants(branch.test) for word in words(last_name(part)))
        if (
            child is branch.body
            and facts.site(branch)[:2] == call.site[:2]
            and not names.has_word(tuple(named), names.RANK_WORDS)
        ):
            return True
    return False


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.collectives:
        return needs_repeats(
            evidence, Ruling(CONFIRMED, f"it waited for the ranks {plural(counts.collectives, 'time')}", counts)
        )
    return Ruling(REFUTED, "it waited for no rank", counts)


CRITERION = Criterion(_judge, (Probe.RANKS,), needs="a process group", lowers=("collectives",))
