"""Which half of a pair of values and indices is used."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.semantic.bindings.consumers import is_contained, reads_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, only_index


class Half(NamedTuple):
    """The one half of a pair of values and indices that is used."""

    is_values: bool
    node: cst.CSTNode
    """The subscript or attribute that picks it, or the assignment that unpacks the pair."""
    holder: cst.BaseExpression
    """What holds the half: the same subscript or attribute, or the assignment's target for it."""


def used_half(facts: Facts, call: Call) -> Half | None:
    parent = facts.tree.parent(call.node)
    if type(parent) is cst.Assign and len(parent.targets) == 1:
        target = parent.targets[0].target
        if isinstance(target, (cst.Tuple, cst.List)) and [type(part) for part in target.elements] == [cst.Element] * 2:
            used = [part.value for part in target.elements if not _is_dropped(facts, part.value)]
            if len(used) == 1:
                return Half(used[0] is target.elements[0].value, parent, used[0])
    return picked_half(facts, call.node)


def picked_half(facts: Facts, pair: cst.CSTNode) -> Half | None:
    parent = facts.tree.parent(pair)
    if type(parent) is cst.Attribute and parent.attr.value in ("values", "indices"):
        return Half(parent.attr.value == "values", parent, parent)
    if type(parent) is cst.Subscript and parent.value is pair:
        position = int_literal(only_index(parent))
        return Half(position in (0, -2), parent, parent) if position in (0, 1, -1, -2) else None
    return None


def _is_dropped(facts: Facts, target: cst.BaseExpression) -> bool:
    if type(target) is not cst.Name:
        return False
    # Other files may import a module's variables.
    is_public = facts.site(target).scope.parent is None and not target.value.startswith("_")
    return not is_public and is_contained(facts, target) and not reads_of(facts, target)
