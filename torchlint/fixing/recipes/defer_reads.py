"""Defers a read that a loop makes on every pass, by keeping the number on the device until the loop has ended."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.collecting import collect_tensors, store_tensor
from torchlint.fixing.recipes.reads import read_of, rivals, user_of
from torchlint.fixing.recipes.totals import keep_total
from torchlint.fixing.rewrite import Rewrite
from torchlint.queries import query
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call


def defer_read(facts: Facts, read: Call) -> Rewrite | None:
    """None where a copy in flight may count on the wait, or each pass would still wait for another read."""
    found = read_of(facts, read.node)
    if found is None or (made := _deferred(facts, user_of(facts, read))) is None or may_guard_copy(facts, read.node):
        return None
    return made if all(_deferred(facts, other) for other in rivals(facts, found)) else None


@query()
def _deferred(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    return store_tensor(facts, statement) or keep_total(facts, statement) or collect_tensors(facts, statement)
