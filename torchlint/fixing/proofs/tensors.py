"""What is proved of a tensor, where the facts alone could have been undone by an edit through another name."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.kinds import is_tensor
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.knowledge import dtypes, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import assigned, attribute_values, may_be_none, sources
from torchlint.semantic.bindings.variables import owner, reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import indices
from torchlint.values import Kind, Place, Role

_SELECTS = ops.waiting_for(ops.Cause.SHAPE) - {*ops.WAITS_UNLESS, *ops.UNSEEN_WAITS}


def may_be_on_host(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file leaves the tensor on the host on some path."""
    return any(facts.value(source).place is Place.HOST for source in alternatives(facts, node))


def visible_ranks(facts: Facts, node: cst.BaseExpression) -> set[int]:
    return {rank for source in alternatives(facts, node) if (rank := facts.value(source).rank) is not None}


def is_dtype(facts: Facts, node: cst.BaseExpression, may_be_legacy: bool = False) -> bool:
    """Whether it is proved to be a dtype and not None, with which torch would infer one.

    `.type()` also takes a legacy type such as `torch.cuda.FloatTensor`, which programs keep under the name `dtype`.
    """
    found = sources(facts, node)
    return not may_be_none(facts, node) and all(_is_dtype(facts, source, may_be_legacy) for source in found)


def _is_dtype(facts: Facts, node: cst.BaseExpression, may_be_legacy: bool) -> bool:
    value = facts.value(node)
    if type(node) is not cst.Attribute:
        return value.kind is Kind.DTYPE and value.proven and not (may_be_legacy and type(node) is cst.Name)
    holder = facts.value(node.value)
    if holder.kind is Kind.IMPORT:
        return value.kind is Kind.DTYPE and value.proven
    # Only a tensor would be asked for its dtype in `forward`, unless the file keeps a dtype in some other object.
    is_usual = holder.tensor_like and not may_be_legacy and "dtype" not in attribute_values(facts)
    return node.attr.value == "dtype" and (is_usual or is_tensor(facts, node.value))


@query(False)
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
    if value.dtype not in dtypes.EXACT or value.role is Role.STATE or rebuilds_tensors(facts, owner(facts, node)):
        return None
    return value.dtype


def gives_same_type(facts: Facts, reader: str, node: cst.BaseExpression) -> bool:
    """Whether `item`, `float` or `int` of an element is proved to be the number that `tolist` gives."""
    dtype = "float32" if facts.value(node).dtype == dtypes.DEFAULT else exact_dtype(facts, node)
    return reader == "item" or dtype in (dtypes.FLOATS if reader == "float" else dtypes.INTEGERS)


def visible_dtypes(facts: Facts, node: cst.BaseExpression) -> set[str | None]:
    """The dtypes, exact or loose, that the file shows the tensor to have on some path."""
    return {facts.value(source).dtype for source in (node, *sources(facts, node))} - {None}


@query(False)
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


@query()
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
