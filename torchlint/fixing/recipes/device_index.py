"""An index that is copied from the GPU, only to go up again where it is used, stays on the GPU."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import drop_step
from torchlint.fixing.editing.lines import remove
from torchlint.fixing.editing.text import Text, quoted, replace
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.edits import is_edited_afterwards, is_steady
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.tensors import may_be_on_host, visible_dtypes, visible_ranks
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.dtypes import SHORT_INTEGERS
from torchlint.semantic.bindings.consumers import consuming_call, is_contained
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.bindings.variables import owner, readers
from torchlint.semantic.effects.places import on_device
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import COMPREHENSIONS, last_name, path
from torchlint.values import Place

_DOWNLOADS = ("tolist", "cpu", "numpy")
"""As a list these are positions. As a tensor, one is a mask and the others raise."""


def downloaded(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """`x` of `x.tolist()`, `x.cpu()` and `x.cpu().numpy()`, if it is a tensor on the GPU."""
    call = facts.call(node)
    if call is None or call.name not in _DOWNLOADS or call.receiver is None or call.node.args:
        return None
    return downloaded(facts, call.receiver) or (call.receiver if on_device(facts, call.receiver) else None)


def keep_index(facts: Facts, node: cst.BaseExpression) -> Rewrite | None:
    while (taker := consuming_call(facts, node)) is not None and downloaded(facts, taker.node) is not None:
        node = taker.node
    index = downloaded(facts, node)
    if index is None or not is_likely_tensor(facts, index) or may_be_on_host(facts, index):
        return None
    if visible_ranks(facts, index) - {1} or visible_dtypes(facts, index) & SHORT_INTEGERS:
        return None
    indexed = _indexed_by(facts, node)
    if not indexed or not all(_is_beside(facts, each, index, node) for each in indexed):
        return None
    if is_edited_afterwards(facts, index):
        return None
    assumed = [f"{quoted(facts, index, 'it')} is a vector of int64 or int32, on the device of what it indexes"]
    edits = _without_variable(facts, node, index) or drop_step(facts, node, index)
    return rewrite("Index with the tensor itself", edits, assumed, "indices", on=[index], drops_upload=True)


def _without_variable(facts: Facts, node: cst.BaseExpression, index: cst.BaseExpression) -> list[Replacement]:
    """Where `listed = rows.tolist()` would become `listed = rows`, `rows` takes the place of `listed`."""
    statement = facts.tree.parent(node)
    target = statement.targets[0].target if type(statement) is cst.Assign else None
    if statement is None or type(target) is not cst.Name or type(index) is not cst.Name or index.value == target.value:
        return []
    found, removal = readers(facts, target), remove(facts, statement)
    ends = (
        loop.node for each in found for loop in facts.site(each).loops() if not facts.tree.contains(loop.node, node)
    )
    is_same = is_steady(facts, index, facts.tree.last(statement), max(map(facts.tree.last, (*found, *ends))))
    is_plain = all(not _is_in_comprehension(facts, each) for each in found)
    return (
        [removal, *(replace(facts, each, Text(index.value)) for each in found)]
        if removal and is_same and is_plain
        else []
    )


def _is_in_comprehension(facts: Facts, node: cst.CSTNode) -> bool:
    """Its variables could hide a name."""
    return any(facts.tree.around(node, *COMPREHENSIONS))


def _indexed_by(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """All that it indexes. Nothing if it has another use too."""
    parent, found = facts.tree.parent(node), [node]
    if type(parent) is cst.Assign:
        target = parent.targets[0].target
        if len(parent.targets) > 1 or type(target) is not cst.Name or not is_contained(facts, target):
            return []
        found = [*readers(facts, target)]
        if not all(sole_binding(facts, each) is target for each in found):
            return []
    if not all(type(facts.tree.parent(each)) is cst.Index for each in found):
        return []
    return [subscript.value for each in found if (subscript := facts.tree.enclosing(each, cst.Subscript))]


def _is_beside(facts: Facts, indexed: cst.BaseExpression, index: cst.BaseExpression, copy: cst.BaseExpression) -> bool:
    """An index is often copied just because what it indexes is on the CPU, so something has to show otherwise."""
    if not on_device(facts, indexed) or may_be_on_host(facts, indexed):
        return False
    if facts.value(indexed).place is Place.DEVICE:
        return True
    moves = (call for call in facts.calls_in(owner(facts, copy)) if call.name in ("to", "cuda") and call.receiver)
    if path(indexed) in {path(part) for move in moves for part in ancestry(facts, move.receiver or move.node)}:
        return False  # It, or what is picked from it, has yet to be uploaded.
    is_its_source = path(indexed) is not None and path(indexed) in map(path, ancestry(facts, index))
    is_in_model = last_name(copy) == "tolist" and owner(facts, copy).name == "forward"
    return is_its_source or is_in_model
