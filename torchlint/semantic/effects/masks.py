"""How a function uses one mask: how often it selects by it, and whether a test guards those selections."""

from __future__ import annotations

from itertools import dropwhile

import libcst as cst

from torchlint.semantic.bindings.consumers import reads_of
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import definition
from torchlint.semantic.effects.changes import inputs, is_invariant, is_unchanged
from torchlint.semantic.effects.syncs import mask_index
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, indices, int_literal, names_in, only_index, path, shape_key
from torchlint.values import Kind

MANY_SELECTIONS = 3
_COUNTS = ("any", "sum", "count_nonzero")


def selections_like(facts: Facts, node: cst.Subscript) -> list[cst.Subscript]:
    """The selections by the same unchanged mask, in order, from the first one that runs whenever this one does."""
    tree, mask = facts.tree, _leading_mask(facts, node)
    variable = next((part for part in inputs(facts, mask) or () if type(part) is cst.Name), None) if mask else None
    if mask is None or variable is None:
        return [node]
    around = {use for read in reads_of(facts, variable) for use in tree.around(read, cst.Subscript)}
    key = shape_key(mask)
    alike = (use for use in around if (other := _leading_mask(facts, use)) and shape_key(other) == key)
    found = list(dropwhile(lambda use: not tree.contains(branch_of(facts, use), node), sorted(alike, key=tree.order)))
    found = [use for use in found if tree.contains(branch_of(facts, found[0]), use)]
    is_same = node in found and is_unchanged(facts, mask, tree.order(found[0]), tree.last(found[-1]))
    return found if is_same else [node]


def _leading_mask(facts: Facts, node: cst.Subscript) -> cst.BaseExpression | None:
    """The mask of `x[mask]` and of `x[mask, j]`."""
    mask = mask_index(facts, node)
    return mask if getattr(node.slice[0].slice, "value", None) is mask else None


def selects_from_sample(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it selects by `masks[i]`, for the loop's own `i`, and the loop leaves `masks` as it is."""
    call, loop = facts.call(node), facts.site(node).loop
    mask = mask_index(facts, node) if type(node) is cst.Subscript else None
    mask = mask if call is None else call.argument(1, "mask")
    mask = mask and definition(facts, mask)
    if (cast := facts.call(mask)) is not None and cast.op == "bool":
        mask = cast.receiver
    if loop is None or type(mask) is not cst.Subscript or facts.value(mask.value).kind is not Kind.TENSOR:
        return False
    return path(only_index(mask)) in names_in(loop.target) and is_invariant(facts, mask.value, loop)


def guards_selection(facts: Facts, branch: cst.If | cst.IfExp) -> bool:
    """Whether the branch asks if a mask selects anything, and then only computes with what it selects."""
    mask = _tested_mask(facts, branch.test)
    if mask is None:
        return False
    selects = False
    for node in facts.tree.under(branch.body):
        call = facts.call(node)
        if type(node) in (cst.Expr, cst.For, cst.CompFor, cst.While, cst.Return, cst.Raise) or (
            call and call.runs_model
        ):
            return False
        unseen = call if call is not None and not call.op and "loss" not in call.name.lower() else None
        if unseen and unseen.receiver is not None and not facts.value(unseen.receiver).tensor_like:
            return False  # A method of another object may do more than compute.
        given = unseen.args if unseen else []
        if any(_is_selected(each, mask) for argument in given for each in descendants(argument)):
            return False  # The mask is there to spare that work.
        selects = selects or _is_selected(node, mask)
    return selects


def _is_selected(node: cst.CSTNode, mask: set[str]) -> bool:
    return type(node) is cst.Subscript and any(names_in(each) & mask for each in indices(node))


def _tested_mask(facts: Facts, test: cst.BaseExpression) -> set[str] | None:
    """The variables of `mask` in `mask.any()` and `mask.sum() > 0`, also where a variable holds the count."""
    if type(test) is cst.Comparison:
        other = test.comparisons[0]
        if type(other.operator) not in (cst.GreaterThan, cst.NotEqual) or int_literal(other.comparator) != 0:
            return None
        test = test.left
    call = facts.call(definition(facts, test))
    if call is not None and call.op == "item":
        call = facts.call(call.receiver)
    if call is None or call.op not in _COUNTS or call.subject is None:
        return None
    return {name for part in descendants(call.subject) if facts.value(part).tensor_like and (name := path(part))}
