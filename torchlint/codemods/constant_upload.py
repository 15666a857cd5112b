"""TL302: `torch.tensor(c, device=...)` to `torch.full`."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.facts import Facts
from torchlint.codemods.recipes.filling import to_factory
from torchlint.codemods.rewrite import Rewrite


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    return to_factory(facts, call) if call else None
