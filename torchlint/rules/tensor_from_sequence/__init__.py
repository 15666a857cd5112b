"""TL301: a tensor built from a Python sequence of tuples, lists, arrays or tensors."""

from __future__ import annotations

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.knowledge.advice import STACK
from torchlint.knowledge.ops import FROM_DATA, Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.effects.transfers import Content, data_of, is_bound_for_device, slow_content
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.values import Place
from torchlint.wording import plural

_THROUGH_NUMPY = (
    "Convert it with `np.array` first, and pass the tensor's present dtype as `dtype=`: NumPy makes float64"
)
_MESSAGES = {
    Content.ARRAYS: ("a list of arrays", "Join them with `np.array` or `np.stack` first"),
    Content.TENSORS: ("a list of tensors", STACK),
    Content.ROWS: ("a list of tuples or lists", _THROUGH_NUMPY),
    Content.COLUMN: ("a column of `zip(*rows)`", _THROUGH_NUMPY),
    Content.REPEATED: ("`[c] * n`", "Use `torch.full`, `zeros` or `ones`, with the same dtype and device"),
}


class TensorFromSequence(Rule):
    calls = frozenset({*FROM_DATA, *dtypes.LEGACY_TYPES, "new_tensor"})

    def check_call(self, call: Call) -> None:
        content = slow_content(self.facts, call)
        if content is None:
            self._check_written_list(call)
            return
        hot = heat(self.facts, call.node)
        if hot.level is not Level.NEVER:
            what, advice = _MESSAGES[content]
            summary = f"`{call.name}` reads {what} one element at a time"
            is_costly = hot.is_hot and content is not Content.REPEATED  # That is mostly one number for each sample.
            report = self.report_sync if content in (Content.TENSORS, Content.REPEATED) else self.report
            item = self.facts.value(data_of(call)).item
            reads_device = content is Content.TENSORS and item is not None and item.place is Place.DEVICE
            severity = Severity.INFO if not is_costly else Severity.ERROR if reads_device else Severity.WARNING
            report(call.node, severity, summary, advice, hot, multiplies=content is Content.ARRAYS)

    def _check_written_list(self, call: Call) -> None:
        """A few tensors that are written out are each read too. TL302 and TL303 report a result that is uploaded."""
        facts, data = self.facts, data_of(call)
        parts = plain_elements(data) if data is not None else None
        if any(on_device(facts, part) for part in parts or ()) and not is_bound_for_device(facts, call):
            hot = heat(facts, call.node)
            if hot.level is Level.STEP:
                summary = f"`{call.name}` syncs to read each tensor in the list"
                self.report_sync(call.node, Severity.INFO, summary, STACK, hot)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.elements)
    if counts.elements:
        return Ruling(CONFIRMED, f"it took {plural(counts.elements, 'element')} one by one from Python", counts)
    return Ruling(REFUTED, "it was given no Python sequence", counts)


CRITERION = Criterion(_judge, removes=(Cause.READ,), lowers=("syncs", "elements", "uploads"))
