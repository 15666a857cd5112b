"""TL602: a profiler that records the host alone, around device work."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.rules import Rule
from torchlint.semantic.effects.queue import events_between
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.values import Place
from torchlint.wording import plural

_PROFILERS = ("torch.profiler.profile", "torch.autograd.profiler.profile")


class HostOnlyProfile(Rule):
    calls = frozenset({"profile"})

    def check_call(self, call: Call) -> None:
        if call.qualified in _PROFILERS and self._is_host_only(call) and profiled_work(self.facts, call):
            summary = "This profiler records only the CPU, so the GPU's time lands on whichever op syncs"
            advice = "Use `torch.profiler.profile` with `ProfilerActivity.CUDA` among its `activities`"
            self.report(call.node, Severity.ERROR, summary, advice)

    def _is_host_only(self, call: Call) -> bool:
        facts, keywords = self.facts, call.keywords
        if call.unpacks_keywords or "use_device" in keywords:
            return False
        if "use_cuda" in keywords:
            return facts.value(keywords["use_cuda"]).const is False
        if call.qualified == "torch.autograd.profiler.profile":
            return True
        activities = facts.value(keywords.get("activities")).items
        return bool(activities) and all(activity.text.endswith(".CPU") for activity in activities or ())


def profiled_work(facts: Facts, profiler: Call) -> bool:
    """Whether work that is known to be on a device runs in the profiler's `with` block, or else after it is made."""
    statement, scope = facts.tree.statement(profiler.node), profiler.site.scope
    last = facts.tree.last(statement if type(statement) is cst.With else scope.node)
    return any(
        facts.value(event.node).place is Place.DEVICE
        for event in events_between(facts, scope, facts.tree.last(profiler.node), last)
    )


def _judge(evidence: Evidence) -> Ruling:
    if ops := evidence.everywhere.unprofiled_ops:
        return Ruling(CONFIRMED, f"the profiler was blind to {plural(ops, 'device op')}", evidence.inclusive)
    return Ruling(REFUTED, "no GPU op ran under a CPU-only profiler", evidence.inclusive)


CRITERION = Criterion(_judge, (Probe.PROFILER,), needs="what runs under the profiler", lowers=("unprofiled_ops",))
