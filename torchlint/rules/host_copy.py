"""TL102: a blocking copy to the host, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.casts import consuming_call
from torchlint.analysis.heat import Level, heat
from torchlint.analysis.syncs import host_copy, is_stop_test
from torchlint.analysis.torch_table import REDUCTIONS
from torchlint.analysis.values import Role
from torchlint.findings import Severity
from torchlint.rule import Rule


class HostCopy(Rule):
    calls = frozenset({"cpu", "to", "numpy", "asarray", "array"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        tensor = host_copy(facts, call)
        if tensor is None or facts.value(tensor).role is Role.STATE or type(facts.tree.parent(call.node)) is cst.Expr:
            return
        hot = heat(facts, call.node)
        if not hot.is_hot or is_stop_test(facts, call.node) or self._is_saved(call):
            return
        if hot.level is Level.LOOP and not isinstance(call.site.loop and call.site.loop.node, (cst.For, cst.While)):
            return  # `[x.cpu() for x in results]` is the one copy at the end.
        consumer = consuming_call(facts, call.node)
        if consumer is not None and consumer.op == "numpy":
            consumer = consuming_call(facts, consumer.node)
        advice = "Compute on the device, and copy once at the end"
        if consumer is not None and consumer.name in REDUCTIONS:
            advice = f"Take the `{consumer.name}` on the device first, so that less is copied, and copy it less often"
        summary = f"Copying {self.quote(tensor)} to the host makes Python wait for the device"
        self.report(call.node, Severity.WARNING, summary, advice, hot)

    def _is_saved(self, call: Call) -> bool:
        around = (self.facts.call(node) for node in self.facts.tree.ancestors(call.node))
        return any(outer is not None and outer.name.startswith("save") for outer in around)
