"""TL601: a wall-clock interval that starts or ends with device work queued."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.timers import interval_flaw
from torchlint.analysis.values import Role
from torchlint.findings import Severity
from torchlint.rule import Rule


class UnsynchronizedTimer(Rule):
    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        if type(node.operator) is not cst.Subtract or self.facts.value(node.left).role is not Role.CLOCK:
            return
        flaw = interval_flaw(self.facts, node)
        if flaw is None:
            return
        work = self.quote(flaw.work, "device work")
        if flaw.at_start:
            summary = f"This interval starts while {work} may still be running, and counts the wait for it"
        else:
            summary = f"This interval ends while {work} may still be running, so it times only the launch"
        advice = "Call `torch.cuda.synchronize()` before both readings of the clock, or time with CUDA events"
        self.report(node, Severity.ERROR, summary, advice)
