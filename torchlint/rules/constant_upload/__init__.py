"""TL302: a constant or a list uploaded to the device, in hot code."""

from __future__ import annotations

from torchlint.evidence.criteria import Criterion, made_uploads
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.knowledge.ops import FROM_DATA, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.remedies import for_data, is_one_number
from torchlint.semantic.effects.transfers import data_of, is_constant, slow_content
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind, Place


class ConstantUpload(Rule):
    calls = frozenset({*FROM_DATA, *dtypes.LEGACY_TYPES, "new_tensor"})

    def check_call(self, call: Call) -> None:
        facts, data = self.facts, data_of(call)
        is_placed = "device" in call.keywords or call.op == "new_tensor" or facts.value(call.node).place is Place.DEVICE
        if data is None or not is_placed or not on_device(facts, call.node):
            return
        value = facts.value(data)
        if value.items == () or (call.op in dtypes.LEGACY_TYPES and value.kind is not Kind.SEQUENCE):
            return  # Nothing to upload, or a size.
        hot = heat(facts, call.node)
        if not hot.is_hot or slow_content(facts, call) is not None:
            return
        summary = f"`{call.name}` uploads {self.quote(data, 'Python data')}, and makes Python wait for the device"
        is_needless = is_one_number(facts, data) or is_constant(facts, data)
        if is_needless or (value.kind is Kind.SEQUENCE and hot.level is Level.STEP):
            severity = Severity.WARNING if is_needless else Severity.INFO
            self.report_sync(call.node, severity, summary, for_data(facts, data, call.node), hot)


CRITERION = Criterion(made_uploads, removes=(Cause.UPLOAD,))
