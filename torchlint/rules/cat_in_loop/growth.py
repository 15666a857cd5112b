"""Tensors and totals that grow from one iteration or call to the next."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge.ops import JOINS
from torchlint.project.loops import Pace
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.uses import Access, Use, reads_only_metadata, uses, uses_under
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import path


class Growth(NamedTuple):
    name: str
    """The variable or attribute that grows."""
    loop: Loop | None
    """The loop over which it grows. None for an attribute that grows from call to call."""


def growth(facts: Facts, call: Call) -> Growth | None:
    """What `x = cat([x, ...])` grows, unless the next iteration or the rest of the call consumes it."""
    statement = facts.tree.statement(call.node)
    parts = call.argument(0, "tensors")
    if call.op not in JOINS or type(statement) is not cst.Assign or not isinstance(parts, (cst.List, cst.Tuple)):
        return None
    if statement.value is not call.node and not (
        type(statement.value) is cst.IfExp and facts.tree.parent(call.node) is statement.value
    ):
        return None
    name = path(statement.targets[0].target)
    old = next((part.value for part in parts.elements if path(part.value) == name), None)
    if name is None or old is None:
        return None
    for loop in call.site.loops():
        found = uses_under(facts, loop.node, name)
        if _is_consumed_or_reset(facts, found, old, statement) or path(loop.target) == name:
            return None
        if pace(facts, loop) is not Pace.SHORT:
            return Growth(name, loop)
    if "." in name and not _is_consumed_or_reset(facts, uses(facts, call.site.scope, name), old, statement):
        return Growth(name, None)
    return None


def _is_consumed_or_reset(facts: Facts, found: list[Use], old: cst.BaseExpression, statement: cst.Assign) -> bool:
    for use in found:
        if use.node is old or use.node is statement.targets[0].target:
            continue
        if use.access is Access.BIND:
            holder = facts.tree.statement(use.node)
            if type(holder) is not cst.Assign or precedes(facts, holder, old) or precedes(facts, statement, holder):
                return True
        elif not reads_only_metadata(facts, use.node) and not _is_moved_to(facts, use.node):
            return True
    return False


def _is_moved_to(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node only lends its place and dtype, as in `new.to(total)`."""
    parent = facts.tree.parent(node)
    asked = facts.conversion(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    return asked is not None and asked.like is node
