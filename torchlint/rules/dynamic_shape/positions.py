"""A mask that selects several times is turned into positions once."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.lines import insert_before
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import quoted, written
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import may_be_something_else
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host, visible_ranks
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.queries import query
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import assigned, sources
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.masks import MANY_SELECTIONS, selections_like
from torchlint.semantic.effects.syncs import mask_index
from torchlint.semantic.facts import Facts
from torchlint.syntax.positions import Span
from torchlint.syntax.tree import children
from torchlint.values import Kind

_INDEX_WORDS = ("idx", "idxs", "ind", "inds", "index", "indices", "ids")


def find_once(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    alike = [each for each in selections_like(facts, node) if not _may_store_number(facts, each)]
    return _find_once(facts, tuple(alike)) if node in alike and len(alike) >= MANY_SELECTIONS else None


def _may_store_number(facts: Facts, selection: cst.Subscript) -> bool:
    """Through a mask, a number is filled in. Through positions, it is uploaded."""
    stored = assigned(facts, selection)
    return stored is not None and any(facts.value(each).kind is Kind.NUMBER for each in sources(facts, stored))


@query()
def _find_once(facts: Facts, alike: tuple[cst.Subscript, ...]) -> Rewrite | None:
    tree, first = facts.tree, alike[0]
    mask, statement = mask_index(facts, first), tree.statement(first)
    if mask is None or not _is_one_mask(facts, mask, alike):
        return None
    if branch_of(facts, first) is not branch_of(facts, statement) or type(statement) is cst.While:
        return None
    is_vector = exact_rank(facts, mask) == 1 and not all(map(_is_only_index, alike))
    if not all(_takes_positions(facts, each) and (is_vector or _is_only_index(each)) for each in alike):
        return None
    name = fresh_name(facts, first, _name_for(facts, mask), mask)
    found = written(facts, mask).then(".nonzero(as_tuple=True)" + "[0]" * is_vector)
    named = name and insert_before(facts, statement, [f"{name} = {found}"])
    if not name or not named:
        return None
    edits = [named, *(Replacement(_index_span(facts, each, is_vector), name) for each in alike)]
    label = quoted(facts, mask, "the mask")
    assumed = [f"{label} is a bool tensor, not 0-D, that other code does not edit", "all that it indexes are tensors"]
    return rewrite("Find the positions once", edits, assumed, "positions", survives=Capture.COMPILE, on=[mask])


def _is_one_mask(facts: Facts, mask: cst.BaseExpression, alike: tuple[cst.Subscript, ...]) -> bool:
    """Whether every selection, on every pass of its loops, gets the value that the first one got."""
    tree, site = facts.tree, facts.site(mask)
    if not is_pure(facts, mask) or may_be_on_host(facts, mask) or 0 in visible_ranks(facts, mask):
        return False
    for each in alike:
        is_later = tree.enclosing(each, cst.Lambda) or tree.enclosing(each, cst.GeneratorExp)
        # Positions that are found under `inference_mode` cannot be saved for a backward pass.
        if is_later or owner(facts, each) is not owner(facts, mask) or facts.site(each).grad_mode is not site.grad_mode:
            return False
    loops = (loop.node for each in alike for loop in facts.site(each).loops() if not tree.contains(loop.node, mask))
    end = max(tree.last(each) for each in (*alike, *loops))
    return is_steady(facts, mask, tree.order(tree.statement(mask)), end)


def _takes_positions(facts: Facts, selection: cst.Subscript) -> bool:
    return not may_be_something_else(facts, selection.value) and not may_be_on_host(facts, selection.value)


def _is_only_index(selection: cst.Subscript) -> bool:
    """Whether nothing follows the mask but `:` and `...`."""
    rest = (part.slice for part in selection.slice[1:])
    return all(type(getattr(part, "value", None)) is cst.Ellipsis or not children(part) for part in rest)


def _index_span(facts: Facts, selection: cst.Subscript, is_vector: bool) -> Span:
    """A tuple of positions has to be the whole index."""
    span = facts.source.positions.span
    return Span(span(selection.slice[0].slice).start, span(selection.slice[0 if is_vector else -1].slice).end)


def _name_for(facts: Facts, mask: cst.BaseExpression) -> str:
    if type(mask) is cst.UnaryOperation:
        return f"not_{_name_for(facts, mask.expression)}"
    word = stem(facts, mask.left if type(mask) is cst.Comparison else mask, "mask")
    return f"{word}_nonzero" if word.endswith(_INDEX_WORDS) else f"{word.removesuffix('_mask')}_idx"
