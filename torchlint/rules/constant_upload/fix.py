"""TL302: `torch.tensor(c, device=...)` to `torch.full`, or to `torch.arange` for a `range`."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.counting import to_arange
from torchlint.fixing.recipes.filling import to_factory
from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    return (to_arange(facts, call) or to_factory(facts, call)) if call else None
