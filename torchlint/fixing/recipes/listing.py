"""A loop that reads a tensor's elements one by one iterates over its `tolist()` instead."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.calls import drop_trailer
from torchlint.fixing.editing.text import Text, quoted, replace, written
from torchlint.fixing.proofs.callers import assumed_to_raise_nothing
from torchlint.fixing.proofs.edits import is_edited, is_edited_afterwards, is_steady
from torchlint.fixing.proofs.effects import acts_between, holds, is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.numbers import shape_entry
from torchlint.fixing.proofs.sizes import extent, size
from torchlint.fixing.proofs.tensors import exact_rank, gives_same_type
from torchlint.fixing.proofs.unusual import comes_from_state
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.uses import Access, uses_under
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import only_index, path
from torchlint.values import Kind


class _Listed(NamedTuple):
    tensor: cst.BaseExpression
    reads: list[Call]


def to_list(facts: Facts, loop: Loop) -> Rewrite | None:
    """For a loop whose every use of an element is `.item()`, `float()` or `int()`."""
    if loop.iterable is None or loop.target is None:
        return None
    if isinstance(loop.node, cst.BaseComp) and loop.node.for_in.iter is not loop.iterable:
        return None
    if (rows := _list_rows(facts, loop)) is not None:
        return rows
    listed = [
        found for pair in loop_pairs(facts, loop.target, loop.iterable) if (found := _read_whole(facts, loop, *pair))
    ]
    by_index = _read_by_index(facts, loop)
    listed += [by_index] if by_index else []
    assumed = assumed_of_snapshot(facts, loop, [each.tensor for each in listed])
    if not listed or assumed is None:
        return None
    tensor, reads = listed[0]
    if (
        _only_collects(loop, reads)
        and (by_index or tensor is loop.iterable)
        and gives_same_type(facts, reads[0].name, tensor)
    ):
        assert isinstance(loop.node, cst.ListComp)
        return rewrite("Use `tolist()`", [replace(facts, loop.node, as_list(facts, tensor))], assumed, on=[tensor])
    if by_index:
        return None
    edits: list[Replacement] = []
    for tensor, reads in listed:
        edits.append(replace(facts, tensor, as_list(facts, tensor)))
        edits += (edit for read in reads if read.receiver for edit in drop_trailer(facts, read.node, read.receiver))
    return rewrite("Iterate over `tolist()`", edits, assumed, on=[each.tensor for each in listed])


def _list_rows(facts: Facts, loop: Loop) -> Rewrite | None:
    """For `[row.tolist() for row in x]`."""
    read, tensor = facts.call(getattr(loop.node, "elt", None)), loop.iterable
    if read is None or tensor is None or read.name != "tolist" or not _only_collects(loop, [read]):
        return None
    if type(read.receiver) is not cst.Name or path(read.receiver) != path(loop.target):
        return None
    if facts.value(tensor).kind is not Kind.TENSOR or not is_likely_tensor(facts, tensor):
        return None
    assert isinstance(loop.node, cst.ListComp)
    edit = replace(facts, loop.node, written(facts, tensor).then(".tolist()"))
    return rewrite("Use `tolist()`", [edit], [f"{quoted(facts, tensor, 'the iterable')} is one tensor"], on=[tensor])


def loop_pairs(
    facts: Facts, target: cst.BaseExpression, iterable: cst.BaseExpression
) -> list[tuple[str, cst.BaseExpression]]:
    """Each variable of the loop with what it runs over, through `enumerate` and `zip`."""
    call = facts.call(iterable)
    if type(target) is cst.Name:
        return [(target.value, iterable)]
    if call is None or call.unpacks_args or not isinstance(target, (cst.Tuple, cst.List)):
        return []
    parts = [part.value for part in target.elements if type(part) is cst.Element]
    if call.qualified == "builtins.enumerate" and len(parts) == 2 and call.args:
        return loop_pairs(facts, parts[1], call.args[0])
    if call.qualified == "builtins.zip" and len(parts) == len(call.args) == len(target.elements):
        return [pair for part, given in zip(parts, call.args, strict=True) for pair in loop_pairs(facts, part, given)]
    return []


def _read_whole(facts: Facts, loop: Loop, name: str, tensor: cst.BaseExpression) -> _Listed | None:
    found = uses_under(facts, loop.node, name)
    elements = [
        use.node for use in found if use.access is not Access.BIND and not facts.tree.contains(tensor, use.node)
    ]
    reads = [read for node in elements if (read := _read_of(facts, node)) is not None]
    if not reads or len(reads) < len(elements) or sum(use.access is Access.BIND for use in found) > 1:
        return None
    if type(loop.node) is cst.For and is_live_after(facts, loop.node, name):
        return None
    # That a read ran is the proof that each row holds one element.
    is_vector = exact_rank(facts, tensor) == 1 or (
        any(_always_runs(facts, read, loop) for read in reads) and not holds(facts, loop.node, cst.Try, cst.Continue)
    )
    return _Listed(tensor, reads) if is_vector and is_likely_tensor(facts, tensor) else None


def _always_runs(facts: Facts, read: Call, loop: Loop) -> bool:
    if isinstance(loop.node, cst.BaseComp):
        return not holds(facts, loop.node, cst.CompIf, cst.IfExp, cst.BooleanOperation) and read.site.loop is loop
    return read.site.loop is loop and is_unconditional(facts, read.node)


def _read_by_index(facts: Facts, loop: Loop) -> _Listed | None:
    """Recognises `[x[i].item() for i in range(len(x))]`."""
    counted = facts.call(loop.iterable)
    read = facts.call(loop.node.elt) if type(loop.node) is cst.ListComp else None
    pick = read and read.subject
    if counted is None or counted.qualified != "builtins.range" or len(counted.args) != 1 or read is None:
        return None
    if type(pick) is not cst.Subscript or _read_of(facts, pick) is not read or path(pick.value) is None:
        return None
    if path(only_index(pick)) != path(loop.target) or not is_likely_tensor(facts, pick.value):
        return None
    entry = shape_entry(facts, counted.args[0])
    is_whole = entry is not None and (path(entry[0]), entry[1]) == (path(pick.value), 0)
    is_whole = is_whole or extent(facts, counted.args[0]) == size(facts, pick.value, 0)
    return _Listed(pick.value, [read]) if is_whole and is_pure(facts, counted.node) else None


def _read_of(facts: Facts, element: cst.BaseExpression) -> Call | None:
    call = consuming_call(facts, element)
    if call is None:
        return None
    is_item = call.name == "item" and call.receiver is element and not call.node.args
    return (
        call if is_item or (call.qualified in ("builtins.float", "builtins.int") and len(call.node.args) == 1) else None
    )


def assumed_of_snapshot(facts: Facts, loop: Loop, tensors: list[cst.BaseExpression]) -> list[str] | None:
    """The list is a snapshot, where the loop saw each element as it was when its turn came."""
    start, end = facts.tree.order(loop.node), facts.tree.last(loop.node)
    assumed = []
    for tensor in tensors:
        if is_edited(facts, tensor, start, end) or (path(tensor) and not is_steady(facts, tensor, start, end)):
            return None
        if type(loop.node) is cst.GeneratorExp and is_edited_afterwards(facts, tensor, loop.node):
            return None  # It may be used up only then.
        if not is_tensor(facts, tensor):
            assumed.append(f"{quoted(facts, tensor, 'the iterable')} is a tensor")
        elif comes_from_state(facts, tensor):
            assumed.append("the model is not sharded")
        if exact_rank(facts, tensor) != 1:
            fits = assumed_to_raise_nothing(facts, loop.node, "it has rows, of one element each")
            if fits is None:
                return None
            assumed += fits
    calls = [call for node in facts.tree.under(loop.node) if (call := facts.call(node)) is not None]
    inside = [call for call in calls if loop.iterable is not None and not facts.tree.contains(loop.iterable, call.node)]
    harmless = ("item", "append", "add")
    acts = any(
        call.name not in harmless and acts_between(facts, call.node, *[facts.tree.last(call.node)] * 2)
        for call in inside
    )
    if acts or type(loop.node) is cst.GeneratorExp or holds(facts, loop.node, cst.Yield, cst.Await):
        assumed.append("other code does not edit the tensor while the loop runs")
    return assumed


def _only_collects(loop: Loop, reads: list[Call]) -> bool:
    node = loop.node
    is_plain = type(node) is cst.ListComp and not node.for_in.ifs and node.for_in.inner_for_in is None
    return is_plain and getattr(node, "elt", None) is reads[0].node


def as_list(facts: Facts, tensor: cst.BaseExpression) -> Text:
    return written(facts, tensor).then(".tolist()" if exact_rank(facts, tensor) == 1 else ".flatten().tolist()")
