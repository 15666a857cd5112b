"""Rewrites that are right in eager code, and harm compiled code."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.steps import region_of

# The first raises for floats under `fullgraph=True`. A tensor that is built from the second recompiles on each call.
_HARMFUL = (".tolist()", ".array(")


def harms_compiled_code(facts: Facts, node: cst.CSTNode, rewrite: Rewrite) -> bool:
    is_suspect = any(text in replacement.text for replacement in rewrite.replacements for text in _HARMFUL)
    return is_suspect and region_of(facts, node) is not None
