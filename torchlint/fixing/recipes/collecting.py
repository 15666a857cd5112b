"""Numbers that go into a list, or into a tensor on the device, are not read on the way."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import insert_after
from torchlint.fixing.editing.text import called, replace
from torchlint.fixing.proofs.edits import is_edited
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host
from torchlint.fixing.recipes.deferring import deferrable_loop, is_same_place, needs_copy
from torchlint.fixing.recipes.reads import (
    NumberRead,
    is_backpropagated,
    is_floating,
    is_read_anyway,
    is_timed,
    may_differ_in_rank,
    may_have_dimensions,
    read_of,
    removals,
)
from torchlint.fixing.recipes.terms import gives_float, on_device_term, reads_in
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.semantic.bindings.sources import assigned, plain_elements, sources
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import last_certain, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.model.values import Kind, Place


class _Append(NamedTuple):
    store: cst.Name
    node: cst.BaseExpression
    read: NumberRead
    loop: Loop


def collect_tensors(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    """`losses.append(loss.item())` appends the tensor, and the list is read at once after the loop."""
    found, torch = _append(facts, statement), spell(facts, statement, "torch")
    if found is None or torch is None or is_read_anyway(facts, found.read, _is_spared):
        return None
    store, node, read, loop = found
    copies = needs_copy(facts, read.tensor, loop) and not _is_this_steps_loss(facts, read.tensor, loop)
    term = on_device_term(facts, node, {node: read}, "", may_differ_in_rank(facts, [read]))
    kept = term.then(".clone()" if copies else "")
    stacked = called(f"{torch.name}.stack", store.value).then(
        "" if exact_rank(facts, read.tensor) == 0 else ".flatten()"
    )
    is_converted = read.call.name == "float" and not is_floating(facts, read.tensor)
    listed = stacked.then(".double().tolist()" if is_converted else ".tolist()")
    after = insert_after(facts, loop.node, [f"{store.value} = {listed} if {store.value} else []"])
    dropped = removals(facts, [read])
    if after is None or dropped is None:
        return None
    edits = [*torch.imports, *dropped, replace(facts, node, kept), after]
    assumed = ["the values are tensors of one shape, on one device", "no exception ends the loop"]
    return rewrite("Read them all after the loop", edits, assumed, f"totals of {facts.tree.order(loop.node)}")


def _is_this_steps_loss(facts: Facts, tensor: cst.BaseExpression, loop: Loop) -> bool:
    """What is backpropagated is made anew in each step, so only the rest of that step could edit it."""
    start = last_certain(facts, tensor.value, tensor) if type(tensor) is cst.Name else None
    if start is None or not facts.tree.contains(loop.node, start) or not is_backpropagated(facts, tensor):
        return False
    may_change = is_edited(facts, tensor, facts.tree.last(tensor) + 1, facts.tree.last(loop.node))
    return not may_change and not may_have_dimensions(facts, tensor)


def can_collect(facts: Facts, statement: cst.CSTNode) -> bool:
    return _append(facts, statement) is not None


def _is_spared(facts: Facts, statement: cst.CSTNode) -> bool:
    """A total has its fix in the first pass, if it has one, and so its read counts here."""
    return can_collect(facts, statement)


@remembered()
def _append(facts: Facts, statement: cst.CSTNode) -> _Append | None:
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    if call is not None and call.name == "append" and not call.unpacks_args:
        store, given = call.receiver, call.args
    elif type(statement) is cst.AugAssign and type(statement.operator) is cst.AddAssign:
        store, given = statement.target, plain_elements(statement.value) or []
    else:
        return None
    read = read_of(facts, given[0]) if len(given) == 1 else None
    if read is None or type(store) is not cst.Name:
        return None
    loop = deferrable_loop(facts, store, _is_one)
    if loop is None or is_timed(facts, loop) or not _is_filled_to_be_read(facts, store, loop):
        return None
    return _Append(store, given[0], read, loop)


def _is_one(facts: Facts, found: list[cst.BaseExpression]) -> bool:
    return len(found) == 1


def _is_filled_to_be_read(facts: Facts, store: cst.Name, loop: Loop) -> bool:
    """Whether the list is new whenever the loop starts, has no other name, and is read afterwards."""
    target = last_certain(facts, store.value, loop.node)
    made = target and assigned(facts, target)
    if target is None or type(made) is not cst.List or made.elements or facts.site(target).loop is not loop.site.loop:
        return False
    if len(readers(facts, target)) < 2:
        return False  # Nothing reads the list, so the cure is to delete it.
    statement = facts.tree.statement(target)
    between = uses(facts, loop.site.scope, store.value, facts.tree.last(statement) + 1, facts.tree.order(loop.node))
    return len(getattr(statement, "targets", ())) < 2 and not between


def store_tensor(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    """`stats[0] += loss.item()`, where `stats` is on the device."""
    if type(statement) is cst.AugAssign:
        store, term = statement.target, statement.value
    elif type(statement) is cst.Assign and len(statement.targets) == 1:
        store, term = statement.targets[0].target, statement.value
    else:
        return None
    whole = store.value if type(store) is cst.Subscript else store if type(statement) is cst.AugAssign else None
    value, reads = facts.value(whole), reads_in(facts, term)
    if whole is None or not reads or value.kind is not Kind.TENSOR or value.place is not Place.DEVICE:
        return None
    if not all(facts.value(source).tensor_like or is_same_place(source, whole) for source in sources(facts, whole)):
        return None
    dropped = removals(facts, reads.values())
    if dropped is None or may_be_on_host(facts, whole):
        return None
    if any(is_read_anyway(facts, read, _is_stored) for read in reads.values()):
        return None
    # Python's arithmetic does not overflow as that of halves and bytes does.
    is_float = gives_float(facts, term, reads) is not False
    cast = "" if term in reads else "long" if not is_float else "double" if value.dtype == "float64" else "float"
    edits = [*dropped, replace(facts, term, on_device_term(facts, term, reads, cast, squeezes=True))]
    return rewrite("Store the tensor itself", edits, ["it has no dimensions, and is on the same device"], "stores")


def _is_stored(facts: Facts, statement: cst.CSTNode) -> bool:
    return type(statement) is cst.AugAssign and facts.value(statement.target).place is Place.DEVICE
