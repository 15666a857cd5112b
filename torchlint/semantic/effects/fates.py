"""What becomes of a value that Python has read from the GPU. That decides whether the read can be spared, and how."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import ops, sinks
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, names_in, only_index
from torchlint.values import Kind, Place

_MOST_READS = 8
_MOST_HOPS = 3
_KEEP_NUMBER = ("builtins.float", "builtins.int", "builtins.round", "builtins.abs")
FORMATTERS = ("print", "format", "str")


class End(Enum):
    REPORTED = auto()
    """It is shown, logged, added to a total or filed among others."""
    KEPT = auto()
    """It is returned, or stored in an attribute."""
    OPERAND = auto()
    """It goes straight back into arithmetic with a tensor."""
    INDEX = auto()
    """It indexes a tensor that may be on the GPU."""
    OUTSIDE = auto()
    """It looks something up on the CPU, is yielded, or goes to a socket, a file, a response or a tokenizer."""
    OTHER = auto()


@query(frozenset())
def ends(facts: Facts, node: cst.CSTNode, hops: int = _MOST_HOPS) -> frozenset[End]:
    """Each way in which the node's value is used, through Python's arithmetic and a few variables."""
    tree, child = facts.tree, node
    if _goes_outside(facts, node):
        return frozenset({End.OUTSIDE})
    for outer in tree.ancestors(node):
        if type(outer) is cst.Assign and type(outer.targets[0].target) is cst.Name:
            return _of_variable(facts, outer, hops)
        if (end := _end_at(facts, outer, child)) is not None:
            return frozenset({end})
        child = outer
    return frozenset({End.OTHER})


def _of_variable(facts: Facts, statement: cst.Assign, hops: int) -> frozenset[End]:
    if names_in(statement.targets[0].target) & names_in(statement.value) and _accumulates(facts, statement):
        return frozenset({End.REPORTED})
    reads = [read for read in later_reads(facts, statement.value) if not _is_type_test(facts, read)]
    if not hops or not 0 < len(reads) <= _MOST_READS:
        return frozenset({End.OTHER})
    return frozenset(end for read in reads for end in ([End.OTHER] if read is None else ends(facts, read, hops - 1)))


def _is_type_test(facts: Facts, read: cst.CSTNode | None) -> bool:
    call = None if read is None else facts.call(facts.tree.enclosing(read, cst.Call))
    return call is not None and call.qualified == "builtins.isinstance"


def _accumulates(facts: Facts, statement: cst.Assign) -> bool:
    return facts.site(statement).loop is not None and type(statement.value) is cst.BinaryOperation


def _goes_outside(facts: Facts, node: cst.CSTNode) -> bool:
    for outer, child in facts.tree.climb(node, cst.Call, cst.Yield, cst.DictComp, cst.DictElement):
        call = facts.call(outer)
        if type(outer) is cst.Yield or getattr(outer, "key", None) is child:
            return True
        if call is not None and call.name in sinks.OUTSIDE and not call.runs_model and not _prints(call):
            return True
    return False


def _prints(call: Call) -> bool:
    return call.name == "write" and last_name(getattr(call.node.func, "value", None)) in ("stdout", "stderr", "tqdm")


def _end_at(facts: Facts, outer: cst.CSTNode, child: cst.CSTNode) -> End | None:
    """None if the value is only handed on to the node's own parent."""
    match outer:
        case cst.BinaryOperation():
            if facts.value(outer.left).kind is Kind.STRING:
                return End.REPORTED
            other = facts.value(outer.right if child is outer.left else outer.left)
            return (End.OTHER if other.place is Place.HOST else End.OPERAND) if other.tensor_like else None
        case cst.AugAssign():
            if _may_be_on_gpu(facts, outer.target):
                return End.OPERAND
            is_total = type(outer.target) is not cst.Name or facts.site(outer).loop is not None
            return End.REPORTED if is_total and type(outer.operator) is cst.AddAssign else End.OTHER
        case cst.Subscript() if child is not outer.value:
            base = facts.value(outer.value)
            return End.INDEX if base.tensor_like and base.place is not Place.HOST else End.OUTSIDE
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Subscript(value=holder) as entry)]):
            if _may_be_on_gpu(facts, holder):
                return End.OPERAND
            return End.OTHER if only_index(entry) is None else End.REPORTED  # A slice is one of a buffer.
        case cst.Return() | cst.Assign(targets=[cst.AssignTarget(target=cst.Attribute())]):
            return End.KEPT
        case cst.FormattedStringExpression() | cst.DictElement() | cst.DictComp():
            return End.REPORTED
        case cst.IfExp():
            return End.OTHER if child is outer.test else None
        case cst.Call():
            call = facts.call(outer)
            return End.OTHER if call is None else _end_in_call(facts, call)
        case cst.Arg() | cst.Index() | cst.SubscriptElement() | cst.UnaryOperation() | cst.Element() | cst.Tuple():
            return None
    return End.OTHER


def _may_be_on_gpu(facts: Facts, node: cst.CSTNode) -> bool:
    return facts.value(node).kind is Kind.TENSOR and facts.value(node).place is not Place.HOST


def _end_in_call(facts: Facts, call: Call) -> End | None:
    if call.qualified in _KEEP_NUMBER:
        return None
    if call.name in FORMATTERS or call.name == "append" or _prints(call) or is_recorder(facts, call):
        return End.REPORTED
    return End.OPERAND if call.op in ops.POINTWISE and call.op not in ops.TAKES_FACTOR else End.OTHER


def is_recorder(facts: Facts, call: Call) -> bool:
    return call.name in sinks.RECORDERS and type(facts.tree.parent(call.node)) is cst.Expr
