"""TL201: a loop over elements becomes `tolist()` if it only reads them, and otherwise whole-tensor code."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.list_first import list_first
from torchlint.fixing.recipes.listing import to_list
from torchlint.fixing.rewrite import Rewrite
from torchlint.fixing.vectoriser.loops import vectorise
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    loop = facts.loop(node.for_in if isinstance(node, cst.BaseComp) else node)
    return None if loop is None else to_list(facts, loop) or vectorise(facts, node) or list_first(facts, loop)
