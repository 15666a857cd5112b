"""A list of positions that is written out becomes a slice, which uploads nothing."""

from __future__ import annotations

from itertools import pairwise

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import called, written
from torchlint.fixing.proofs.callers import assumed_to_raise_nothing
from torchlint.fixing.proofs.edits import is_edited_afterwards
from torchlint.fixing.proofs.kinds import may_be_something_else
from torchlint.fixing.proofs.layout import Layout, is_order_needed, is_seen_reordered, layout_needed
from torchlint.fixing.proofs.memory import may_share
from torchlint.fixing.proofs.numbers import is_count
from torchlint.fixing.proofs.takers import is_only_computed_with
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.effects.indexing import Index, index_wait
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import indices, int_literal, path
from torchlint.syntax.positions import Span
from torchlint.values import Kind

_IN_RANGE = "the positions are in range"
_MOST_STACKED = 3
_LONGEST_STACK = 85


def use_slices(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    """Rewrites every such list of the node's statement, since one finding stands for them all."""
    if _edits(facts, node) is None or assumed_to_raise_nothing(facts, node, _IN_RANGE) is None:
        return None
    statement = facts.tree.statement(node)
    own = (each for each in facts.tree.under(statement) if facts.tree.statement(each) is statement)
    found = {each: edits for each in own if type(each) is cst.Subscript and (edits := _edits(facts, each))}
    views = (each for each, edits in found.items() if len(edits) == 1 and access_of(facts, each)[0] is Access.READ)
    has_view = not all(_saves_nothing(facts.tree.parent(each)) for each in views)
    assumed = [_IN_RANGE, *["other code does not edit the tensor in place"] * has_view]
    leaving = (edits for each, edits in found.items() if layout_needed(facts, each) is Layout.UNSEEN)
    if any(not edits[-1].text.endswith(".contiguous()") for edits in leaving):
        assumed.append("the tensor is not permuted, or no other code takes a `view` of the result")
    return rewrite(
        "Slice instead of indexing with a list",
        (edit for edits in found.values() for edit in edits),
        assumed,
        "slices",
        survives=Capture.ANY,
        on=[each.value for each in found],
        drops_upload=True,
    )


def _edits(facts: Facts, node: cst.Subscript) -> list[Replacement] | None:
    wait = index_wait(facts, node)
    listed = plain_elements(wait.node) if wait is not None and wait.kind is Index.LIST else None
    if wait is None or not listed or may_be_something_else(facts, node.value) or is_order_needed(facts, node):
        return None
    if not all(index is wait.node or _is_basic(facts, index) for index in indices(node)):
        return None
    is_edited = access_of(facts, node)[0] is not Access.READ
    if is_edited and not _is_plain_store(facts, node):
        return None
    where, end = facts.source.positions.outer_span(wait.node), facts.source.positions.span(node).end
    # Unlike a list, a slice and `flip` hand on the order of a permuted tensor.
    layout = Layout.FREE if is_edited else layout_needed(facts, node)
    if (cut := _as_slice(facts, listed)) is not None:
        copy = "" if is_edited or _can_be_view(facts, node) else ".clone()"
        if layout is Layout.SAME or (layout is Layout.UNSEEN and is_seen_reordered(facts, node.value)):
            copy += ".contiguous()"
        return [Replacement(where, cut), *[Replacement(Span(end, end), copy)] * bool(copy)]
    dim = _dimension(facts, node, wait.node)
    if is_edited or dim is None:
        return None
    if (cut := _as_slice(facts, listed[::-1])) is not None:
        flipped = f".flip({dim})" + ".contiguous()" * (layout is not Layout.FREE)
        return [Replacement(where, cut), Replacement(Span(end, end), flipped)]
    return _stacked(facts, node, where, listed, dim)


def _is_basic(facts: Facts, index: cst.BaseExpression) -> bool:
    return type(index) is cst.Ellipsis or path(index) == "None" or _is_position(facts, index)


def _is_position(facts: Facts, index: cst.BaseExpression) -> bool:
    return facts.value(index).kind is Kind.NUMBER and facts.value(index).dtype == dtypes.INT


def _is_plain_store(facts: Facts, node: cst.Subscript) -> bool:
    """Whether it is assigned to, from other memory. A list's store reads all of its value first, and a slice's not."""
    statement = facts.tree.statement(node)
    is_target = type(facts.tree.parent(node)) in (cst.AssignTarget, cst.AugAssign)
    if not is_target or not isinstance(statement, (cst.Assign, cst.AugAssign)):
        return False
    return not may_share(facts, node.value, statement.value)


def _as_slice(facts: Facts, listed: list[cst.BaseExpression]) -> str | None:
    numbers = [number for part in listed if (number := int_literal(part)) is not None]
    if len(numbers) < len(listed):
        if len(listed) > 1 or not _is_position(facts, listed[0]):
            return None
        code = written(facts, listed[0])
        return f"{code} : {code} + 1" if path(listed[0]) and is_count(facts, listed[0]) else f"{code}, None"
    steps = {second - first for first, second in pairwise(numbers)}
    first, last = numbers[0], numbers[-1]
    if steps not in (set(), {1}, {2}) or first < 0 <= last:
        return None
    return f"{first or ''}:{last + 1 or ''}{':2' if steps == {2} else ''}"


def _can_be_view(facts: Facts, node: cst.Subscript) -> bool:
    """A list gives a copy. The view will do if no code could tell."""
    parent = facts.tree.parent(node)
    if _saves_nothing(parent):
        return True
    if (
        type(parent) is cst.Assign
        and len(parent.targets) == 1
        and type(into := parent.targets[0].target) is cst.Subscript
    ):
        return facts.value(into.value).kind is Kind.TENSOR and not may_share(facts, into.value, node)
    return is_only_computed_with(facts, node) and not is_edited_afterwards(facts, node.value, node)


def _saves_nothing(operation: cst.CSTNode | None) -> bool:
    """Whether it makes a new tensor, and keeps no operand for the backward pass, which a later edit would spoil."""
    is_sum = type(operation) is cst.BinaryOperation and type(operation.operator) in (cst.Add, cst.Subtract)
    return is_sum or type(operation) in (cst.Comparison, cst.ComparisonTarget)


def _dimension(facts: Facts, node: cst.Subscript, listed: cst.BaseExpression) -> int | None:
    """The dimension of the result that the list makes."""
    parts = [getattr(part.slice, "value", None) for part in node.slice]
    kept = [part for part in parts if part is None or not _is_position(facts, part)]
    at = kept.index(listed)
    if not any(type(part) is cst.Ellipsis for part in kept[:at]):
        return at
    return None if any(type(part) is cst.Ellipsis for part in kept[at:]) else at - len(kept)


def _stacked(
    facts: Facts, node: cst.Subscript, where: Span, listed: list[cst.BaseExpression], dim: int
) -> list[Replacement] | None:
    """`x[:, [1, 2, 0]]` as a stack of columns, while that is still short."""
    torch, span, text = spell(facts, node, "torch"), facts.source.positions.span(node), facts.source.text
    if torch is None or type(node.value) is not cst.Name or len(listed) > _MOST_STACKED:
        return None
    if any(int_literal(part) is None for part in listed) or facts.tree.enclosing(node, cst.Subscript) is not None:
        return None
    if any(type(part) is cst.Call for part in facts.tree.under(node)):
        return None
    columns = (f"{text[span.start : where.start]}{int_literal(part)}{text[where.end : span.end]}" for part in listed)
    stack = called(f"{torch.name}.stack", f"[{', '.join(columns)}]", f"dim={dim}")
    return [*torch.imports, Replacement(span, stack.code)] if len(stack.code) <= _LONGEST_STACK else None
