"""TL503: a debugging mode that is always on."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.knowledge.names import SWITCHES
from torchlint.rules import Rule
from torchlint.semantic.effects.trainers import trainer_options
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import names_in, only_index
from torchlint.wording import plural

_VARIABLE = "CUDA_LAUNCH_BLOCKING"
BLOCKS_LAUNCHES = f"`{_VARIABLE}` makes the CPU wait for every kernel"
CHECKS_ANOMALIES = "Anomaly detection records a stack trace for every op, and checks every gradient"


class DebugMode(Rule):
    calls = frozenset({"set_detect_anomaly", "detect_anomaly", "setdefault", "putenv"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if call.name in ("setdefault", "putenv"):
            if call.qualified.startswith("os.") and [facts.value(arg).const for arg in call.args] == [_VARIABLE, "1"]:
                self._report(call.node, BLOCKS_LAUNCHES)
            return
        if call.name == "detect_anomaly":
            is_on = call.qualified.startswith("torch.") and type(facts.tree.parent(call.node)) is not cst.Expr
        else:
            is_on = call.qualified.startswith("torch.") and facts.value(call.argument(0, "mode")).const is True
        if is_on:
            self._report(call.node, CHECKS_ANOMALIES)

    def visit_Module(self, node: cst.Module) -> None:
        for trainer, flag in trainer_options(self.facts, "detect_anomaly"):
            if self.facts.value(flag).const is True:
                self._report(trainer, CHECKS_ANOMALIES)
        for trainer, modes in trainer_options(self.facts, "debug"):
            given = self.facts.value(modes)
            if any("underflow_overflow" in mode.text for mode in given.items or [given]):
                self._report(trainer, "`underflow_overflow` reads every module's inputs, outputs and weights")

    def visit_AssignTarget(self, node: cst.AssignTarget) -> None:
        facts, target = self.facts, node.target
        if type(target) is cst.Subscript and facts.value(target.value).const == "os.environ":
            statement = facts.tree.parent(node)
            is_on = type(statement) is cst.Assign and facts.value(statement.value).const == "1"
            if statement is not None and is_on and facts.value(only_index(target)).const == _VARIABLE:
                self._report(statement, BLOCKS_LAUNCHES)

    def _report(self, node: cst.CSTNode, summary: str) -> None:
        scope = self.facts.site(node).scope
        if conventions.is_debugging(scope, self.facts.filename) or scope.name in SWITCHES or self._is_optional(node):
            return
        callers = self.facts.callers(scope)
        if not (callers and all(self._is_optional(call.node) for call in callers)):
            self.report(node, Severity.WARNING, summary, "Switch it on only behind a debug flag")

    def _is_optional(self, node: cst.CSTNode) -> bool:
        return any(
            type(outer) in (cst.IfExp, cst.ExceptHandler, cst.MatchCase)
            or (type(outer) is cst.If and "__name__" not in names_in(outer.test))
            for outer in self.facts.tree.ancestors(node)
        )


def _judge(evidence: Evidence) -> Ruling:
    if ops := evidence.everywhere.debug_ops:
        return Ruling(CONFIRMED, f"it left {plural(ops, 'op')} to run in a debug mode", evidence.inclusive)
    return Ruling(REFUTED, "no op ran in a debug mode", evidence.inclusive)


CRITERION = Criterion(
    _judge, (Probe.DEBUG_MODES,), needs="what runs in the debug mode", lowers=("checked_ops", "blocked_ops")
)
