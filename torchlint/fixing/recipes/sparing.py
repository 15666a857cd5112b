"""The ways to spare a read that a loop makes on every pass."""

from __future__ import annotations

from torchlint.fixing.recipes.collecting import collect_tensors, store_tensor
from torchlint.fixing.recipes.reads import user_of
from torchlint.fixing.recipes.totals import keep_total
from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call


def spare_read(facts: Facts, read: Call) -> Rewrite | None:
    statement = user_of(facts, read)
    return store_tensor(facts, statement) or keep_total(facts, statement) or collect_tensors(facts, statement)
