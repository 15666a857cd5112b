"""TL105: `synchronize`, `empty_cache` or `gc.collect` on every step."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.heat import Level, heat
from torchlint.analysis.syncs import is_synchronize, waits_for_copy
from torchlint.analysis.syntax import descendants, last_name
from torchlint.analysis.timers import is_timed
from torchlint.findings import Severity
from torchlint.rule import Rule


class ExplicitSync(Rule):
    def visit_Expr(self, node: cst.Expr) -> None:
        facts = self.facts
        call = facts.call(node.value)
        if call is None:
            return
        if call.name == "empty_cache" and call.qualified.startswith("torch."):
            summary = "`empty_cache` hands memory back to the driver, and the next step must allocate it again"
            advice = "Remove it, or call it only after running out of memory"
        elif call.qualified == "gc.collect" and facts.uses_torch:
            summary, advice = "`gc.collect` scans every Python object", "Remove it, or collect every n steps"
        elif is_synchronize(facts, call) and not is_timed(facts, call) and not waits_for_copy(facts, call):
            summary = f"`{call.name}` makes Python wait for the device"
            advice = "Remove it: work on one stream is already ordered"
        else:
            return
        hot = heat(facts, node)
        if hot.level is Level.STEP and not self._is_optional(node):
            self.report(call.node, Severity.WARNING, summary, advice, hot)

    def _is_optional(self, node: cst.CSTNode) -> bool:
        """Whether it stands under a condition other than that there is a device."""
        site = self.facts.site(node)
        for outer in self.facts.tree.ancestors(node):
            if outer is (site.loop.node if site.loop else site.scope.node):
                break
            if type(outer) is cst.If:
                named = " ".join(last_name(part) or self.facts.value(part).text for part in descendants(outer.test))
                if "cuda" not in named and "is_available" not in named:
                    return True
        return False
