"""TL401: `max` or `min` over a dimension, with half of the result dropped."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, absent
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.effects.pairs import Half, picked_half, used_half
from torchlint.semantic.effects.places import on_device, works_on_host
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name
from torchlint.values import Grad, Kind
from torchlint.wording import plural


class UnusedIndices(Rule):
    calls = frozenset({"max", "min"})
    is_compiled_away = True

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if not call.op or not reduces_dimension(facts, call):
            return
        half = used_half(facts, call) or half_used_later(facts, call)
        if half is None or (not half.is_values and dtypes.is_mask(facts.value(call.subject).dtype)):
            return  # `argmax` rejects a mask.
        hot = heat(facts, call.node)
        is_aside = hot.is_cold or works_on_host(facts, call.site.scope)
        if hot.level is Level.NEVER or (is_aside and not on_device(facts, call.subject)):
            return
        dropped, better = ("indices", f"a{call.op}") if half.is_values else ("values", f"arg{call.op}")
        summary = f"`{call.op}` over a dimension also computes {dropped}, which nothing reads"
        advice = f"Use `{better}`"
        if half.is_values and facts.value(call.node).item is not None and facts.value(half.holder).grad is not Grad.NO:
            advice += ", unless a gradient flows through it: its backward pass costs more, and splits ties"
        if not half.is_values and facts.value(call.subject).dtype is None:
            advice += ", unless the tensor holds bools"
        self.report(call.node, Severity.INFO, summary, advice, hot)


def half_used_later(facts: Facts, call: Call) -> Half | None:
    """The one half that is ever picked from the variable that the whole pair is assigned to."""
    parent = facts.tree.parent(call.node)
    if (
        type(parent) is not cst.Assign
        or type(parent.targets[0].target) is not cst.Name
        or call.site.scope.parent is None
    ):
        return None
    halves = [None if reader is None else picked_half(facts, reader) for reader in later_reads(facts, call.node)]
    kinds = {half.is_values if half else None for half in halves}
    return halves[0] if len(kinds) == 1 else None


def reduces_dimension(facts: Facts, call: Call) -> bool:
    """Whether `max` or `min` is given a dimension, and not a second tensor."""
    if facts.value(call.node).kind is Kind.SEQUENCE:
        return True
    if len(call.operands) != 2 or facts.value(call.operands[1]).tensor_like:
        return False
    return last_name(call.operands[1]) in ("dim", "axis") or type(facts.tree.parent(call.node)) is cst.Attribute


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.pairs)
    if not counts.pairs:
        return absent(counts, "it computed no pair of values and indices")
    half, read = min(("indices", counts.indices_read), ("values", counts.values_read), key=lambda each: each[1])
    if read:
        return Ruling(REFUTED, "the program read both the values and the indices", counts)
    return Ruling(CONFIRMED, f"{plural(counts.pairs, 'reduction')} computed {half} that the program never read", counts)


CRITERION = Criterion(_judge, lowers=("pairs",))
