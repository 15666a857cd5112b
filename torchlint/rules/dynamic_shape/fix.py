"""TL104: work on the whole tensor in place of a selection by a mask, or else one search for several selections."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.unselecting import choose_elements
from torchlint.fixing.rewrite import Rewrite
from torchlint.rules.dynamic_shape.positions import find_once
from torchlint.rules.dynamic_shape.reductions import reduce_whole, sum_whole
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.effects.masks import selections_like
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if may_guard_copy(facts, node):
        return None
    if type(node) is not cst.Subscript:
        call = facts.call(node)
        return sum_whole(facts, call) if call is not None and call.op == "masked_select" else None
    # If one selection by this mask has to stay, its positions serve the others for nothing.
    whole = _on_whole(facts, node)
    if whole is not None and all(_on_whole(facts, each) for each in selections_like(facts, node)):
        return whole
    return find_once(facts, node) or whole


def _on_whole(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    reduced = reduce_whole(facts, node)
    statement = facts.tree.statement(node)
    return reduced or choose_elements(facts, statement)
