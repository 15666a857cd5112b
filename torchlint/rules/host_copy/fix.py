"""TL102: a buffer or an index stays on the GPU, and a copy that only serves a read is deferred with that read."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.defer_reads import defer_read
from torchlint.fixing.recipes.device_index import keep_index
from torchlint.fixing.rewrite import Rewrite
from torchlint.rules.host_copy.buffers import make_on_device
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.facts import Facts


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if type(node) is cst.Subscript:
        return make_on_device(facts, node)
    if type(node) is cst.Call and (kept := keep_index(facts, node)) is not None:
        return kept
    copy, read = facts.call(node), consuming_call(facts, node)
    if read is not None and read.op == "detach":
        read = consuming_call(facts, read.node)
    if copy is None or copy.op != "cpu" or read is None or read.op != "item" or read.site.loop is None:
        return None
    return defer_read(facts, read)
