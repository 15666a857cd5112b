"""Blocking collectives of tensors, and the short functions that wrap one."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge.collectives import TENSOR_COLLECTIVES
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope

_MOST_CALLS = 12


def sent_by(facts: Facts, call: Call) -> cst.BaseExpression | None:
    """The tensor that the call sends, if it is a collective that blocks."""
    signature = TENSOR_COLLECTIVES.get(call.name)
    if signature is None or not call.qualified.startswith("torch.distributed.") or call.unpacks_keywords:
        return None
    is_async = call.argument(signature.async_op, "async_op")
    blocks = is_async is None or facts.value(is_async).const is False
    return call.argument(signature.sent, signature.keyword) if blocks else None


def wrappers(facts: Facts) -> Iterator[tuple[Scope, str]]:
    """The functions that do little else than to send their first argument, as `reduce_mean(x)` does, with its name."""
    for call in facts.calls_named(TENSOR_COLLECTIVES):
        scope, sent = call.site.scope, sent_by(facts, call)
        first, calls = scope.positional()[scope.binds_first :][:1], facts.calls_in(scope)
        is_short = len(calls) <= _MOST_CALLS and not facts.loops_in(scope) and not any(it.runs_model for it in calls)
        if sent is not None and first and is_short and first[0].name.value in feeding(facts, [sent], lambda _: True):
            yield scope, first[0].name.value
