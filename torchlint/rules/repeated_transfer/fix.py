"""TL304: the move goes in front of the loop."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.hoisting import hoist
from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.effects.transfers import Repeat, repeated_upload
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    # An attribute has no fix: as a buffer, it would also follow the module's `.half()`.
    return hoist(facts, call) if call is not None and repeated_upload(facts, call) is Repeat.IN_LOOP else None
