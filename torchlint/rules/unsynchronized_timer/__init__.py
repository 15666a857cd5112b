"""TL601: a wall-clock interval that starts or ends with device work queued."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, INCONCLUSIVE, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.knowledge.switches import Switch
from torchlint.project import questions
from torchlint.project.summary import Traits
from torchlint.rules import Rule
from torchlint.rules.unsynchronized_timer.hooks import follows_step, starting_method
from torchlint.rules.unsynchronized_timer.intervals import interval_flaw
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, has_switch, number, reads_loader, trains
from torchlint.semantic.summary.traits import class_traits
from torchlint.values import Role


class UnsynchronizedTimer(Rule):
    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        if type(node.operator) is not cst.Subtract or self.facts.value(node.left).role is not Role.CLOCK:
            return
        if (start := starting_method(self.facts, node)) is not None:
            flawed = "starts while the step" if follows_step(start) else "ends while the work in it"
            summary = f"This interval, from `{start.name}`, {flawed} may still be running"
            is_progress = "train" in start.name or start.name.startswith(("on_step", "on_batch"))
            self._report(node, summary, is_progress)
        if (flaw := interval_flaw(self.facts, node)) is None:
            return
        work = self.quote(flaw.work, "GPU work")
        if flaw.at_start:
            summary = f"This interval starts while {work} may still be running, and counts the wait for it"
        else:
            summary = f"This interval ends while {work} may still be running, so it times only the launch"
        # In a loop over batches the queue stays short, so the laps are right on average: they are a progress report.
        is_progress = any(
            reads_loader(self.facts, loop) or trains(self.facts, loop) for loop in self.facts.site(node).loops()
        )
        self._report(node, summary, is_progress)

    def _report(self, node: cst.BinaryOperation, summary: str, is_progress: bool) -> None:
        api = "torch.accelerator" if has_switch(self.facts, Switch.OTHER_BACKEND) else "torch.cuda"
        advice = f"Write `if {api}.is_available(): {api}.synchronize()` before both readings of the clock"
        if is_progress:
            advice += ", and time n steps at once: a sync on every step would slow the loop"
        is_minor = is_progress or _is_in_unused_class(self.facts, node)
        self.report(node, Severity.INFO if is_minor else Severity.ERROR, summary, advice)


def _is_in_unused_class(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether nothing names its class or calls its method, so that nobody is seen to read the time."""
    scope = facts.site(node).scope
    if scope.owner is None or scope.owner.base_names or not class_traits(facts, scope.owner) & Traits.IS_UNMENTIONED:
        return False
    return not ask(facts, questions.is_used_elsewhere, number(facts, scope))


def _judge(evidence: Evidence) -> Ruling:
    early, readings = evidence.clocks.early_clock_reads, evidence.clocks.clock_reads
    if early:
        return Ruling(CONFIRMED, f"{early:,} of {readings:,} clock readings had GPU work queued", evidence.inclusive)
    if readings:
        return Ruling(REFUTED, "the GPU was idle at every clock reading", evidence.inclusive)
    return Ruling(INCONCLUSIVE, "it read no clock of the `time` module, and no other is traced", evidence.inclusive)


CRITERION = Criterion(
    _judge, (Probe.CLOCKS,), needs="what is queued when the clock is read", lowers=("early_clock_reads",)
)
