"""TL202: a Python builtin that walks a device tensor."""

from __future__ import annotations

from torchlint.evidence.criteria import CONFIRMED, INCONCLUSIVE, Criterion, Evidence, Ruling, absent
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind, Place
from torchlint.wording import plural

_METHODS = {
    "sum": ".sum(0)",
    "max": ".max()",
    "min": ".min()",
    "any": ".any()",
    "all": ".all()",
    "sorted": ".sort(0).values",
}


class BuiltinReduce(Rule):
    calls = frozenset(_METHODS)

    def check_call(self, call: Call) -> None:
        if not call.qualified.startswith("builtins.") or call.unpacks_args or not call.args:
            return
        value = self.facts.value(call.args[0])
        if (len(call.args) > 1 and call.name != "sum") or value.kind is not Kind.TENSOR or value.place is Place.HOST:
            return
        hot, advice = heat(self.facts, call.node), f"Use the tensor's `{_METHODS[call.name]}`"
        if "key" in call.keywords:
            advice = "Call `.tolist()` on it first, and have `key` work on Python numbers"
        if hot.level is Level.NEVER:
            return
        if not on_device(self.facts, call.args[0]):
            # Wherever it is, a mask has one element for each of a whole tensor's.
            if dtypes.is_mask(value.dtype):
                summary = f"Builtin `{call.name}` makes a tensor of each element of {self.quote(call.args[0])}"
                self.report(call.node, Severity.INFO, summary, advice, hot)
        else:
            cost = "launches an op" if call.name == "sum" else "syncs"
            summary = f"Builtin `{call.name}` {cost} for each element of {self.quote(call.args[0])}"
            report = self.report if call.name == "sum" else self.report_sync
            # In inference, a test of all sequences or of any mostly has a batch of one, or a few.
            is_few = call.name in ("all", "any") and not is_in_training(self.facts, hot)
            report(call.node, Severity.INFO if is_few else Severity.ERROR, summary, advice, hot, tensor=call.args[0])


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.ops + counts.syncs)
    if counts.ops + counts.syncs:
        work = f"{plural(counts.ops, 'op')} and {plural(counts.syncs, 'sync')}"
        if counts.ops + counts.syncs <= evidence.visits.hits:
            return Ruling(INCONCLUSIVE, "it visited no more than one element a run", counts)
        return Ruling(CONFIRMED, f"going through the elements cost {work}", counts)
    return absent(counts, "it did no GPU work")


CRITERION = Criterion(_judge, removes=(Cause.READ,), lowers=("syncs", "ops"))
