"""What reads a result, and whether that result is as wide as a vocabulary."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes, names
from torchlint.semantic.bindings.chains import chain, makers
from torchlint.semantic.bindings.consumers import consuming_call, is_contained
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, last_name, words
from torchlint.values import Kind

_VOCABULARIES = names.Names("vocab* lm word* token* ntoken* unembed*")
_OTHER_LOGITS = names.Names("router routing gate gating expert* class* cls attn attention")
_KEEP_POSITIONS = frozenset({*dtypes.CAST_METHODS, "to", "contiguous", "detach"})
_MOST_READS = 16


def final_reads(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode] | None:
    """Where the result is used, past variables, casts and scaling by a number. None if that is not all seen."""
    found, waiting = [], [node]
    for current in waiting:
        if len(waiting) > _MOST_READS:
            return None
        for read in _reads(facts, current):
            if read is None:
                return None
            if (onward := _passed_on(facts, read)) is not None:
                waiting.append(onward)
            else:
                found.append(read)
    return found


def _reads(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode | None]:
    """As `takers`, but to ask for its shape is a use, since that would change, and to delete it is none."""
    statement = facts.tree.parent(node)
    if type(statement) is not cst.Assign:
        return [node]
    target = statement.targets[0].target
    if type(target) is not cst.Name or len(statement.targets) > 1 or not is_contained(facts, target):
        return [None]
    kept = (read for read in readers(facts, target) if type(facts.tree.statement(read)) is not cst.Del)
    return [read if access_of(facts, read)[0] is Access.READ and sole_binding(facts, read) else None for read in kept]


def _passed_on(facts: Facts, read: cst.CSTNode) -> cst.CSTNode | None:
    parent, call = facts.tree.parent(read), consuming_call(facts, read)
    if type(parent) is cst.BinaryOperation and type(parent.operator) in (cst.Divide, cst.Multiply):
        return parent if parent.left is read and facts.value(parent.right).kind is Kind.NUMBER else None
    return call.node if call is not None and call.name in _KEEP_POSITIONS else None


def only_selection(facts: Facts, node: cst.CSTNode) -> Call | None:
    """The call that is the one use of the node, if it runs no more often than the node does."""
    reads = _reads(facts, node)
    call = consuming_call(facts, reads[0]) if len(reads) == 1 and reads[0] is not None else None
    return call if call is not None and call.site[:2] == facts.site(node)[:2] else None


def is_over_vocabulary(facts: Facts, run: cst.Call) -> bool:
    """Whether the name of the layer that it runs says so, or that of the layer's width."""
    widths = (maker.argument(1, "out_features") for maker in makers(facts, run.func))
    parts = [run.func, *(part for width in widths if width is not None for part in descendants(width))]
    return any(names.has_word(words(last_name(part)), _VOCABULARIES) for part in parts)


def are_logits(facts: Facts, scaled: cst.BaseExpression) -> bool:
    """Whether names say that it is made of a vocabulary's logits, and not of a router's or a classifier's."""
    steps = (step for side in (scaled, getattr(scaled, "left", None)) for step in chain(facts, side))
    named = tuple(word for step in steps for word in words(last_name(step)))
    is_named = "logits" in named or names.has_word(named, _VOCABULARIES)
    return is_named and not names.has_word(named, _OTHER_LOGITS)
