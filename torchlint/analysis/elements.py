"""Recognises loops over the elements or samples of a device tensor."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.analysis.facts import Facts, remembered
from torchlint.analysis.heat import Level, heat, on_device
from torchlint.analysis.operators import is_moved
from torchlint.analysis.python_results import PASS_THROUGH
from torchlint.analysis.sites import Loop
from torchlint.analysis.steps import SHORT, Pace, holds_step_loop, pace, reads_loader, trains
from torchlint.analysis.syncs import dynamic_shape, is_tensor_test, is_truth_tested, mask_index, scalar_reads
from torchlint.analysis.syntax import descendants, indices, int_literal, names_in, only_index, path, shape_key
from torchlint.analysis.torch_table import JOINS, LAYERS, VIEWS
from torchlint.analysis.usage import Access, is_changed, precedes, uses_under
from torchlint.analysis.values import Kind, Place, Role

_WRAPPERS = PASS_THROUGH | {"enumerate", "zip", "reversed", "list"}


class Elements(NamedTuple):
    tensor: cst.BaseExpression
    """One tensor that the loop takes apart."""
    reads: bool
    """Whether each iteration also reads an element into Python."""


@remembered()
def elements(facts: Facts, loop: Loop) -> Elements | None:
    """What the loop takes apart, if it is one that whole-tensor code could replace."""
    iterated = [] if loop.iterable is None else _iterated(facts, loop.iterable)
    count = None if iterated else _count(facts, loop)
    picks = [] if count is None else _picks(facts, loop, count.counter)
    if not iterated and not picks:
        return None
    if pace(facts, loop) is Pace.SHORT or trains(facts, loop) or reads_loader(facts, loop):
        return None
    if holds_step_loop(facts, loop, False):
        return None
    header = set() if loop.iterable is None else set(map(id, facts.tree.under(loop.iterable)))
    body = [node for node in facts.tree.under(loop.node) if id(node) not in header]
    parts = _derived(body, names_in(loop.target) if count is None else {count.counter})
    reads = any(_reads_part(facts, node, parts) for node in body)
    scalar = any(_is_scalar(facts, pick) for pick in picks) or any(facts.value(node).rank == 1 for node in iterated)
    calls = [call for node in body if (call := facts.call(node)) is not None]
    layers = [call for call in calls if call.runs_model or call.op in LAYERS]
    carries = _carries_state(facts, loop, picks)
    if layers and (carries or scalar or reads or any(parts & names_in(call.node.func) for call in layers)):
        return None  # A loop over layers, experts or time steps.
    if _picks_weights(facts, body, parts) or (carries and not (scalar or reads)):
        return None
    if not reads and not any(on_device(facts, node) for node in (*iterated, *(pick.value for pick in picks))):
        return None  # It may be a tuple of results, or a list of layers.
    if not (reads or scalar or _is_batched_by_hand(facts, loop, body, parts)):
        return None
    if iterated:
        return Elements(iterated[0], reads)
    if scalar or reads or (count is not None and _spans_dimension(facts, count.bound, picks)):
        return Elements(_root(picks[0]), reads)
    return None


def _picks_weights(facts: Facts, body: list[cst.CSTNode], parts: set[str]) -> bool:
    """Whether each iteration multiplies by its own slice of a module's weights, as an expert does."""
    products = (
        node for node in body if type(node) is cst.BinaryOperation and type(node.operator) is cst.MatrixMultiply
    )
    return any(
        type(side) is cst.Subscript and facts.value(side).role is Role.STATE and parts & names_in(side)
        for product in products
        for side in (product.left, product.right)
    )


def _is_batched_by_hand(facts: Facts, loop: Loop, body: list[cst.CSTNode], parts: set[str]) -> bool:
    """Whether each iteration launches ops on its sample, and has no Python data or shape of its own to go by."""
    header = facts.call(loop.iterable)
    if header is not None and header.name == "enumerate" and header.args:
        header = facts.call(header.args[0])
    if header is not None and header.name == "zip" and not all(facts.value(a).tensor_like for a in header.args):
        return False
    launches = False
    for node in body:
        call = facts.call(node)
        if type(node) is cst.Subscript:
            base = facts.value(node.value)
            is_stored = type(facts.tree.parent(node)) in (cst.AssignTarget, cst.AugAssign)
            if mask_index(facts, node) or (
                not base.tensor_like and not is_stored and path(only_index(node)) in names_in(loop.target)
            ):
                return False
            launches |= is_stored and base.kind is Kind.TENSOR
        elif call is not None:
            if dynamic_shape(facts, call):
                return False
            computes = (call.op and call.op not in VIEWS) or call.runs_model or call.callees
            # Outside a step, unseen code is more often run sample by sample on purpose, to bound memory.
            unseen = facts.value(node).role is Role.RESULT and heat(facts, loop.node).level is Level.STEP
            launches |= bool(computes or unseen) and bool(parts & names_in(node))
        elif type(node) in (cst.BinaryOperation, cst.Comparison, cst.AugAssign):
            result = facts.value(node.value if type(node) is cst.AugAssign else node)
            launches |= result.kind is Kind.TENSOR and bool(parts & names_in(node))
    return launches


def _iterated(facts: Facts, iterable: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The device tensors that a `for` iterates over, through `zip`, `enumerate` and their like."""
    call = facts.call(iterable)
    if call is not None and call.name in _WRAPPERS and not call.op and not call.unpacks_args:
        arguments = call.args if call.name == "zip" else call.args[:1]
        if any(_holds_ragged(facts, argument) for argument in arguments):
            return []
        return [tensor for argument in arguments for tensor in _iterated(facts, argument)]
    return [iterable] if _may_be_tensor(facts, iterable) and facts.value(iterable).role is not Role.STATE else []


def _may_be_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    return on_device(facts, node) or is_moved(value) or (value.role is Role.OUTPUT and value.place is not Place.HOST)


def _holds_ragged(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether this is a list of layers or of separate tensors, which no one op can take."""
    value = facts.value(node)
    item = value.item if value.kind is Kind.SEQUENCE else None
    return value.kind is Kind.MODULE or (item is not None and item.kind in (Kind.TENSOR, Kind.MAYBE, Kind.MODULE))


class _Count(NamedTuple):
    counter: str
    bound: cst.BaseExpression


def _count(facts: Facts, loop: Loop) -> _Count | None:
    """The counter of `for i in range(n)`, or of `while i < n` around `i += 1`."""
    if isinstance(loop.node, cst.While):
        test = loop.node.test
        if type(test) is not cst.Comparison or type(test.left) is not cst.Name:
            return None
        steps = (facts.tree.parent(use.node) for use in uses_under(facts, loop.node, test.left.value))
        counts = any(type(step) is cst.AugAssign and int_literal(step.value) == 1 for step in steps)
        return _Count(test.left.value, test.comparisons[0].comparator) if counts else None
    iterable = facts.value(loop.iterable)
    call = facts.call(iterable.origin) if iterable.role is Role.RANGE else None
    if call is None or not call.args or type(loop.target) is not cst.Name:
        return None
    counts_down = len(call.args) == 3 and int_literal(call.args[2]) == -1
    return _Count(loop.target.value, call.args[0 if counts_down or len(call.args) == 1 else 1])


def _picks(facts: Facts, loop: Loop, counter: str) -> list[cst.Subscript]:
    """The subscripts of device tensors that the loop's counter indexes."""
    picks = []
    for use in uses_under(facts, loop.node, counter):
        node: cst.CSTNode | None = use.node
        parent = facts.tree.parent(use.node)
        if type(parent) is cst.BinaryOperation and type(parent.operator) in (cst.Add, cst.Subtract):
            node, parent = parent, facts.tree.parent(parent)
        subscript = facts.tree.enclosing(node, cst.Subscript) if node and type(parent) is cst.Index else None
        if subscript is not None and _may_be_tensor(facts, subscript.value):
            picks.append(subscript)
    return picks


def _root(pick: cst.Subscript) -> cst.BaseExpression:
    node = pick.value
    while type(node) is cst.Subscript and len(indices(node)) == len(node.slice) and not _has_key(node):
        node = node.value
    return node


def _has_key(node: cst.Subscript) -> bool:
    return any(type(index) is cst.SimpleString for index in indices(node))


def _is_scalar(facts: Facts, pick: cst.Subscript) -> bool:
    """Whether the subscript gives one element: by the tensor's rank, or because several loops index it."""
    if facts.value(pick).rank is not None:
        return facts.value(pick).rank == 0 and facts.value(pick.value).role is not Role.STATE
    given = indices(pick)
    if type(pick.value) is cst.Subscript:
        given += indices(pick.value)
    counters = [index for index in given if facts.value(index).role is Role.COUNTER]
    return len(counters) > 1 and len(indices(pick)) == len(pick.slice)


def _derived(body: list[cst.CSTNode], names: set[str]) -> set[str]:
    """The loop's variables, and those that its body computes from them."""
    for node in body:
        if type(node) is cst.Assign and names & names_in(node.value):
            names = names.union(*(names_in(t) for t in node.targets if type(t.target) in (cst.Name, cst.Tuple)))
        elif isinstance(node, (cst.For, cst.CompFor)) and names & names_in(node.iter):
            names = names | names_in(node.target)
    return names


def _reads_part(facts: Facts, node: cst.CSTNode, parts: set[str]) -> bool:
    if any(parts & names_in(read.tensor) for read in scalar_reads(facts, node)):
        return True
    is_test = type(node) in (cst.Comparison, cst.Subscript, cst.Call) and is_truth_tested(facts, node)
    return (
        is_test
        and isinstance(node, cst.BaseExpression)
        and is_tensor_test(facts, node)
        and bool(parts & names_in(node))
    )


def _spans_dimension(facts: Facts, bound: cst.BaseExpression, picks: list[cst.Subscript]) -> bool:
    """Whether the loop runs over a whole dimension, and not over heads, layers or a few coordinates."""
    if facts.value(bound).role is Role.EXTENT or (int_literal(bound) or 0) > 4 * SHORT:
        return True
    return any(_is_made_with(facts, pick, bound) for pick in picks)


def _is_made_with(facts: Facts, pick: cst.Subscript, size: cst.BaseExpression) -> bool:
    """Whether the tensor's factory was given this very size."""
    maker = facts.value(pick.value).const
    if type(maker) is not cst.Call or facts.value(pick.value).role is Role.STATE:
        return False
    key = shape_key(size)
    return any(shape_key(node) == key for argument in maker.args for node in descendants(argument.value))


def _carries_state(facts: Facts, loop: Loop, picks: list[cst.Subscript]) -> bool:
    """Whether an iteration computes from the last one's result, other than by adding to a total."""
    stored = {path(pick.value) for pick in picks if type(facts.tree.parent(pick)) in (cst.AssignTarget, cst.AugAssign)}
    for pick in picks:
        offset = any(type(index) is cst.BinaryOperation for index in indices(pick))
        reaches_back = type(facts.tree.parent(pick)) is cst.AssignTarget and _reads_other_part(facts, pick, loop)
        if path(pick.value) in stored and (offset or reaches_back):
            return True
    assigned = {
        name
        for node in facts.tree.under(loop.node)
        if type(node) in (cst.AssignTarget, cst.AugAssign)
        for target in descendants(node.target)  # type: ignore[attr-defined]
        if (name := path(target)) and facts.value(target).kind not in (Kind.NUMBER, Kind.SEQUENCE, Kind.STRING)
    }
    return any(_is_carried(facts, loop, name) for name in assigned - names_in(loop.target))


def _reads_other_part(facts: Facts, pick: cst.Subscript, loop: Loop) -> bool:
    """Whether the loop reads a slice of the tensor that it stores into, up to its own counter."""
    for use in uses_under(facts, loop.node, path(pick.value) or ""):
        parent = facts.tree.parent(use.node)
        if type(parent) is cst.Subscript and use.access is Access.READ:
            slices = [part for part in parent.slice if type(part.slice) is cst.Slice]
            if any(names_in(part) & names_in(loop.target) for part in slices):
                return True
    return False


def _is_carried(facts: Facts, loop: Loop, name: str) -> bool:
    found = uses_under(facts, loop.node, name)
    binds = [use for use in found if use.access is Access.BIND]
    reads = [use for use in found if use.access is Access.READ and not _only_accumulates(facts, use.node, name)]
    if not binds or not reads or not is_changed(facts, loop.site.scope, name, found[0].order, found[-1].order):
        return False
    fresh = binds[0].order < reads[0].order and type(facts.tree.parent(binds[0].node)) is not cst.AugAssign
    return not (
        fresh and (precedes(facts, binds[0].node, reads[0].node) or len(binds) > 1 or _is_local(facts, binds[0].node))
    )


def _is_local(facts: Facts, target: cst.BaseExpression) -> bool:
    return type(facts.tree.statement(target)) is not cst.Assign


def _only_accumulates(facts: Facts, node: cst.BaseExpression, name: str) -> bool:
    """Whether this read is the old total in `x = x + ...` or `x = cat([x, ...])`."""
    statement = facts.tree.statement(node)
    if type(statement) is not cst.Assign or path(statement.targets[0].target) != name:
        return False
    value, call = statement.value, facts.call(statement.value)
    if type(value) is cst.BinaryOperation:
        return type(value.operator) is cst.Add and node in (value.left, value.right)
    return call is not None and call.op in JOINS and type(facts.tree.parent(node)) is cst.Element
