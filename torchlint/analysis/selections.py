"""Which part of a result is used: one half of `max`'s pair, the first few of a sort."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.casts import consuming_call
from torchlint.analysis.facts import Facts
from torchlint.analysis.sites import Loop
from torchlint.analysis.steps import Pace, pace
from torchlint.analysis.syntax import int_literal, last_name, names_in, only_index
from torchlint.analysis.torch_table import REDUCTIONS
from torchlint.analysis.usage import Access, is_read_later, reads_only_metadata, uses
from torchlint.analysis.values import Kind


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
    return _picked_half(facts, call.node)


def half_used_later(facts: Facts, call: Call) -> Half | None:
    """The one half that is ever picked from the variable that the whole pair is assigned to."""
    parent = facts.tree.parent(call.node)
    if (
        type(parent) is not cst.Assign
        or type(parent.targets[0].target) is not cst.Name
        or call.site.scope.parent is None
    ):
        return None
    halves = [None if reader is None else _picked_half(facts, reader) for reader in _readers(facts, call.node)]
    kinds = {half.is_values if half else None for half in halves}
    return halves[0] if len(kinds) == 1 else None


def _picked_half(facts: Facts, pair: cst.CSTNode) -> Half | None:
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
    shared = target.value in facts.tables.definitions.rebound
    return not is_public and not shared and not is_read_later(facts, target)


def reduces_dimension(facts: Facts, call: Call) -> bool:
    """Whether `max` or `min` is given a dimension, and not a second tensor."""
    if facts.value(call.node).kind is Kind.SEQUENCE:
        return True
    if len(call.operands) != 2 or facts.value(call.operands[1]).tensor_like:
        return False
    return last_name(call.operands[1]) in ("dim", "axis") or type(facts.tree.parent(call.node)) is cst.Attribute


def sorted_cuts(facts: Facts, call: Call) -> list[cst.Subscript]:
    """The slices to the first or last few of a sort's results, if nothing else of them is used."""
    parent = facts.tree.parent(call.node)
    holders: list[cst.CSTNode] = [call.node]
    if call.op == "sort":
        half = used_half(facts, call)
        target = parent.targets[0].target if type(parent) is cst.Assign else None
        if half is not None:
            holders = [half.holder]
        elif isinstance(target, (cst.Tuple, cst.List)):
            holders = [part.value for part in target.elements]
        else:
            return []
    cuts = []
    for reader in (reader for holder in holders for reader in _readers(facts, holder)):
        cut = facts.tree.parent(reader) if reader is not None else None
        if type(cut) is not cst.Subscript or cut.value is not reader or not _cuts_sorted_dimension(facts, call, cut):
            return []
        cuts.append(cut)
    return cuts


def is_only_reduced(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether nothing but reductions reads the result, so that its shape matters to no one."""
    readers = _readers(facts, node)
    consumers = [None if reader is None else consuming_call(facts, reader) for reader in readers]
    return bool(consumers) and all(call is not None and call.name in REDUCTIONS for call in consumers)


def selects_group(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether it selects one group among many, as an expert's tokens are: its mask depends on the loop's key."""
    return pace(facts, loop) is not Pace.STEP and bool(names_in(node) & names_in(loop.target))


def _readers(facts: Facts, holder: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The expression itself, or the later reads of the variable that it is, or is assigned to."""
    parent = facts.tree.parent(holder)
    if type(parent) is cst.Assign and len(parent.targets) == 1:
        holder = parent.targets[0].target
    if type(holder) is not cst.Name:
        return [holder]
    found: list[cst.CSTNode | None] = []
    for use in uses(facts, facts.site(holder).scope, holder.value, facts.tree.last(facts.tree.statement(holder)) + 1):
        if use.access is Access.BIND:
            # Where only some paths cut it, the others go on with the whole.
            same_block = facts.tree.enclosing(use.node, cst.IndentedBlock) is facts.tree.enclosing(
                holder, cst.IndentedBlock
            )
            if same_block:
                break
        elif not reads_only_metadata(facts, use.node):
            found.append(use.node if use.access is Access.READ else None)
    return found


def _cuts_sorted_dimension(facts: Facts, sort: Call, cut: cst.Subscript) -> bool:
    *leading, last = (part.slice for part in cut.slice)
    if type(last) is not cst.Slice or last.step is not None:
        return False
    from_start = last.upper is not None and (last.lower is None or int_literal(last.lower) == 0)
    from_end = last.upper is None and type(last.lower) is cst.UnaryOperation
    if not (from_end or (from_start and type(last.upper) is not cst.UnaryOperation)):
        return False
    given = sort.argument(1, "dim")
    dim, rank = -1 if given is None else int_literal(given), facts.value(sort.subject).rank
    if len(leading) == 1 and type(leading[0]) is cst.Index and type(leading[0].value) is cst.Ellipsis:
        return dim == -1
    if not all(type(part) is cst.Slice and part.lower is None and part.upper is None for part in leading):
        return False
    return dim == len(leading) or (dim == -1 and rank in (None, len(leading) + 1))
