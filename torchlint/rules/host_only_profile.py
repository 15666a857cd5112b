"""TL602: a profiler that records the host alone, around device work."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.timers import profiled_work
from torchlint.findings import Severity
from torchlint.rule import Rule

_PROFILERS = ("torch.profiler.profile", "torch.autograd.profiler.profile")


class HostOnlyProfile(Rule):
    calls = frozenset({"profile"})

    def check_call(self, call: Call) -> None:
        if call.qualified in _PROFILERS and self._is_host_only(call) and profiled_work(self.facts, call):
            summary = "This profiler records only the host, so device time lands on whichever op waits for it"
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
