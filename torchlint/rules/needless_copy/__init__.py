"""TL405: a `repeat` or `tile` whose copies are only broadcast or used as an index."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    CONFIRMED,
    Criterion,
    Evidence,
    Ruling,
    absent,
)
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import makers, takers, value_of
from torchlint.semantic.bindings.consumers import takes_view
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_usual
from torchlint.semantic.heat.multipliers import unit_at
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, path
from torchlint.values import Kind
from torchlint.wording import plural

_MOST_READS = 8


class NeedlessCopy(Rule):
    calls = frozenset({"repeat", "tile"})

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if not call.op or call.unpacks_args or call.keywords or not on_device(facts, call.subject):
            return
        counts = call.operands[1:]
        counts = plain_elements(counts[0]) or counts if len(counts) == 1 else counts
        if call.op == "tile" and len(counts) == 1 and facts.value(call.subject).rank != 1:
            return  # Given fewer counts than dimensions, it repeats the last.
        repeated = {dim for dim, count in enumerate(counts) if int_literal(count) != 1}
        if not repeated or not repeated <= _single_dims(facts, call.subject, len(counts)):
            return
        reads = takers(facts, call.node)
        if not 0 < len(reads) <= _MOST_READS or not all(takes_view(facts, read) for read in reads):
            return
        if not (hot := heat(facts, call.node)).is_cold and is_usual(facts, hot, call.node):
            summary = f"`{call.name}` copies {self.quote(call.operands[0])} along dimensions of size 1, only to be read"
            advice = "Use `expand`, after any cast. It takes sizes: write -1 for each dimension that stays as it is"
            # Most such copies are of a small index or grid, so that one a step cannot be measured.
            is_repeated = call.site.loop is not None or unit_at(facts, hot) is not None
            self.report(call.node, Severity.WARNING if is_repeated else Severity.INFO, summary, advice, hot)


def _single_dims(facts: Facts, node: cst.BaseExpression | None, rank: int) -> set[int]:
    """The dimensions that are seen to have size 1, in a tensor that is taken to have this rank."""
    if node is None or rank <= 0:
        return set()
    if (known := facts.value(node).rank) is not None and known < rank:
        return {*range(rank - known), *(dim + rank - known for dim in _single_dims(facts, node, known))}
    if type(node) is cst.Name:
        return _single_dims(facts, value_of(facts, node), rank)
    if type(node) is cst.Attribute:
        made = [facts.call(maker.subject) if maker.name == "Parameter" else None for maker in makers(facts, node)]
        return (
            _ones_among(made[0].args, rank)
            if len(made) == 1 and made[0] and made[0].op in ops.SIZED_FACTORIES
            else set()
        )
    if type(node) is cst.Subscript:
        return _added_by_none(facts, node, rank)
    if (call := facts.call(node)) is None or call.unpacks_args:
        return set()
    dim = int_literal(call.argument(1, "dim"))
    if call.op == "unsqueeze" and dim is not None:
        return {dim % rank, *(each + (each >= dim % rank) for each in _single_dims(facts, call.subject, rank - 1))}
    if call.op in ("view", "reshape"):
        return _ones_among(call.operands[1:], rank)
    if call.op in ops.REDUCTIONS and dim is not None and facts.value(call.keywords.get("keepdim")).const is True:
        return {dim % rank}
    return _single_dims(facts, call.subject, rank) if call.op in ops.KEEPS_SHAPE else set()


def _ones_among(sizes: list[cst.BaseExpression], rank: int) -> set[int]:
    sizes = plain_elements(sizes[0]) or sizes if len(sizes) == 1 else sizes
    return {at for at, size in enumerate(sizes) if int_literal(size) == 1} if len(sizes) == rank else set()


def _added_by_none(facts: Facts, node: cst.Subscript, rank: int) -> set[int]:
    keys = [getattr(part.slice, "value", None) for part in node.slice]
    kept = [key for key in keys if key is None or facts.value(key).kind is not Kind.NUMBER]
    if any(key is not None and type(key) is not cst.Ellipsis and path(key) != "None" for key in kept):
        return set()
    if len(kept) - any(type(key) is cst.Ellipsis for key in kept) > rank:
        return set()
    dots = next((at for at, key in enumerate(kept) if type(key) is cst.Ellipsis), len(kept))
    return {at if at < dots else at + rank - len(kept) for at, key in enumerate(kept) if path(key) == "None"}


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.broadcast_copies)
    if counts.broadcast_copies:
        return Ruling(CONFIRMED, f"{plural(counts.broadcast_copies, 'call')} copied along dimensions of size 1", counts)
    return absent(counts, "it repeated no dimension of size 1 alone")


CRITERION = Criterion(_judge, needs="the shapes", lowers=("broadcast_copies",))
