"""TL102: a blocking copy to the host, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import syncs_from
from torchlint.findings import Severity
from torchlint.knowledge.advice import BUFFER_ON_DEVICE, COLLECT_TENSORS, COPY_LESS, LOG_LATER
from torchlint.knowledge.ops import REDUCTIONS, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.host_copy.downloads import Fate, converted, fate, is_worked_on, stored_in_host_buffer
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.effects.fates import End, ends
from torchlint.semantic.effects.remedies import for_read
from torchlint.semantic.effects.syncs import host_copy, is_stop_test
from torchlint.semantic.effects.transfers import waits_anyway
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, heat, is_in_training
from torchlint.semantic.heat.project import trains
from torchlint.semantic.model.calls import Call
from torchlint.values import Place, Role, Value

_ADVICE = {
    Fate.RETURNS: "The result goes back to the GPU, so compute it there, if torch has the ops for it",
    Fate.REDUCED: "Reduce on the GPU, and read the result once for many steps",
    Fate.COLLECTED: COLLECT_TENSORS,
    Fate.STAYS: COPY_LESS,
}
_PASS_DTYPE = "This tensor type also means the CPU. If only the dtype is to change, pass one, such as `torch.float32`"


class HostCopy(Rule):
    calls = frozenset({"cpu", "to", "type", "numpy", "asarray", "array"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        tensor = host_copy(facts, call)
        if tensor is None or facts.value(tensor).role is Role.STATE:
            return
        hot = heat(facts, call.node)
        if not hot.is_hot or is_stop_test(facts, call.node):
            return
        outcome = fate(facts, call)
        if call.op == "type" and not _shows_download(facts.value(tensor), outcome):
            return
        # Outside a step, a loop that copies each result is the one copy at the end.
        is_wasted = outcome not in (Fate.COLLECTED, Fate.STAYS) and is_unconditional(facts, call.node)
        if outcome is not Fate.NEEDED and (hot.level is Level.STEP or is_wasted):
            summary = f"Copying {self.quote(tensor)} to the CPU syncs: the CPU waits for the GPU"
            advice = _PASS_DTYPE if call.op == "type" else _advice(facts, call, outcome)
            is_avoidable = call.op == "type" or _is_avoidable(facts, call, outcome, hot)
            self.report_sync(call.node, Severity.WARNING if is_avoidable else Severity.INFO, summary, advice, hot)

    def visit_AssignTarget(self, node: cst.AssignTarget) -> None:
        if type(node.target) is cst.Subscript and (stored := stored_in_host_buffer(self.facts, node.target)):
            hot = heat(self.facts, node)
            if hot.is_hot:
                summary = (
                    f"Storing {self.quote(stored)} into a CPU tensor syncs: the CPU waits for the GPU, "
                    "and that tensor is then uploaded"
                )
                self.report_sync(node.target, Severity.WARNING, summary, BUFFER_ON_DEVICE, hot)


def _advice(facts: Facts, copy: Call, outcome: Fate) -> str:
    result = converted(facts, copy)
    if outcome is Fate.READ:
        return for_read(facts, result)
    return LOG_LATER if outcome is Fate.STAYS and ends(facts, result) == {End.REPORTED} else _ADVICE[outcome]


def _is_avoidable(facts: Facts, copy: Call, outcome: Fate, hot: Heat) -> bool:
    loop, result = copy.site.loop, converted(facts, copy)
    if End.OUTSIDE in ends(facts, result) or (outcome is not Fate.RETURNS and loop and waits_anyway(facts, loop)):
        return False
    if outcome is Fate.RETURNS:
        return not is_worked_on(facts, copy)
    if outcome is Fate.REDUCED and (taker := consuming_call(facts, result)) and taker.name in REDUCTIONS:
        return taker.receiver is result or is_in_training(facts, hot)
    # The results of inference have to reach the CPU at some point.
    if not is_in_training(facts, hot):
        return False
    return outcome in (Fate.READ, Fate.REDUCED) or trains(facts, copy.site.scope) or not is_worked_on(facts, copy)


def _shows_download(source: Value, outcome: Fate) -> bool:
    """Whether a cast to a CPU tensor type leaves the GPU. One that an upload follows mostly starts on the CPU."""
    return source.tensor_like and (source.place is Place.DEVICE or outcome is not Fate.RETURNS)


CRITERION = syncs_from(Cause.DOWNLOAD)
