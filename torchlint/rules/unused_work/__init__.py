"""TL407: a whole tensor that is computed to keep a small part of it."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, Criterion, Evidence, Ruling, absent
from torchlint.findings import Severity
from torchlint.rules import Rule
from torchlint.rules.unused_work.heads import Position, is_head, is_language_model, kept_position, logits_kept
from torchlint.rules.unused_work.readers import are_logits, is_over_vocabulary, only_selection
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name
from torchlint.values import Kind
from torchlint.wording import plural

_NORMALISERS = ("softmax", "log_softmax")
_SLICE_FIRST = "Index the layer's input in the same way, and run the layer on that"
_IF_POSITIONS = ". Leave it if that input has only two dimensions, so that the index picks a feature"
_KEEP_ONE = "Pass `logits_to_keep=1`, if the model's `forward` takes it, as most do since transformers 4.49"
_SCALE_LATER = "Select first, and scale only what is kept"
_IF_POSITIVE = ", if the factor is one positive number"
_IF_NO_LABELS = ". Leave it if the unpacked arguments hold `labels`, whose loss needs every position"
_SUBTRACT_TOTAL = (
    "Select from the input, and subtract its `logsumexp(dim, keepdim=True)` from what is kept, both in float32"
)
_THEN_EXP = ". Then take `exp`"
_SAME_ORDER = "Take the `argmax` of its input, which is in the same order"


class UnusedWork(Rule):
    calls = frozenset({"gather", "take_along_dim", "topk", "argmax"})

    def visit_Call(self, node: cst.Call) -> None:
        call = self.facts.call(node)
        if call is None or (call.op != "linear" and (call.op or call.qualified)):
            return
        if is_head(self.facts, call):
            self._check_head(call)
        elif (kept := logits_kept(self.facts, call)) is not None and is_language_model(self.facts, node.func):
            summary = f"This language model computes logits for every position, and {kept.value}"
            advice = _KEEP_ONE
            if call.unpacks_keywords:
                advice += _IF_NO_LABELS
            self._report(node, Severity.WARNING, summary, advice)

    def _check_head(self, call: Call) -> None:
        facts = self.facts
        if (position := kept_position(facts, call)) is not None:
            is_shown = position is Position.SHOWN
            summary = f"{self.quote(call.node.func, 'This layer')} runs on every position, and only one is kept"
            severity = Severity.WARNING if is_over_vocabulary(facts, call.node) else Severity.INFO
            advice = _SLICE_FIRST
            if not is_shown:
                advice += _IF_POSITIONS
            self._report(call.node, severity, summary, advice)

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if not call.op or call.subject is None:
            return
        whole = definition(facts, call.subject)
        made = facts.call(whole)
        if made is not None and made.op in _NORMALISERS:
            if only_selection(facts, whole) is call and _has_same_dim(made, call):
                self._report_normalised(made, call)
        elif call.op != "argmax" and self._is_scaled(whole) and only_selection(facts, whole) is call:
            self._report_scaled(whole, call)

    def _report_normalised(self, made: Call, selection: Call) -> None:
        summary = f"`{made.op}` makes a tensor as large as its input, of which `{selection.op}` keeps a few elements"
        advice = _SUBTRACT_TOTAL
        if made.op == "softmax":
            advice += _THEN_EXP
        self._report(made.node, Severity.INFO, summary, _SAME_ORDER if selection.op == "argmax" else advice)

    def _report_scaled(self, scaled: cst.BaseExpression, selection: Call) -> None:
        summary = f"All of {self.quote(scaled, 'this tensor')} is computed, and `{selection.op}` keeps a few elements"
        advice = _SCALE_LATER
        if selection.op == "topk":
            advice += _IF_POSITIVE
        self._report(scaled, Severity.WARNING if are_logits(self.facts, scaled) else Severity.INFO, summary, advice)

    def _is_scaled(self, node: cst.BaseExpression) -> bool:
        if type(node) is cst.BinaryOperation and type(node.operator) is cst.Multiply:
            return self._is_number(node.left) != self._is_number(node.right)
        if type(node) is cst.BinaryOperation:
            return type(node.operator) is cst.Divide and self._is_number(node.right)
        call = self.facts.call(node)
        is_scaling = call is not None and call.op in ("mul", "div") and len(call.operands) == 2 and not call.keywords
        return is_scaling and call is not None and self._is_number(call.operands[1])

    def _is_number(self, node: cst.BaseExpression) -> bool:
        kind = self.facts.value(node).kind
        if type(node) is cst.UnaryOperation:
            return False  # A negative factor turns the order round.
        return kind is Kind.NUMBER or (kind is not Kind.TENSOR and last_name(node).lower().startswith("temp"))

    def _report(self, node: cst.BaseExpression, severity: Severity, summary: str, advice: str) -> None:
        facts = self.facts
        if may_be_on_device(facts, node, facts.value(node)) and not (hot := heat(facts, node)).is_cold:
            self.report(node, severity, summary, advice, hot)


def _has_same_dim(made: Call, selection: Call) -> bool:
    """Whether the selection runs along the dimension that was normalised, which keeps the order along it."""
    given = selection.argument(1 if selection.op in ("gather", "argmax") else 2, "dim")
    dim = -1 if given is None and selection.op == "topk" else int_literal(given)
    return dim is not None and dim == int_literal(made.argument(1, "dim"))


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.unread_bytes:
        return Ruling(CONFIRMED, f"it made {plural(counts.unread_bytes, 'byte')} that no op read as a whole", counts)
    return absent(counts, "all that it made was read")


CRITERION = Criterion(_judge, (Probe.RESULTS,), needs="what reads the result", lowers=("unread_bytes",))
