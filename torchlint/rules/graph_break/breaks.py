"""What `torch.compile` cannot put in a graph."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.advice import SIZE_ARGUMENTS
from torchlint.knowledge.ops import Cause
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.effects.indexing import Index, index_wait
from torchlint.semantic.effects.remedies import for_scalar_index
from torchlint.semantic.effects.syncs import ReadAs, is_tensor_test, mask_index, op_wait, scalar_reads
from torchlint.semantic.facts import Facts
from torchlint.semantic.inference.python_results import CLOCKS
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name
from torchlint.values import Grad, Kind

_ON_HOST = "Keep the value as a Python number, or compute with the detached tensor"
_OUTSIDE = "Do it outside the compiled function"
_SKIP = "Do it outside the compiled function, or skip it with `if not torch.compiler.is_compiling():`"
_CHOOSE = "If both sides only compute tensors, choose with `torch.cond`. Otherwise decide outside the compiled function"
_FIXED = "Keep the full shape, if the code after it can work by a mask, or select outside the compiled function"
_LEVELS = ("debug", "info", "warning", "warn", "error")


class Break(NamedTuple):
    node: cst.CSTNode
    how: str
    """The subject of a sentence."""
    advice: str
    option: Switch | None = None
    """With this it is no break. `fullgraph=True` switches on the two that capture."""


def of_call(facts: Facts, call: Call) -> Break | None:
    name, node = call.name, call.node
    if call.qualified == "builtins.print" or _logs(call):
        return Break(node, f"`{name}`", _SKIP, Switch.ALLOWS_LOGGING)
    if call.qualified in CLOCKS or call.qualified in (
        "gc.collect",
        "time.sleep",
        "time.process_time",
        "torch.manual_seed",
    ):
        return Break(node, f"`{call.qualified}`", _OUTSIDE)
    if call.qualified.startswith("numpy.random.") or (
        call.qualified.startswith("random.") and _is_in_test(facts, node)
    ):
        return Break(
            node, "A random number of Python's or NumPy's", "Draw it with torch and, for a branch, use `torch.where`"
        )
    if call.op == "backward" or (call.op == "requires_grad_" and _starts_graph(facts, call)):
        return Break(node, f"`{name}`", _OUTSIDE)
    given = facts.value(call.args[0]) if call.args else None
    if call.qualified in ("copy.deepcopy", "builtins.any", "builtins.all", "builtins.sorted"):
        is_tensor = given is not None and given.kind is Kind.TENSOR
        return Break(node, f"`{name}` of a tensor", "Use the tensor's own method") if is_tensor else None
    if call.op in ("item", "tolist") and not call.args and facts.value(call.receiver).kind is not Kind.ARRAY:
        value = facts.value(call.receiver)
        is_floats = call.op == "tolist" and dtypes.is_floating(value.dtype)
        is_read = value.tensor_like or any(scalar_reads(facts, node))
        return (
            Break(node, f"`.{name}()`", _ON_HOST, None if is_floats else Switch.CAPTURES_SCALARS) if is_read else None
        )
    if (
        call.qualified in ("builtins.int", "builtins.float", "builtins.bool")
        and given is not None
        and given.kind is Kind.TENSOR
    ):
        return Break(node, f"`{name}()` of a tensor", _ON_HOST, Switch.CAPTURES_SCALARS)
    if call.op in ("equal", "allclose", "is_nonzero"):
        return Break(node, f"`{name}`", _CHOOSE)
    if call.op in ops.WAITS and op_wait(facts, call) is Cause.SHAPE and call.op != "to_sparse":
        advice = SIZE_ARGUMENTS.get(call.op, _FIXED)
        return Break(node, f"`{name}`", advice, None if call.op == "one_hot" else Switch.CAPTURES_SHAPES)
    if facts.value(call.keywords.get("validate_args")).const is True:
        return Break(node, "Validating a distribution", "Leave out `validate_args=True`")
    if call.qualified == "builtins.range" or call.qualified.startswith("math.") or call.op in ops.FACTORIES:
        option = Switch.CAPTURES_SCALARS if call.op else None
        return next((Break(read.node, read.how, _ON_HOST, option) for read in scalar_reads(facts, node)), None)
    return None


def of_subscript(facts: Facts, node: cst.Subscript) -> Break | None:
    if mask_index(facts, node) is not None and type(facts.tree.parent(node)) is not cst.AssignTarget:
        return Break(node, "Indexing with a mask", _FIXED, Switch.CAPTURES_SHAPES)
    for read in scalar_reads(facts, node):
        option = Switch.CAPTURES_SCALARS if read.kind is ReadAs.SLICE_BOUND else None
        return Break(read.node, read.how, _ON_HOST, option)
    wait = index_wait(facts, node)
    if wait is not None and wait.kind is Index.SCALAR:
        return Break(node, "A 0-dim tensor as an index", for_scalar_index(facts, node))
    return None


def of_test(facts: Facts, test: cst.BaseExpression) -> Break | None:
    """The break that a branch's condition causes, if it causes one."""
    if type(test) is cst.BooleanOperation:
        return of_test(facts, test.left) or of_test(facts, test.right)
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        return of_test(facts, test.expression)
    sides = [test.left, test.comparisons[0].comparator] if type(test) is cst.Comparison else [test]
    reads = (of_call(facts, call) for call in map(facts.call, sides) if call is not None)
    is_read = any(read is not None and read.option is Switch.CAPTURES_SCALARS for read in reads)
    is_compared = type(test) is cst.Comparison and facts.value(test).kind is Kind.TENSOR
    is_on_tensor = is_read or is_compared or is_tensor_test(facts, test)
    return Break(test, "A branch on a tensor's value", _CHOOSE) if is_on_tensor else None


def _logs(call: Call) -> bool:
    owner = call.qualified.partition(".")[0] or last_name(call.receiver).lower()
    return call.name in _LEVELS and (owner in ("logging", "warnings") or owner.endswith(("logger", "log")))


def _is_in_test(facts: Facts, node: cst.CSTNode) -> bool:
    statement = facts.tree.statement(node)
    return type(statement) is cst.If and facts.tree.contains(statement.test, node)


def _starts_graph(facts: Facts, call: Call) -> bool:
    """Whether it asks for the gradient of what the function was given, which is not seen to need one already."""
    is_on = facts.value(call.argument(1, "requires_grad")).const is not False
    is_given = all(type(step) is not cst.Call for step in chain(facts, call.receiver))
    return is_on and is_given and facts.value(call.receiver).grad is not Grad.LIKELY
