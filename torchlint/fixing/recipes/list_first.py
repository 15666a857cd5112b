"""A loop that takes lengths or positions from a tensor, one on each pass, takes them from one `tolist()` instead."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.calls import drop_trailer
from torchlint.fixing.editing.lines import insert_before
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import Text, quoted, replace, written
from torchlint.fixing.proofs.edits import steps_optimizer
from torchlint.fixing.proofs.kinds import may_be_something_else
from torchlint.fixing.proofs.tensors import exact_rank, may_be_on_host
from torchlint.fixing.recipes.deferring import is_guarded
from torchlint.fixing.recipes.listing import as_list, assumed_of_snapshot, loop_pairs
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call, is_contained
from torchlint.semantic.bindings.flow import branch_of, runs_on_every_pass
from torchlint.semantic.bindings.sources import may_be_none, plain_elements, sole_binding
from torchlint.semantic.bindings.variables import is_bound_before, readers
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.effects.syncs import is_truth_tested, may_wait, scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import reads_loader
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, int_literal, only_index, path
from torchlint.values import Grad, Kind, Place, Role

_TAKE_NUMBERS = ("builtins.int", "builtins.float", "builtins.range")
_ROW_OPS = {
    "sum": ("sum", "sums"),
    "max": ("amax", "maxima"),
    "min": ("amin", "minima"),
    "argmax": ("argmax", "argmax"),
    "argmin": ("argmin", "argmin"),
    "multinomial": ("multinomial", "samples"),
}
"""For each op on a row: the method that works on all rows, and a word for its results."""
_ROW_CAVEATS = {"sum": "results may round differently", "multinomial": "other random numbers will do"}
_ORDERINGS = (cst.Equal, cst.NotEqual, cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


class _Listed(NamedTuple):
    tensor: cst.BaseExpression
    picks: list[cst.Subscript]
    """Each `tensor[i]`. There are none if the loop runs over the tensor itself."""
    op: Call | None
    """The call that makes one number of the row `tensor[i]`, if it is a row."""
    reads: list[cst.CSTNode]
    """Where its elements become numbers."""


def list_for(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    """The rewrite of a loop around the node, if that takes the node's sync away."""
    for loop in facts.site(node).loops():
        reads = (read for each in _listed(facts, loop) for read in each.reads)
        if any(facts.tree.contains(read, node) or facts.tree.contains(node, read) for read in reads):
            return list_first(facts, loop)
    return None


@query()
def list_first(facts: Facts, loop: Loop) -> Rewrite | None:
    listed = _listed(facts, loop)
    if not listed or _still_waits(facts, loop, listed) or may_guard_copy(facts, loop.node):
        return None
    tensors = [each.tensor for each in listed]
    assumed = assumed_of_snapshot(facts, loop, tensors)
    if assumed is None:
        return None
    edits: list[Replacement] = []
    for each in listed:
        tensor = each.tensor
        made = _index_a_list(facts, loop, each) if each.picks else [replace(facts, tensor, as_list(facts, tensor))]
        if made is None:
            return None
        items = (call for read in each.reads if (call := facts.call(read)) and call.name == "item")
        edits += (*made, *(e for call in items if call.receiver for e in drop_trailer(facts, call.node, call.receiver)))
        assumed.append(f"{quoted(facts, tensor, 'it')} has one {'row' if each.op else 'number'} for each pass")
        if each.op is not None and each.op.op in _ROW_CAVEATS:
            assumed.append(_ROW_CAVEATS[each.op.op])
    return rewrite("Read it once, before the loop", edits, assumed, on=tensors)


def _index_a_list(facts: Facts, loop: Loop, listed: _Listed) -> list[Replacement] | None:
    statement, tensor, op = facts.tree.statement(loop.node), listed.tensor, listed.op
    names = [part for part in descendants(tensor) if type(part) is cst.Name]
    if branch_of(facts, loop.node) is not branch_of(facts, statement) or type(statement) is cst.While:
        return None
    if may_be_none(facts, tensor) or not all(is_bound_before(facts, name, statement) for name in names):
        return None
    suffix, whole = (
        ("list", as_list(facts, tensor)) if op is None else (_ROW_OPS[op.op][1], _of_rows(facts, op, tensor))
    )
    draw = op.node if op is not None and op.op in ops.RANDOM else None  # Two draws need two lists.
    name = fresh_name(facts, loop.node, f"{stem(facts, tensor, 'values')}_{suffix}", (path(tensor), suffix, draw))
    made = name and insert_before(facts, statement, [f"{name} = {whole}"])
    if not name or not made:
        return None
    if op is None:
        return [made, *(replace(facts, pick.value, Text(name)) for pick in listed.picks)]
    return [made, replace(facts, op.node, Text(f"{name}[{path(only_index(listed.picks[0]))}]"))]


def _of_rows(facts: Facts, op: Call, tensor: cst.BaseExpression) -> Text:
    whole, method = written(facts, tensor), _ROW_OPS[op.op][0]
    if op.op == "multinomial":
        return whole.then(".multinomial(1).flatten().tolist()")
    return whole.then(f"{'' if exact_rank(facts, tensor) == 2 else '.flatten(1)'}.{method}(dim=1).tolist()")


@query()
def _listed(facts: Facts, loop: Loop) -> list[_Listed]:
    if loop.target is None or loop.iterable is None or reads_loader(facts, loop):
        return []
    if type(loop.node) not in (cst.For, cst.ListComp) or _first_clause(loop) is not loop.iterable:
        return []
    found = []
    for name, tensor in loop_pairs(facts, loop.target, loop.iterable):
        target = next(part for part in descendants(loop.target) if type(part) is cst.Name and part.value == name)
        reads = _reads_of_variable(facts, target, loop) if _is_one_tensor(facts, tensor) else None
        found += [_Listed(tensor, [], None, reads)] if reads else []
    for picks in _picks(facts, loop).values():
        parts = [_as_number(facts, pick, loop) for pick in picks]
        if None not in parts:
            found.append(_Listed(picks[0].value, picks, None, [read for part in parts for read in part or ()]))
        found += filter(None, (_row(facts, pick, loop) for pick in picks))
    return [each for each in found if _can_be_listed(facts, loop, each)]


def _row(facts: Facts, pick: cst.Subscript, loop: Loop) -> _Listed | None:
    """For `mask[i].sum()` and `torch.multinomial(weights[i], 1)`."""
    call = consuming_call(facts, pick)
    if call is None or call.op not in _ROW_OPS or call.keywords or call.site.loop is not loop:
        return None
    if [int_literal(each) for each in call.operands[1:]] != [1] * (call.op == "multinomial"):
        return None
    if is_guarded(facts, loop.node):
        return None  # A handler would no longer find the work of the rows before the one that fails.
    reads = _as_number(facts, call.node, loop)
    has_rows = exact_rank(facts, pick.value) != 1 and runs_on_every_pass(facts, call.node)
    return _Listed(pick.value, [pick], call, reads) if reads and has_rows else None


def _first_clause(loop: Loop) -> cst.BaseExpression:
    clause = loop.node.for_in if type(loop.node) is cst.ListComp else loop.node
    assert isinstance(clause, (cst.For, cst.CompFor))
    return clause.iter


def _can_be_listed(facts: Facts, loop: Loop, listed: _Listed) -> bool:
    """That a read runs on every pass shows that there is a tensor, and that each of its rows has one element."""
    tensor, tree = listed.tensor, facts.tree
    if may_be_on_host(facts, tensor) or not _is_one_tensor(facts, tensor):
        return False
    is_trained = facts.value(tensor).role is Role.STATE or facts.value(tensor).grad is Grad.LIKELY
    if is_trained and steps_optimizer(facts, loop.node, tree.order(loop.node), tree.last(loop.node)):
        return False
    return any(facts.site(read).loop is loop and _always_runs(facts, read, loop) for read in listed.reads)


def _is_one_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    """What a model takes or gives, and is then taken apart, is as often a list of tensors."""
    value = facts.value(node)
    is_moved = value.kind is Kind.MAYBE and value.place is Place.DEVICE and value.role in (None, Role.BATCH)
    return (value.kind is Kind.TENSOR or is_moved) and not may_be_something_else(facts, node)


def _always_runs(facts: Facts, read: cst.CSTNode, loop: Loop) -> bool:
    if type(loop.node) is cst.ListComp:
        return not loop.node.for_in.ifs and branch_of(facts, read) is loop.node.elt
    return runs_on_every_pass(facts, read)


def _picks(facts: Facts, loop: Loop) -> dict[str, list[cst.Subscript]]:
    """Each `values[i]` for the loop's counter, by the tensor's name."""
    counting = facts.call(loop.iterable)
    name, parts = counting and counting.qualified, plain_elements(loop.target)
    counter = loop.target if name == "builtins.range" else parts[0] if parts and name == "builtins.enumerate" else None
    found: dict[str, list[cst.Subscript]] = {}
    for node in facts.tree.under(loop.node) if counter else ():
        index = only_index(node) if type(node) is cst.Subscript else None
        name = path(node.value) if type(node) is cst.Subscript and type(index) is cst.Name else None
        if type(node) is cst.Subscript and name and index is not None and sole_binding(facts, index) is counter:
            found.setdefault(name, []).append(node)
    return found


def _reads_of_variable(facts: Facts, target: cst.Name, loop: Loop) -> list[cst.CSTNode] | None:
    if type(loop.node) is cst.ListComp:
        names = (part for part in facts.tree.under(loop.node) if type(part) is cst.Name)
        found = [part for part in names if sole_binding(facts, part) is target]
    elif is_contained(facts, target):
        found = readers(facts, target)
    else:
        return None
    if not all(sole_binding(facts, read) is target and facts.tree.contains(loop.node, read) for read in found):
        return None
    parts = [_as_number(facts, read, loop) for read in found]
    return None if None in parts else [read for part in parts for read in part or ()]


def _as_number(facts: Facts, node: cst.BaseExpression, loop: Loop) -> list[cst.CSTNode] | None:
    """The places at which the tensor becomes a Python number. None if it has another use."""
    parent, taker = facts.tree.parent(node), consuming_call(facts, node)
    if taker is not None and taker.name == "item" and taker.receiver is node:
        return None if taker.node.args else [taker.node]
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg and not parent.star else None
    if call is not None:
        return [call.node] if call.qualified in _TAKE_NUMBERS else None
    if type(parent) is cst.Slice:
        return [node]
    if type(parent) is cst.BinaryOperation and type(parent.operator) in (cst.Add, cst.Subtract):
        other = parent.right if parent.left is node else parent.left
        return _as_number(facts, parent, loop) if _is_int(facts, other) else None
    if type(parent) is cst.Comparison and len(parent.comparisons) == 1:
        # A float would be compared in the tensor's dtype.
        test = parent.comparisons[0]
        is_plain = type(test.operator) in _ORDERINGS and _is_int(facts, test.comparator)
        return [parent] if is_plain and _decides_branch(facts, parent) else None
    if type(parent) is cst.Assign and len(parent.targets) == 1 and type(parent.targets[0].target) is cst.Name:
        return _reads_of_variable(facts, parent.targets[0].target, loop) or None
    return None


def _decides_branch(facts: Facts, test: cst.BaseExpression) -> bool:
    """The left side of `and` and `or` may also be the result, so only whole tests count."""
    parent = facts.tree.parent(test)
    if type(parent) is cst.BooleanOperation:
        return _decides_branch(facts, parent)
    return is_truth_tested(facts, test)


def _is_int(facts: Facts, node: cst.BaseExpression) -> bool:
    return facts.value(node).kind is Kind.NUMBER and facts.value(node).dtype == dtypes.INT


def _still_waits(facts: Facts, loop: Loop, listed: list[_Listed]) -> bool:
    """Whether the passes would go on syncing, so that little is gained."""
    gone = {read for each in listed for read in each.reads}
    for node in facts.tree.under(loop.node):
        is_repeated = loop in facts.site(node).loops() and facts.site(node).cooling is None
        if not is_repeated or node in gone or (loop.iterable is not None and facts.tree.contains(loop.iterable, node)):
            continue
        reads = list(scalar_reads(facts, node))
        if any(read.node not in gone for read in reads) if reads else may_wait(facts, node):
            return True
    return False
