"""TL304: the same unchanged tensor uploaded again and again."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, absent, needs_repeats
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.knowledge.advice import CLONE_IF_EDITED
from torchlint.knowledge.ops import MOVES, Cause
from torchlint.rules import Rule
from torchlint.semantic.bindings.uses import Access, access_of, reads_only_metadata
from torchlint.semantic.effects.contents import keeps_contents
from torchlint.semantic.effects.transfers import Repeat, is_only_read, is_upload, repeated_upload, viewed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.wording import plural

_NEVER_CAST = (dtypes.INTEGRAL, dtypes.MASK)
_CACHE = (
    "Move the whole of it in a function of the tensor and the device, under `@functools.cache` and "
    "`@torch.inference_mode(False)`"
)


class RepeatedTransfer(Rule):
    calls = MOVES

    def check_call(self, call: Call) -> None:
        repeat = repeated_upload(self.facts, call)
        if repeat is None or call.receiver is None:
            return
        hot = heat(self.facts, call.node)
        tensor, loop = viewed(self.facts, call.receiver), call.site.loop if repeat is Repeat.IN_LOOP else None
        if hot.is_hot and keeps_contents(self.facts, tensor, loop):
            summary = f"{self.quote(tensor, 'A tensor')} does not change, but is moved each time"
            self.report_sync(call.node, Severity.WARNING, summary, self._advice(call, call.receiver, repeat), hot)

    def _advice(self, call: Call, receiver: cst.BaseExpression, repeat: Repeat) -> str:
        if repeat is Repeat.IN_LOOP:
            advice = "Move it once, before the loop"
        elif can_be_buffer(self.facts, viewed(self.facts, receiver)):
            advice = "Make it a buffer, with `register_buffer(..., persistent=False)`, so that it moves with the module"
        else:
            advice = _CACHE
        if not is_only_read(self.facts, call.node):
            advice += CLONE_IF_EDITED
        return advice


def can_be_buffer(facts: Facts, tensor: cst.BaseExpression) -> bool:
    """A cast of the module would round a buffer of floats, and drop the imaginary part of a complex one.

    Other code that reads the attribute may need it on the host.
    """
    if type(tensor) is not cst.Attribute or dtypes.loosen(facts.value(tensor).dtype) not in _NEVER_CAST:
        return False
    namesakes = (each for each in facts.tree.of(cst.Attribute) if each.attr.value == tensor.attr.value)
    reads = {each for each in namesakes if access_of(facts, each)[0] is not Access.BIND}
    moved = {
        viewed(facts, call.receiver) for call in facts.calls_named(MOVES) if call.receiver and is_upload(facts, call)
    }
    return all(reads_only_metadata(facts, read) for read in reads - moved)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.uploads)
    if counts.changed_uploads:
        return Ruling(REFUTED, "the tensor changed between two uploads", counts)
    if counts.repeated_uploads:
        return Ruling(CONFIRMED, f"it uploaded unchanged data again {plural(counts.repeated_uploads, 'time')}", counts)
    if counts.uploads:
        return needs_repeats(evidence, Ruling(REFUTED, "each upload was of new data", counts))
    return absent(counts, "the tensor was already on the GPU")


CRITERION = Criterion(
    _judge,
    repeats_earlier=True,
    grows_with_calls=True,
    starts_on_host=True,
    removes=(Cause.UPLOAD,),
    lowers=("uploads",),
)
