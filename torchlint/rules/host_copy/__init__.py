"""TL102: a blocking copy to the host, in hot code."""

from __future__ import annotations

from torchlint.evidence.criteria import syncs_from
from torchlint.findings import Severity
from torchlint.knowledge.advice import COLLECT_TENSORS, COPY_LESS
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.host_copy.downloads import Fate, fate, is_worked_on
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.effects.syncs import host_copy, is_stop_test
from torchlint.semantic.heat.levels import heat, is_in_training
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
            summary = f"Copying {self.quote(tensor)} to the host makes Python wait for the device"
            # The results of inference have to reach the host at some point.
            is_avoidable = outcome is Fate.REDUCED or (
                (outcome is Fate.RETURNS or is_in_training(facts, hot)) and not is_worked_on(facts, call)
            )
            advice = _PASS_DTYPE if call.op == "type" else _ADVICE[outcome]
            self.report_sync(call.node, Severity.WARNING if is_avoidable else Severity.INFO, summary, advice, hot)


def _shows_download(source: Value, outcome: Fate) -> bool:
    """Whether a cast to a CPU tensor type leaves the GPU. One that an upload follows mostly starts on the CPU."""
    return source.tensor_like and (source.place is Place.DEVICE or outcome is not Fate.RETURNS)


CRITERION = syncs_from(Cause.DOWNLOAD)
