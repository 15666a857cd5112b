"""TL303: a tensor created on the host only to be moved."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import Criterion, made_uploads
from torchlint.findings import Severity
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.ops import MOVES
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.uses import reads_only_metadata
from torchlint.semantic.effects.transfers import data_of, is_upload, repeated_upload, slow_content, viewed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import int_literal, last_name, path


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
        if data_of(factory) is None:
            summary = f"`{factory.name}` fills a tensor on the host, which is then uploaded"
        else:
            summary = f"`{factory.name}` builds a tensor on the host, which a second call then moves"
        is_legacy = factory.op in dtypes.LEGACY_TYPES
        advice = "Use a factory that takes `device=`" if is_legacy else f"Pass `device=` to `torch.{factory.op}`"
        # Python data is uploaded either way, so `device=` saves only a call.
        self.report(call.node, Severity.WARNING if data_of(factory) is None else Severity.INFO, summary, advice, hot)


def host_factory(facts: Facts, call: Call) -> Call | None:
    """The factory on the host whose result this call moves, if nothing needs that result on the host."""
    receiver = call.receiver
    value = facts.value(receiver)
    factory = facts.call(value.origin) if value.kind is Kind.TENSOR else None
    if factory is None or receiver is None or not is_upload(facts, call):
        return None
    if factory.site.scope is not call.site.scope or "generator" in factory.keywords:
        return None
    if factory.op in ops.SIZED_FACTORIES and 0 in map(int_literal, factory.args):
        return None  # Nothing is filled, and nothing is uploaded.
    asked = facts.conversion(call.node)
    if data_of(factory) is not None and asked is not None and asked.non_blocking:
        return None  # With `device=`, the upload would block.
    data = facts.call(data_of(factory))
    if data is not None and data.qualified.startswith("numpy."):
        return None  # It has just been built on the host, as advised for a list of arrays.
    source, statement = viewed(facts, receiver), facts.tree.statement(call.node)
    reads = set(reads_of(facts, source))
    if type(statement) is cst.Assign and path(target := statement.targets[0].target) == path(source):
        # `if use_cuda: x = x.cuda()`: what follows is meant to get the moved one.
        reads -= {read for read in reads_of(facts, target) if facts.tree.order(read) > facts.tree.last(statement)}
    return None if any(_needs_host(facts, read, call) for read in reads) else factory


def _needs_host(facts: Facts, read: cst.BaseExpression, move: Call) -> bool:
    """Before the move, a read may be a step in making the tensor. After it, only another move is no use of it."""
    attribute = getattr(facts.tree.parent(read), "attr", None)
    if facts.tree.order(read) <= facts.tree.last(move.node):
        return last_name(attribute) in ("numpy", "tolist", "item")
    return last_name(attribute) not in ("to", "cuda") and not reads_only_metadata(facts, read)


CRITERION = Criterion(made_uploads)
