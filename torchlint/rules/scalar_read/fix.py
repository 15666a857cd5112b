"""TL101: one read in place of many, by `tolist()` before the loop or by keeping the values on the device."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.recipes.defer_reads import defer_read
from torchlint.fixing.recipes.device_index import keep_index
from torchlint.fixing.recipes.list_first import list_for
from torchlint.fixing.recipes.listing import to_list
from torchlint.fixing.rewrite import Rewrite
from torchlint.queries import query
from torchlint.rules.scalar_read.operands import leave_unread
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import names_in


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None:
        return list_for(facts, node)
    listed = None if call.site.loop is None else _listed(facts, call.site.loop)
    if listed is not None and _changes(facts, listed, call.node):
        return listed
    if call.name == "tolist":
        return keep_index(facts, call.node)
    return defer_read(facts, call) or list_for(facts, node) or leave_unread(facts, call)


@query()
def _listed(facts: Facts, loop: Loop) -> Rewrite | None:
    return to_list(facts, loop)


def _changes(facts: Facts, rewrite: Rewrite, read: cst.Call) -> bool:
    """Whether the rewrite is about this read, and not about others in the same loop."""
    end = facts.source.positions.span(read).end
    loop, subject = facts.site(read).loop, getattr(facts.call(read), "subject", None)
    is_element = type(subject) is cst.Name and loop is not None and subject.value in names_in(loop.target)
    return is_element or any(span.start < end <= span.end for span, _ in rewrite.replacements)
