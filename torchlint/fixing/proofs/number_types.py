"""Which of Python's types a number has, or an element of a tensor gets when it is read."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto

import libcst as cst

from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.effects import is_generator
from torchlint.fixing.proofs.kinds import last_layers
from torchlint.fixing.proofs.loops import members
from torchlint.fixing.proofs.memory import results
from torchlint.fixing.proofs.numbers import constant, is_count
from torchlint.knowledge import dtypes, layers, ops
from torchlint.knowledge.ops import Returns
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import targets_of
from torchlint.semantic.bindings.sources import plain_elements, sources
from torchlint.semantic.bindings.variables import readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.evidence import is_backward
from torchlint.syntax.nodes import indices, last_name, names_in
from torchlint.values import Kind


class Type(Enum):
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    UNSEEN = auto()
    """The file does not show which."""
    VARYING = auto()
    """Nor that it is the same in each iteration: it is one of several things that a loop goes through."""


Types = frozenset[Type]
BOOL, INT, FLOAT, UNSEEN, VARYING = (frozenset({each}) for each in Type)

_OF_FAMILY: dict[str | None, Types] = {dtypes.MASK: BOOL, dtypes.INTEGRAL: INT, dtypes.FLOATING: FLOAT}
_OF_CONSTANT = {bool: BOOL, int: INT, float: FLOAT}
_OF_RESULT = {Returns.BOOL: BOOL, Returns.INDEX: INT, Returns.FLOAT: FLOAT}
_OF_BUILTIN = {"builtins.bool": BOOL, "builtins.int": INT, "builtins.float": FLOAT}
_ONLY_FLOATS = ("mean", "norm", "std", "var", "kl_div", "cosine_similarity")
_MIXED_COLLECTIONS = ("values", "items", "buffers", "named_buffers")
_COUNT = ("sum", "prod")
_PICK = ("max", "min", "median", "abs", "item")


@query(frozenset())
def number_types(facts: Facts, node: cst.BaseExpression) -> Types:
    """All that it may be. Neither an annotation nor a callee's name counts: a metric is called as a model is."""
    found = frozenset[Type]().union(*(_of_source(facts, source) for source in sources(facts, node)))
    return found - UNSEEN - VARYING | FLOAT if _is_backpropagated(facts, node) else found


def gives_float(types: Types) -> bool | None:
    """True if it is certainly a float, and False if it certainly is none."""
    return True if types == FLOAT else False if types <= BOOL | INT else None


def combined(left: Types, operator: cst.CSTNode, right: Types) -> Types:
    """The type that arithmetic gives. A power of ints may be a float."""
    if isinstance(operator, (cst.Divide, cst.DivideAssign)):
        return FLOAT
    return _widest([left, right, UNSEEN if isinstance(operator, (cst.Power, cst.PowerAssign)) else INT])


def _widest(operands: Iterable[Types]) -> Types:
    order = [Type.BOOL, Type.INT, Type.UNSEEN, Type.VARYING, Type.FLOAT]
    found = BOOL
    for operand in operands:
        found = frozenset(max(first, second, key=order.index) for first in found for second in operand)
    return found


def _is_backpropagated(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the variable itself is what a backward pass starts from, with or without a scaler."""
    return type(node) is cst.Name and any(_starts_backward(facts, target) for target in targets_of(facts, node))


@query()
def _starts_backward(facts: Facts, target: cst.Name) -> bool:
    for read in readers(facts, target):
        call = _taker(facts, read)
        call = _taker(facts, call.node) if call is not None and call.name == "scale" else call
        if call is not None and is_backward(call):
            return True
    return False


def _taker(facts: Facts, node: cst.CSTNode) -> Call | None:
    parent = facts.tree.parent(node)
    call = facts.call(parent and facts.tree.parent(parent))
    return call if call is not None and node in (call.receiver, *call.args[:1]) else None


def _of_source(facts: Facts, node: cst.BaseExpression) -> Types:
    call, parent = facts.call(node), facts.tree.parent(node)
    if type(parent) is cst.AugAssign and parent.target is node:
        return combined(UNSEEN, parent.operator, number_types(facts, parent.value))
    if (value := constant(facts, node)) is not None:
        return _OF_CONSTANT[type(value)]
    if is_count(facts, node):
        return INT
    if type(node) is cst.Comparison:
        return BOOL
    if type(node) is cst.UnaryOperation:
        return BOOL if type(node.operator) is cst.Not else number_types(facts, node.expression)
    if type(node) is cst.BinaryOperation:
        sides = [number_types(facts, node.left), number_types(facts, node.right)]
        is_logical = isinstance(node.operator, (cst.BitAnd, cst.BitOr, cst.BitXor))
        return _widest(sides) if is_logical else combined(sides[0], node.operator, sides[1])
    if returned := _returned(facts, node):
        return frozenset[Type]().union(*(number_types(facts, each) for each in returned))
    if call is not None and (types := _of_call(facts, call)) is not None:
        return types
    if type(node) is cst.Subscript and facts.value(node.value).kind is Kind.TENSOR:
        return number_types(facts, node.value)
    if type(node) is cst.Attribute and node.attr.value in ("data", "T") and facts.value(node.value).tensor_like:
        return number_types(facts, node.value)
    return _of_unseen(facts, node)


def _of_call(facts: Facts, call: Call) -> Types | None:
    if call.qualified in _OF_BUILTIN:
        return _OF_BUILTIN[call.qualified]
    is_loss = call.qualified.startswith("torch.") and call.name.endswith(("_loss", "_entropy", "_with_logits"))
    if is_loss or (call.runs_model and _is_floating_layer(facts, call.node.func)):
        return FLOAT
    if not call.op:
        return None
    asked = facts.conversion(call.node)
    if call.op in ops.FROM_DATA and call.args and "dtype" not in call.keywords:
        return _widest(number_types(facts, each) for each in plain_elements(call.args[0]) or call.args[:1])
    if "dtype" in call.keywords or call.op in ops.FACTORIES or (asked is not None and (asked.casts or asked.opaque)):
        dtype = facts.value(call.node).dtype
        return _OF_FAMILY.get(dtypes.loosen(dtype), UNSEEN)
    returns = ops.RESULTS.get(call.op)
    if call.op in _ONLY_FLOATS:
        return FLOAT
    if returns in _OF_RESULT:
        return _OF_RESULT[returns]
    if call.subject is None:
        return None
    if call.op in _COUNT:
        return _widest([INT, number_types(facts, call.subject)])
    if returns is Returns.SAME or asked is not None or (call.op in _PICK and len(call.operands) == 1):
        return number_types(facts, call.subject)
    if call.op in ops.POINTWISE or call.op in ops.PRODUCTS:
        return _widest([UNSEEN, *(number_types(facts, operand) for operand in call.operands)])
    return None


def _returned(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """All that a call of one of the file's plain functions gives, or the part of that which a target unpacks."""
    statement, call = facts.tree.statement(node), facts.call(node)
    targets = plain_elements(statement.targets[0].target) or [] if type(statement) is cst.Assign else []
    call = facts.call(getattr(statement, "value", None)) if node in targets else call
    if call is None or call.receiver is not None or facts.value(call.node.func).kind is not Kind.FUNCTION:
        return []
    if call.handed or any(callee.decorators or is_generator(facts, callee) for callee in call.callees):
        return []
    given = [each for callee in call.callees for each in results(facts, callee) if isinstance(each, cst.BaseExpression)]
    if node not in targets:
        return given
    rows = [plain_elements(each) or [] for each in given]
    return [row[targets.index(node)] for row in rows] if all(len(row) == len(targets) for row in rows) else []


def _is_floating_layer(facts: Facts, node: cst.BaseExpression) -> bool:
    found = last_layers(facts, node)
    return bool(found) and all(name.endswith("Loss") or name.startswith(layers.WITH_STATE) for name in found or ())


def _of_unseen(facts: Facts, node: cst.BaseExpression) -> Types:
    """What the file shows that it may be, and anything else."""
    loop = facts.tree.parent(node)
    listed = members(facts, loop.iter).nodes if isinstance(loop, (cst.For, cst.CompFor)) and loop.target is node else []
    shown = (number_types(facts, each) for each in (*alternatives(facts, node), *listed) if each is not node)
    return (VARYING if _is_one_of_several(facts, node) else UNSEEN).union(*shown)


def _is_one_of_several(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether a loop picks it, or the function that gives it, from things that need not be alike."""
    parent, call = facts.tree.parent(node), facts.call(node)
    loops = facts.site(node).loops()
    keys = indices(node) if type(node) is cst.Subscript else []
    if call is not None:
        keys = call.args if call.name in ("get", "getattr") else [call.node.func] if call.receiver is None else []
    if any(names_in(key) & names_in(loop.target) for key in keys for loop in loops):
        return True
    while isinstance(parent, (cst.Element, cst.Tuple)):
        parent = facts.tree.parent(parent)
    if not isinstance(parent, (cst.For, cst.CompFor)):
        return False
    return any(
        last_name(part) in _MIXED_COLLECTIONS or ((maker := facts.call(each)) is not None and maker.runs_model)
        for part in facts.tree.under(parent.iter)
        if isinstance(part, cst.BaseExpression)
        for each in sources(facts, part)
    )
