"""TL106: ops that sync without looking as if they do, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, syncs_from
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.knowledge.ops import Cause
from torchlint.rules import Rule
from torchlint.semantic.effects.places import may_be_on_device, on_device
from torchlint.semantic.effects.syncs import op_wait
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import LIST, Kind, Place
from torchlint.syntax.nodes import indices


class HiddenSync(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None or not (call.op or call.qualified):
            return
        cause, waits = op_wait(facts, call), f"`{call.name}` makes Python wait for the device"
        if cause is Cause.READ:
            self._report(node, f"{waits}, to read its value", "Pass a Python number, or use `torch.where`")
        elif cause is Cause.CHECK and call.op in ops.CHECKS_STD:
            self._report(
                node, f"{waits}, to check that `std` is not negative", "Use `mean + std * torch.randn_like(std)`"
            )
        elif cause is Cause.CHECK and call.op in ops.UNCHECKED_FORMS:
            advice = f"Use `torch.{ops.UNCHECKED_FORMS[call.op]}`, which does not raise on a bad matrix"
            self._report(node, f"{waits}, to check for errors", advice)
        elif cause is Cause.CHECK:
            advice = "It has no form that does not wait: call it once for a batch of matrices, or less often"
            self._report(node, f"{waits}, to check for errors", advice, Severity.INFO)
        elif call.qualified.startswith("torch.distributions.") and self._validates(call):
            self._report(node, f"{waits}, to validate its arguments", "Pass `validate_args=False`")

    def visit_Subscript(self, node: cst.Subscript) -> None:
        facts = self.facts
        if facts.value(node.value).kind is not Kind.TENSOR:
            return
        for index in indices(node):
            value = facts.value(index)
            is_numbers = value.item is not None and (value.item.kind is Kind.NUMBER or value.item.place is Place.HOST)
            if value.const == LIST and is_numbers and on_device(facts, node.value):
                summary = "Indexing with a Python list uploads the list, and makes Python wait for the device"
                self._report(node, summary, "Use a slice, or an index tensor that stays on the device")

    def _validates(self, call: Call) -> bool:
        facts = self.facts
        if facts.value(call.node).kind is not Kind.DISTRIBUTION or call.unpacks_keywords:
            return False
        if "validate_args" in call.keywords:
            return facts.value(call.keywords["validate_args"]).const is True
        return "set_default_validate_args" not in facts.code and any(
            (value := facts.value(given.value)).tensor_like and may_be_on_device(facts, given.value, value)
            for given in call.node.args
        )

    def _report(self, node: cst.CSTNode, summary: str, advice: str, severity: Severity = Severity.WARNING) -> None:
        hot = heat(self.facts, node)
        if hot.is_hot:
            self.report(node, severity, summary, advice, hot)


CRITERION = Criterion(syncs_from(*Cause))
