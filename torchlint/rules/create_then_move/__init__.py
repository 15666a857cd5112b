"""TL303: a tensor created on the host only to be moved."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, made_uploads
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.knowledge.torch_table import MOVES
from torchlint.rules import Rule
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.effects.transfers import (
    data_of,
    is_upload,
    repeated_upload,
    slow_content,
    viewed,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Level, heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import path


class CreateThenMove(Rule):
    calls = MOVES

    def check_call(self, call: Call) -> None:
        facts = self.facts
        factory = host_factory(facts, call)
        if factory is None or slow_content(facts, factory) is not None:
            return
        hot = heat(facts, call.node)
        if hot.level is Level.NEVER or (hot.is_hot and repeated_upload(facts, call) is not None):
            return
        maker = "tensor" if factory.op in dtypes.LEGACY_TYPES else factory.name
        if data_of(factory) is None:
            summary = f"`{factory.name}` fills a tensor on the host, which is then uploaded"
        else:
            summary = f"`{factory.name}` builds a tensor on the host, which a second call then moves"
        advice = f"Pass `device=` to `torch.{maker}`" if maker == factory.name else "Use a factory that takes `device=`"
        self.report(call.node, Severity.WARNING if hot.is_hot else Severity.INFO, summary, advice, hot)


def host_factory(facts: Facts, call: Call) -> Call | None:
    """The factory on the host whose result this call moves, if nothing needs that result on the host."""
    receiver = call.receiver
    value = facts.value(receiver)
    factory = facts.call(value.origin) if value.kind is Kind.TENSOR else None
    if factory is None or receiver is None or not is_upload(facts, call):
        return None
    if factory.site.scope is not call.site.scope or "generator" in factory.keywords:
        return None
    asked = facts.conversion(call.node)
    if data_of(factory) is not None and asked is not None and asked.non_blocking:
        return None  # With `device=`, the upload would block.
    data = facts.call(data_of(factory))
    if data is not None and data.qualified.startswith("numpy."):
        return None  # It has just been built on the host, as advised for a list of arrays.
    name = path(viewed(facts, receiver))
    if name is not None and _is_used_on_host_too(facts, call, name, factory):
        return None
    return factory


def _is_used_on_host_too(facts: Facts, move: Call, name: str, factory: Call) -> bool:
    tree = facts.tree
    for use in uses(facts, move.site.scope, name, tree.last(move.node)):
        if use.access is Access.BIND:
            break
        if not tree.contains(move.node, use.node):
            parent = tree.parent(use.node)
            if type(parent) is not cst.Attribute or parent.attr.value not in ("to", "cuda", "shape", "size"):
                return True
    for use in uses(facts, move.site.scope, name, tree.last(factory.node), tree.order(move.node)):
        parent = tree.parent(use.node)
        if type(parent) is cst.Attribute and parent.attr.value in ("numpy", "tolist", "item"):
            return True
    return False


CRITERION = Criterion(made_uploads)
