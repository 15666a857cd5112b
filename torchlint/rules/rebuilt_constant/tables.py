"""Tables and masks that are worked out from sizes and settings alone."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.queries import query
from torchlint.semantic.bindings.chains import chain, takers, value_of
from torchlint.semantic.bindings.sources import attribute_values, sole_binding
from torchlint.semantic.bindings.uses import uses
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.effects.changes import is_set_once
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import last_name, path, words
from torchlint.syntax.tree import children
from torchlint.values import Grad, Kind, Role

STARTS = ops.FACTORIES - ops.RANDOM - ops.NO_KERNEL
MASK_MAKER = "generate_square_subsequent_mask"
_TRIANGLES = ("tril", "triu", "tril_", "triu_", MASK_MAKER)
_LEAST_OPS = 3
_MOST_STEPS = 32

Ops = frozenset[cst.CSTNode]
_NONE: Ops = frozenset()


def table_from(facts: Facts, start: cst.BaseExpression) -> cst.BaseExpression | None:
    """The first whole expression that makes more of a factory or a buffer than a few ops do, and no less constant."""
    waiting: list[cst.CSTNode] = [start]
    if _ops_in(facts, start) is None:
        return None
    for node in waiting:
        while (outer := _outer(facts, node)) is not None and _ops_in(facts, outer) is not None:
            node = outer
        holder = facts.tree.parent(node)
        if type(holder) is cst.Assign and type(holder.targets[0].target) is not cst.Name:
            continue  # It is kept.
        reads = takers(facts, node)
        if isinstance(node, cst.BaseExpression) and (
            len(_ops_in(facts, node) or ()) >= _LEAST_OPS or is_mask(facts, node)
        ):
            return None if None in reads else node
        waiting += (read for read in reads if read is not None and read is not node and len(waiting) < _MOST_STEPS)
    return None


def is_mask(facts: Facts, table: cst.BaseExpression) -> bool:
    return any(last_name(op) in _TRIANGLES for op in _ops_in(facts, table) or ())


def reads_buffer(facts: Facts, table: cst.BaseExpression) -> bool:
    return any(type(op) is cst.Attribute for op in _ops_in(facts, table) or ())


@query()
def buffer_reads(facts: Facts) -> dict[cst.Attribute, None]:
    """The reads, outside constructors, of the buffers that hold a table and that nothing in the file writes."""
    found: dict[cst.Attribute, None] = {}
    for call in facts.calls_named(["register_buffer"]):
        cls, name = call.site.scope.owner, facts.value(call.argument(1, "name")).text
        if cls is None or call.site.scope.name != "__init__" or not name or not _holds_table(facts, call):
            continue
        if sum(facts.value(it.argument(1, "name")).text == name for it in _registrations(facts, cls)) > 1:
            continue
        methods = (method for method in cls.methods.values() if method.name != "__init__")
        reads = [use.node for method in methods for use in uses(facts, method, f"self.{name}")]
        is_written = name in attribute_values(facts) or any(
            type(facts.tree.parent(it)) is cst.Arg and not _is_given_to_op(facts, it) for it in reads
        )
        if not is_written:
            found |= dict.fromkeys(it for it in reads if type(it) is cst.Attribute and is_set_once(facts, it))
    return found


def _registrations(facts: Facts, cls: Class) -> list[Call]:
    return [call for call in facts.calls_named(["register_buffer"]) if call.site.scope.owner is cls]


def _is_given_to_op(facts: Facts, read: cst.BaseExpression) -> bool:
    """A layer's function, such as `batch_norm`, may write to what it is given."""
    call = facts.call(facts.tree.enclosing(read, cst.Call))
    return call is not None and bool(call.op) and call.op not in ops.LAYERS


def _holds_table(facts: Facts, registration: Call) -> bool:
    """One that starts as zeros, ones or noise is there to be loaded or updated."""
    steps = (facts.call(step) for step in chain(facts, registration.argument(2, "tensor")))
    return not any(step is not None and (step.op in ops.SIZED_FACTORIES or step.op in ops.RANDOM) for step in steps)


def _outer(facts: Facts, node: cst.CSTNode) -> cst.BaseExpression | None:
    for outer in facts.tree.ancestors(node):
        if type(outer) in (cst.Call, cst.BinaryOperation, cst.UnaryOperation, cst.Comparison, cst.Subscript):
            return outer if isinstance(outer, cst.BaseExpression) else None
        if isinstance(outer, (cst.BaseSmallStatement, cst.BaseCompoundStatement, cst.IfExp, cst.BaseComp)):
            break
    return None


@query()
def _ops_in(facts: Facts, node: cst.CSTNode) -> Ops | None:
    """The ops that go into it. None if it can change."""
    value, call = facts.value(node), facts.call(node)
    if (value.role is Role.EXTENT and type(node) is not cst.BinaryOperation) or value.role is Role.SHAPE:
        return _NONE
    if value.kind in (Kind.DEVICE, Kind.DTYPE, Kind.IMPORT, Kind.STRING) or isinstance(node, cst.BaseNumber):
        return _NONE
    if type(node) is cst.Name:
        return _of_variable(facts, node)
    if type(node) is cst.Attribute:
        if node in buffer_reads(facts):
            return frozenset({node})
        if value.tensor_like:
            return _ops_in(facts, node.value) if node.attr.value in ("T", "mT") else None
        return _NONE if is_set_once(facts, node) or "config" in (path(node) or "") else None
    if call is None:
        launches = value.kind is Kind.TENSOR and type(node) in (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison)
        return _joined(facts, children(node), node if launches else None)
    if call.name == MASK_MAKER and not call.callees:
        return _joined(facts, call.args[:1], node)
    if not call.op:
        return _joined(facts, call.args, None) if _is_on_numbers(call) else None
    if call.op in ops.RANDOM or call.op in ops.FROM_DATA or call.op in ops.NO_KERNEL or value.grad is Grad.LIKELY:
        return None
    # Of another tensor these take only the shape, the dtype or the place.
    if call.op in ops.MOVES:
        return _joined(facts, call.operands[:1], None)
    if call.op in ops.LIKE_FACTORIES or call.op in ops.NEW_FACTORIES:
        return _joined(facts, call.operands[1:], node)
    is_free = call.op in ops.VIEWS or call.op in dtypes.CAST_METHODS or call.op == "meshgrid"
    given = [*call.operands, *(part for name, part in call.keywords.items() if name not in ("device", "dtype"))]
    return _joined(facts, given, None if is_free else node)


def _joined(facts: Facts, parts: Sequence[cst.CSTNode], own: cst.CSTNode | None) -> Ops | None:
    found = [_ops_in(facts, part) for part in parts]
    whole = _NONE.union(*filter(None, found), [own] if own else [])
    return None if None in found or len(whole) > _MOST_STEPS else whole


def _of_variable(facts: Facts, read: cst.Name) -> Ops | None:
    value = facts.value(read)
    if read.value in ("True", "False", "None") or (
        read.value.isupper() and not value.tensor_like and len(read.value) > 1
    ):
        return _NONE
    if (given := value_of(facts, read)) is not None:
        return _ops_in(facts, given)
    target = sole_binding(facts, read)
    if target is None or type(facts.tree.parent(target)) is not cst.Param or value.role is Role.COUNTER:
        return None
    is_number = value.kind is Kind.NUMBER or (value.kind is not Kind.TENSOR and _is_used_as_number(facts, target))
    return _NONE if is_number and not names.has_word(words(read.value), names.MOVING_NUMBERS) else None


def _is_on_numbers(call: Call) -> bool:
    return call.qualified.startswith(("math.", "numpy.log", "numpy.sqrt", "builtins.int", "builtins.float"))


@query()
def _is_used_as_number(facts: Facts, parameter: cst.Name) -> bool:
    """Whether it is a factory's size, is given to `math`, or is halved."""
    for read in readers(facts, parameter):
        parent = facts.tree.parent(read)
        while parent is not None and type(parent) in (cst.Element, cst.Tuple, cst.Arg, cst.BinaryOperation):
            if type(getattr(parent, "operator", None)) is cst.FloorDivide:
                return True
            parent = facts.tree.parent(parent)
        call = facts.call(parent)
        if call is not None and (call.op in STARTS or call.qualified.startswith("math.")):
            return True
    return False
