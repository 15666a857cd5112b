"""TL402: a cast that is repeated, or that changes nothing."""

from __future__ import annotations

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, absent, needs_repeats
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.redundant_cast.casts import Reason, pure_cast, redundancy
from torchlint.semantic.effects.transfers import is_only_read
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.wording import plural


class RedundantCast(Rule):
    calls = frozenset({*dtypes.CAST_METHODS, "to", "type", "type_as"})
    is_compiled_away = True

    def check_call(self, call: Call) -> None:
        facts = self.facts
        found = redundancy(facts, call)
        if found is None or call.receiver is None:
            return
        hot = heat(facts, call.node)
        is_chain = pure_cast(facts, call.receiver) is not None and found.reason in (Reason.CHAIN, Reason.NO_OP)
        if hot.level is Level.NEVER or not (hot.is_hot or is_chain):
            return
        tensor = self.quote(call.receiver, "the tensor")
        if found.reason is Reason.NO_OP:
            summary, advice = f"This cast does nothing: {tensor} has that dtype", "Remove it"
        elif found.reason is Reason.CHAIN:
            summary, advice = "Two casts in a row can each copy the tensor", "Cast straight to the last dtype"
        elif found.reason is Reason.REPEATED:
            summary, advice = f"This casts {tensor} again, which has not changed", "Cast once, and reuse the result"
        elif found.reason is Reason.INVARIANT:
            summary, advice = f"This casts {tensor}, which the loop does not change", "Cast once, before the loop"
        elif found.reason is Reason.FROZEN:
            summary = f"This casts {tensor}, which does not change, and copies it unless it has that dtype"
            advice = "Store it in the dtype that it is used in, unless other code reads it or the whole module is cast"
        else:
            name = found.other.op if found.other else "the next op"
            summary = f"This cast can copy {tensor} only for `{name}` to read it"
            advice = "In its place, pass `dtype=torch.float32` to `sum`"
            advice = advice if name == "sum" else f"If it is float16, pass `dtype=torch.float32` to `{name}` instead"
        if found.reason in (Reason.REPEATED, Reason.INVARIANT) and not all(
            is_only_read(facts, cast.node) for cast in (call, found.other or call)
        ):
            advice += ", if nothing edits it"
        self.report(call.node, Severity.INFO, summary, advice, hot)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.casts + counts.noop_casts)
    wasted = {
        "repeated an earlier one of the same unchanged value": counts.repeated_casts,
        "copied what the cast before had just copied": counts.chained_casts,
        "fed an op that takes `dtype=`": counts.fusable_casts,
        "changed nothing, at the cost of a call but no copy": counts.noop_casts,
    }
    for what, count in wasted.items():
        if count:
            return Ruling(CONFIRMED, f"{plural(count, 'cast')} {what}", counts)
    if counts.casts:
        return needs_repeats(evidence, Ruling(REFUTED, "each cast was of a new value, and changed its dtype", counts))
    return absent(counts, "it cast nothing")


CRITERION = Criterion(_judge, repeats_earlier=True, lowers=("casts", "noop_casts"))
