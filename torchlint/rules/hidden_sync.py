"""TL106: ops that sync without looking as if they do, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, syncs_from
from torchlint.findings import Severity
from torchlint.knowledge.torch_table import Cause
from torchlint.rules import Rule
from torchlint.semantic.effects.places import may_be_on_device, on_device
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import LIST, Kind, Place
from torchlint.syntax.nodes import indices

_CHECKED = {"linalg.inv": "inv", "inverse": "inv", "linalg.cholesky": "cholesky", "cholesky": "cholesky"}
_CHECKED |= {"linalg.solve": "solve", "linalg.lu_factor": "lu_factor"}


class HiddenSync(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None:
            return
        if call.op in _CHECKED and on_device(facts, call.subject):
            advice = f"Use `torch.linalg.{_CHECKED[call.op]}_ex`, which does not raise on a bad matrix"
            self._report(node, f"`{call.name}` makes Python wait for the device, to check for errors", advice)
        elif call.qualified.startswith("torch.distributions.") and self._validates(call):
            summary = f"`{call.name}` makes Python wait for the device, to validate its arguments"
            self._report(node, summary, "Pass `validate_args=False`")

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
        return "set_default_validate_args" not in facts.source.text and any(
            (value := facts.value(given.value)).tensor_like and may_be_on_device(facts, given.value, value)
            for given in call.node.args
        )

    def _report(self, node: cst.CSTNode, summary: str, advice: str) -> None:
        hot = heat(self.facts, node)
        if hot.is_hot:
            self.report(node, Severity.WARNING, summary, advice, hot)


CRITERION = Criterion(syncs_from(*Cause))
