"""TL102: a copy that is made only to read one number is deferred, as that read alone would be."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.defer_reads import defer_read
from torchlint.fixing.rewrite import Rewrite
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    copy, read = facts.call(node), consuming_call(facts, node)
    if read is not None and read.op == "detach":
        read = consuming_call(facts, read.node)
    if copy is None or copy.op != "cpu" or read is None or read.op != "item" or read.site.loop is None:
        return None
    return defer_read(facts, read)
