"""What is proved of a tensor, where the facts alone could have been undone by an edit through another name."""

from __future__ import annotations

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.sources import assigned, may_be_none, sources
from torchlint.semantic.bindings.variables import owner, reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import GradMode, Scope
from torchlint.semantic.model.values import Grad, Kind, Place, Role
from torchlint.syntax.nodes import indices

_SELECTS = ops.waiting_for(ops.Cause.SHAPE) - {*ops.WAITS_UNLESS, *ops.UNSEEN_WAITS}


@remembered(False)
def is_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the node is proved to be a tensor: by its sources, or by a method that only tensors have."""
    value = facts.value(node)
    if value.kind is not Kind.TENSOR:
        return False
    return value.proven or all(_makes_tensor(facts, source) for source in sources(facts, node))


def _makes_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    value, call = facts.value(node), facts.call(node)
    if value.kind is not Kind.TENSOR or value.proven:
        return value.kind is Kind.TENSOR
    if call is not None and call.runs_model:
        return facts.value(call.node.func).proven  # One of torch's own layers.
    if call is not None:
        is_torch_only = call.op in ops.TENSOR_ONLY and call.op not in dtypes.CAST_METHODS
        return bool(call.op) and (is_torch_only or call.receiver is None or is_tensor(facts, call.receiver))
    if type(node) is cst.BinaryOperation:
        return is_tensor(facts, node.left) or is_tensor(facts, node.right)
    return type(node) is cst.Subscript and is_tensor(facts, node.value)


@remembered(False)
def is_likely_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether an unsafe fix may assume a tensor: the facts point to one, and no source is anything else."""
    value, found = facts.value(node), sources(facts, node)
    if any(_is_something_else(facts, source) for source in alternatives(facts, node)):
        return is_tensor(facts, node)
    if value.kind is not Kind.MAYBE:
        return value.kind is Kind.TENSOR
    return value.role is Role.INPUT or all(_comes_from_model(facts, source) for source in found)


def _is_something_else(facts: Facts, node: cst.BaseExpression) -> bool:
    """Python's `sum` of no tensors is 0."""
    is_sum = (call := facts.call(node)) is not None and call.qualified == "builtins.sum"
    return is_sum or facts.value(node).kind in (Kind.ARRAY, Kind.NUMBER, Kind.SEQUENCE, Kind.MAPPING)


def may_be_on_host(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file leaves the tensor on the host on some path."""
    return any(facts.value(source).place is Place.HOST for source in alternatives(facts, node))


def visible_ranks(facts: Facts, node: cst.BaseExpression) -> set[int]:
    return {rank for source in alternatives(facts, node) if (rank := facts.value(source).rank) is not None}


def is_dtype(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is proved to be a dtype and not None, with which torch would infer one."""
    return not may_be_none(facts, node) and all(_is_dtype(facts, source) for source in sources(facts, node))


def _is_dtype(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    if type(node) is cst.Attribute:
        owner_of = facts.value(node.value)
        return (node.attr.value == "dtype" and owner_of.tensor_like) or (
            owner_of.kind is Kind.IMPORT and value.kind is Kind.DTYPE
        )
    return value.kind is Kind.DTYPE and value.proven


@remembered(False)
def is_one_import(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is the same function or module of a library on every path, and not one of two that are alike."""
    if type(node) is cst.Attribute:
        return is_one_import(facts, node.value)
    targets = reach(facts, node).targets if type(node) is cst.Name else []
    statements = [facts.tree.statement(target) for target in targets]
    if len(targets) == 1 and (given := assigned(facts, targets[0])) is not None:
        return is_one_import(facts, given)
    is_imported = all(isinstance(statement, (cst.Import, cst.ImportFrom)) for statement in statements)
    is_package = all(type(facts.tree.parent(target)) is not cst.AsName for target in targets)
    return is_imported and (len(targets) == 1 or (is_package and {*map(type, statements)} == {cst.Import}))


def _comes_from_model(facts: Facts, node: cst.BaseExpression) -> bool:
    call = facts.call(node)
    if call is not None:
        return call.runs_model or bool(call.op and call.receiver and is_likely_tensor(facts, call.receiver))
    if type(node) is cst.BinaryOperation:
        return is_likely_tensor(facts, node.left) or is_likely_tensor(facts, node.right)
    return isinstance(node, (cst.Attribute, cst.Subscript)) and is_likely_tensor(facts, node.value)


def exact_dtype(facts: Facts, node: cst.BaseExpression) -> str | None:
    """The dtype, if it is certain. A module's `.half()` changes that of its parameters in place."""
    value, asked = facts.value(node), facts.conversion(node)
    call = facts.call(node)
    if call is not None and asked is not None and asked.like is None and asked.dtype in dtypes.EXACT:
        borrowed = [
            given.value
            for given in (*call.args, *call.keywords.values())
            if type(given) is cst.Attribute and given.attr.value == "dtype"
        ]
        return exact_dtype(facts, borrowed[0]) if borrowed else asked.dtype
    if value.role is Role.STATE or rebuilds_tensors(facts, owner(facts, node)):
        return None
    return value.dtype if value.dtype in dtypes.EXACT else None


def gives_same_type(facts: Facts, reader: str, node: cst.BaseExpression) -> bool:
    """Whether `item`, `float` or `int` of an element is proved to be the number that `tolist` gives."""
    dtype = "float32" if facts.value(node).dtype == dtypes.DEFAULT else exact_dtype(facts, node)
    return reader == "item" or dtype in (dtypes.FLOATS if reader == "float" else dtypes.INTEGERS)


def visible_dtypes(facts: Facts, node: cst.BaseExpression) -> set[str | None]:
    """The dtypes, exact or loose, that the file shows the tensor to have on some path."""
    return {facts.value(source).dtype for source in (node, *sources(facts, node))} - {None}


@remembered(False)
def may_be_mask(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file shows the tensor to be bool on some path, or to be made of bool tensors alone."""
    if any(map(dtypes.is_mask, visible_dtypes(facts, node))):
        return True
    return any(
        facts.value(source).dtype is None and _is_made_of_masks(facts, source) for source in sources(facts, node)
    )


def _is_made_of_masks(facts: Facts, node: cst.BaseExpression) -> bool:
    call = facts.call(node)
    if call is None or not call.op or "dtype" in call.keywords:
        return type(node) is cst.Comparison
    kinds = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY)
    operands = [part for part in call.operands[call.op == "where" :] if facts.value(part).kind in kinds]
    return bool(operands) and all(may_be_mask(facts, operand) for operand in operands)


def exact_rank(facts: Facts, node: cst.BaseExpression) -> int | None:
    return None if rebuilds_tensors(facts, owner(facts, node)) else facts.value(node).rank


def needs_no_grad(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether an op on the node is proved to record nothing for autograd."""
    site, call = facts.site(node), facts.call(node)
    if site.grad_mode is GradMode.OFF or (call is not None and call.op == "detach"):
        return True
    if exact_dtype(facts, node) in (*dtypes.INTEGERS, "bool"):
        return True
    last = facts.tree.last(loops[-1].node if (loops := site.loops()) else node)
    return facts.value(node).grad is Grad.NO and _first_attachment(facts, site.scope) > last


def may_be_empty(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file shows the tensor made with a size of 0, or selected by its values."""
    for source in sources(facts, node):
        call = facts.call(source)
        if type(source) is cst.Subscript and any(may_be_mask(facts, index) for index in indices(source)):
            return True
        cut = source.slice[0].slice if type(source) is cst.Subscript else None
        if type(cut) is cst.Slice and cut.upper is not None and constant(facts, cut.upper) == 0:
            return True
        if call is not None and (call.op in _SELECTS or _has_no_size(facts, call)):
            return True
        if call is not None and call.receiver is not None and call.op and may_be_empty(facts, call.receiver):
            return True
    return False


def _has_no_size(facts: Facts, call: Call) -> bool:
    first = call.args[0] if call.args else None
    if isinstance(first, (cst.List, cst.Tuple)):
        if call.op in ops.FROM_DATA or not first.elements:
            return call.op in (*ops.FROM_DATA, *dtypes.LEGACY_TYPES) and not first.elements
        first = first.elements[0].value
    is_sized = call.op in ops.SIZED_FACTORIES or call.op == "full" or (call.op == "arange" and len(call.args) == 1)
    return is_sized and first is not None and any(constant(facts, size) == 0 for size in sources(facts, first))


@remembered()
def rebuilds_tensors(facts: Facts, scope: Scope) -> bool:
    """Whether the function, or one that it calls, gives some tensor another shape or dtype in place."""
    if mentions(facts, Topic.DATA_ATTRIBUTE) and any(
        type(node) is cst.AssignTarget and type(node.target) is cst.Attribute and node.target.attr.value == "data"
        for node in facts.tree.under(scope.node)
    ):
        return True
    return any(
        call.name in ops.RESHAPES or any(rebuilds_tensors(facts, callee) for callee in call.callees)
        for call in facts.calls_in(scope)
    )


@remembered(0)
def _first_attachment(facts: Facts, scope: Scope) -> int:
    """Where the function first does something in place that could tie a tensor to a graph."""
    tree, never = facts.tree, len(facts.tree.nodes)
    places = [tree.last(call.node) for call in facts.calls_in(scope) if _may_attach(facts, call, never)]
    for node in tree.under(scope.node):
        if type(node) is cst.AugAssign:
            stored: cst.BaseExpression | None = node.value
        elif type(node) is cst.AssignTarget and type(node.target) is not cst.Name:
            if type(node.target) is cst.Attribute and node.target.attr.value == "requires_grad":
                places.append(tree.order(node))
            if not any(type(part) is cst.Subscript for part in tree.under(node)):
                continue
            stored = assigned(facts, node.target)
        else:
            continue
        if stored is None or _may_carry_graph(facts, stored):
            places.append(tree.order(node))
    return min(places, default=never)


def _may_attach(facts: Facts, call: Call, never: int) -> bool:
    if call.name == "requires_grad_":
        # On a tensor that is made in the same expression, it shows in the facts.
        return not (made := facts.call(call.receiver)) or made.op not in ops.FACTORIES
    if call.callees:
        return any(_first_attachment(facts, callee) < never for callee in call.callees)
    given = [*call.args, *call.keywords.values()]
    if ops.is_in_place(call.name) or "out" in call.keywords:
        return any(_may_carry_graph(facts, argument) for argument in given)
    is_unseen = not (call.op or call.qualified.startswith("builtins.") or call.name == "append")
    return is_unseen and any(facts.value(argument).grad is Grad.NO for argument in given) and not call.runs_model


def _may_carry_graph(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    is_plain = value.kind in (Kind.NUMBER, Kind.STRING, Kind.NONE, Kind.ARRAY) or value.grad is Grad.NO
    return not is_plain and facts.site(node).grad_mode is not GradMode.OFF
