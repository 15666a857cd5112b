"""TL302: a constant or a list uploaded to the device, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, made_uploads
from torchlint.knowledge import dtypes
from torchlint.knowledge.ops import FROM_DATA, NEW_FACTORIES, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.remedies import for_data, is_one_number, severity_of_data
from torchlint.semantic.effects.transfers import data_of, is_constant, slow_content
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.values import LIST, Kind, Place


class ConstantUpload(Rule):
    calls = frozenset({*FROM_DATA, *dtypes.LEGACY_TYPES, "new_tensor", "new"})

    def check_call(self, call: Call) -> None:
        facts, data = self.facts, data_of(call) or _list_for_new(self.facts, call)
        is_placed = (
            "device" in call.keywords or call.op in NEW_FACTORIES or facts.value(call.node).place is Place.DEVICE
        )
        if data is None or not is_placed or not on_device(facts, call.node):
            return
        value = facts.value(data)
        if value.items == () or (call.op in dtypes.LEGACY_TYPES and value.kind is not Kind.SEQUENCE):
            return  # Nothing to upload, or a size.
        hot = heat(facts, call.node)
        if not hot.is_hot or slow_content(facts, call) is not None:
            return
        summary = f"`{call.name}` uploads {self.quote(data, 'Python data')}, and syncs"
        is_needless = is_one_number(facts, data) or is_constant(facts, data)
        # A test of its type has shown that it is no tensor, or the call does: `torch.tensor` warns if it is given one.
        is_no_tensor = value.place is Place.HOST or call.op == "tensor"
        is_other_data = value.kind is Kind.UNKNOWN and is_no_tensor and value.role is None
        if is_needless or ((value.kind is Kind.SEQUENCE or is_other_data) and hot.level is Level.STEP):
            severity = severity_of_data(facts, data, hot)
            self.report_sync(call.node, severity, summary, for_data(facts, data, call.node), hot)


def _list_for_new(facts: Facts, call: Call) -> cst.BaseExpression | None:
    """The list that `x.new(...)` uploads. It takes numbers and shapes for sizes."""
    given = call.args[0] if call.op == "new" and len(call.args) == 1 and not call.unpacks_args else None
    value = facts.value(given)
    return given if value.kind is Kind.SEQUENCE and value.const == LIST else None


CRITERION = Criterion(made_uploads, removes=(Cause.UPLOAD,), lowers=("uploads", "syncs"))
