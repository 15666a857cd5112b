"""A CPU buffer that is filled from the GPU and then uploaded is made on the GPU."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, drop_step
from torchlint.fixing.editing.text import written
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import ops
from torchlint.semantic.bindings.consumers import consuming_call, is_contained
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.sources import assigned, sole_binding
from torchlint.semantic.bindings.uses import reads_only_metadata
from torchlint.semantic.bindings.variables import is_bound_before, readers
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, indices, last_name, path
from torchlint.values import Kind


def make_on_device(facts: Facts, store: cst.Subscript) -> Rewrite | None:
    tree, target = facts.tree, sole_binding(facts, store.value)
    factory = facts.call(target and assigned(facts, target))
    if target is None or factory is None or factory.op in ops.RANDOM or not is_contained(facts, target):
        return None
    if (
        factory.unpacks_keywords
        or factory.keywords.keys() - {"dtype"}
        or len(getattr(tree.statement(target), "targets", ())) != 1
    ):
        return None
    found = readers(facts, target)
    others = [read for read in found if not _is_filled(facts, read) and not _is_measured(facts, read)]
    move = consuming_call(facts, others[0]) if len(others) == 1 else None
    if move is None or move.op != "to" or len(move.node.args) != 1 or len(move.args) != 1:
        return None
    if any(sole_binding(facts, read) is not target or tree.order(read) > tree.order(others[0]) for read in found):
        return None  # A later store would now show in what was uploaded.
    device = move.args[0]
    if (
        facts.value(device).kind is not Kind.DEVICE
        or not path(device)
        or facts.site(device).loop is not factory.site.loop
    ):
        return None
    names = [part for part in descendants(device) if type(part) is cst.Name]
    if not precedes(facts, factory.node, move.node) or not all(is_bound_before(facts, n, factory.node) for n in names):
        return None
    if not is_steady(facts, device, tree.order(factory.node), tree.order(device)):
        return None
    edits = [
        *add_arguments(facts, factory.node, [f"device={written(facts, device)}"]),
        *drop_step(facts, move.node, others[0]),
    ]
    assumed = ["what is stored into it is on that device"]
    return rewrite("Make the buffer on the GPU", edits, assumed, drops_upload=True)


def _is_filled(facts: Facts, read: cst.Name) -> bool:
    """Whether a slice of it is given a tensor from the GPU."""
    store = facts.tree.parent(read)
    stored = assigned(facts, store) if type(store) is cst.Subscript else None
    if type(store) is not cst.Subscript or stored is None or not facts.value(stored).tensor_like:
        return False
    is_sliced = all(type(each) is cst.Ellipsis or facts.value(each).kind is Kind.NUMBER for each in indices(store))
    return is_sliced and may_be_on_device(facts, stored, facts.value(stored))


def _is_measured(facts: Facts, read: cst.Name) -> bool:
    return reads_only_metadata(facts, read) and last_name(facts.tree.parent(read)) not in ("device", "is_cuda")
