"""The expressions at which Python waits for the device."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.project.summary import GradMode
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, may_be_none, plain_elements, sources
from torchlint.semantic.effects.indexing import foreign_mask, index_wait
from torchlint.semantic.effects.places import may_be_on_device, on_device, uses_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat
from torchlint.semantic.heat.project import pace, reads_loader, trains
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_of_device
from torchlint.syntax.nodes import indices, int_literal, last_name, path, small_statements
from torchlint.values import Kind, Place, Role

_FORMATTERS = frozenset({"builtins.print", "builtins.str", "builtins.repr", "builtins.format"})
_CONVERTERS = frozenset({"builtins.float", "builtins.int"})
_LISTS = ("item", "tolist")
TESTS = ops.waiting_for(Cause.READ).difference(_LISTS)
"""The ops that give a Python truth."""
_MATH = frozenset({"isnan", "isfinite", "isinf", "sqrt", "log", "log2", "log10", "exp", "ceil", "floor"})
READING_CALLS = frozenset(
    {*ops.TAKES_SIZES, *ops.TAKES_FACTOR, *_LISTS, *_MATH, "info", "range", "slice"}
    | {name.removeprefix("builtins.") for name in _FORMATTERS | _CONVERTERS}
)
"""The names of the calls in which `scalar_reads` may find something."""
_TESTED = (cst.If, cst.While, cst.Assert, cst.IfExp, cst.CompIf)


class ReadAs(Enum):
    """What Python makes of a tensor that it reads."""

    NUMBER = auto()
    LIST = auto()
    TEXT = auto()
    FACTOR = auto()
    SIZE = auto()
    """Also a bound of `range`, or an index into a list."""
    SLICE_BOUND = auto()


class Read(NamedTuple):
    node: cst.CSTNode
    """What to point at."""
    tensor: cst.BaseExpression
    kind: ReadAs
    how: str
    """The subject of a sentence: "`.item()`", "Printing a tensor". It is only for messages."""


def scalar_reads(facts: Facts, node: cst.CSTNode) -> Iterator[Read]:
    """The device tensors that this very node, a call, subscript, `%` or f-string field, reads into Python."""
    if type(node) is cst.Call:
        call = facts.call(node)
        if call is not None:
            yield from _call_reads(facts, call)
    elif type(node) is cst.FormattedStringExpression:
        if _holds_tensor(facts, node.expression):
            yield Read(node.expression, node.expression, ReadAs.TEXT, "Formatting a tensor")
    elif type(node) is cst.BinaryOperation:
        if type(node.operator) is cst.Modulo and facts.value(node.left).kind is Kind.STRING:
            fields = [part.value for part in node.right.elements] if type(node.right) is cst.Tuple else [node.right]
            yield from (
                Read(field, field, ReadAs.TEXT, "Formatting a tensor")
                for field in fields
                if _holds_tensor(facts, field)
            )
    elif type(node) is cst.Subscript:
        yield from _subscript_reads(facts, node)


def _call_reads(facts: Facts, call: Call) -> Iterator[Read]:
    if call.op in _LISTS:
        if call.receiver is not None and not call.args and _is_read_from_device(facts, call, call.receiver):
            kind = ReadAs.LIST if call.op == "tolist" else ReadAs.NUMBER
            yield Read(call.node, call.receiver, kind, f"`.{call.op}()`")
    elif call.qualified in _CONVERTERS or (call.name in _MATH and call.qualified.startswith("math.")):
        if call.args and _is_device_number(facts, call):
            yield Read(call.node, call.args[0], ReadAs.NUMBER, f"`{call.qualified.removeprefix('builtins.')}()`")
    elif call.qualified in _FORMATTERS or (call.name == "format" and facts.value(call.receiver).kind is Kind.STRING):
        how = "Printing a tensor" if call.name == "print" else "Formatting a tensor"
        given = [*call.args, *call.keywords.values()]
        yield from (Read(argument, argument, ReadAs.TEXT, how) for argument in given if _holds_tensor(facts, argument))
    elif call.name == "info" and len(call.args) > 1 and "log" in (path(call.node.func) or "").lower():
        yield from (Read(a, a, ReadAs.TEXT, "Formatting a tensor") for a in call.args[1:] if _holds_tensor(facts, a))
    elif call.op in ops.TAKES_FACTOR:
        factors = (call.keywords[name] for name in ("alpha", "value") if name in call.keywords)
        yield from (Read(f, f, ReadAs.FACTOR, "A tensor as a scalar factor") for f in factors if on_device(facts, f))
    elif call.qualified == "builtins.range":
        yield from (Read(a, a, ReadAs.SIZE, "A tensor as a `range` bound") for a in call.args if on_device(facts, a))
    elif call.qualified == "builtins.slice":
        yield from (
            Read(a, a, ReadAs.SLICE_BOUND, "A tensor as a slice bound") for a in call.args if on_device(facts, a)
        )
    elif call.op in ops.TAKES_SIZES:
        sizes = call.args[:1] if call.op in ("full", "new_full") else call.args
        if call.op not in ops.FACTORIES and call.receiver is None:
            sizes = sizes[1:]
        for size in sizes:
            parts = [part.value for part in size.elements] if isinstance(size, (cst.Tuple, cst.List)) else [size]
            yield from (Read(part, part, ReadAs.SIZE, "A tensor as a size") for part in parts if on_device(facts, part))


def _subscript_reads(facts: Facts, node: cst.Subscript) -> Iterator[Read]:
    for part in node.slice:
        if type(part.slice) is cst.Slice:
            for bound in (part.slice.lower, part.slice.upper, part.slice.step):
                if bound is not None and on_device(facts, bound):
                    yield Read(bound, bound, ReadAs.SLICE_BOUND, "A tensor as a slice bound")
        elif type(part.slice) is cst.Index and on_device(facts, part.slice.value):
            index, base = part.slice.value, facts.value(node.value)
            if base.kind is Kind.SEQUENCE and base.proven:
                yield Read(index, index, ReadAs.SIZE, "A tensor as a list's index")


def _holds_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether this is a device tensor, or a model's result, which is one or holds some."""
    value = facts.value(node)
    return on_device(facts, node) or (value.role is Role.OUTPUT and may_be_on_device(facts, node, value))


def _is_device_number(facts: Facts, call: Call) -> bool:
    """Whether what is turned into a number is a device tensor. `float(loss)` says that `loss` is no float yet."""
    node = call.args[0]
    value = facts.value(node)
    if value.role is Role.RESULT and call.name == "float" and type(node) is cst.Name:
        return may_be_on_device(facts, node, value)
    return _holds_tensor(facts, node)


def _is_read_from_device(facts: Facts, call: Call, receiver: cst.BaseExpression) -> bool:
    value = facts.value(receiver)
    if value.kind is not Kind.UNKNOWN:
        return may_be_on_device(facts, receiver, value)
    # NumPy has `.item()` too.
    if call.op != "item" or not may_be_on_device(facts, receiver, value):
        return False
    return uses_device(facts, call.site.scope) or (facts.uses_torch and not _uses_numpy(facts, call.site.scope))


@query()
def _uses_numpy(facts: Facts, scope: Scope) -> bool:
    return any(call.qualified.startswith("numpy.") or call.name == "numpy" for call in facts.calls_in(scope))


def is_truth_tested(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether Python asks this expression whether it is true."""
    parent = facts.tree.parent(node)
    if type(parent) is cst.BooleanOperation:
        return node is parent.left or is_truth_tested(facts, parent)
    if type(parent) is cst.UnaryOperation:
        return type(parent.operator) is cst.Not
    return type(parent) in _TESTED and getattr(parent, "test", None) is node


def is_tensor_test(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether taking the truth of this expression reads a device tensor."""
    if type(node) is cst.BooleanOperation or not on_device(facts, node):
        return False
    value = facts.value(node)
    if value.rank == 0 or type(node) not in (cst.Name, cst.Attribute) or value.dtype == "bool":
        return True
    # `if x:` raises for a tensor of several elements, so a bare variable is more likely a list or a flag after all,
    # unless the code shows how the tensor was made.
    return (value.proven and value.role is Role.STATE) or type(definition(facts, node)) is cst.Call


def call_test(facts: Facts, call: Call) -> str | None:
    """How the call turns device values into a Python truth or choice, if it does."""
    if call.op in TESTS:
        waits = any(on_device(facts, operand) for operand in call.operands) and not _runs_on_host(facts, call)
        return f"`{call.op}`" if waits else None
    if call.qualified == "builtins.bool":
        return "`bool()`" if call.args and is_tensor_test(facts, call.args[0]) else None
    if call.qualified in ("builtins.min", "builtins.max") and len(call.args) > 1:
        return f"Builtin `{call.name}`" if any(on_device(facts, argument) for argument in call.args) else None
    return None


def _runs_on_host(facts: Facts, call: Call) -> bool:
    """For an op whose operands must be in one place: whether one is seen on the host, and none on the device."""
    tensors = (value for value in map(facts.value, call.operands) if value.kind is Kind.TENSOR)
    # `allclose` takes a 0-dim host tensor as a number.
    places = {
        value.place for value in tensors if value.rank != 0 or call.op != "allclose" or value.place is not Place.HOST
    }
    return Place.HOST in places and Place.DEVICE not in places


def is_stop_test(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node decides when a loop ends, as in decoding: the host has to know.

    A loop over batches has its own end, and can look for an early one every n steps.
    """
    statement, loop = facts.tree.statement(node), facts.site(node).loop
    if loop is None:
        callers = facts.callers(facts.site(node).scope) if _decides_result(statement) else []
        return bool(callers) and all(call.site.loop is not None and is_stop_test(facts, call.node) for call in callers)
    if type(statement) is not cst.If:
        return type(statement) is cst.While
    stops = type(small_statements(statement.body)[-1]) in (cst.Break, cst.Return)
    return stops and pace(facts, loop) is not Pace.SHORT and not (reads_loader(facts, loop) or trains(facts, loop))


def is_needed_stop(facts: Facts, node: cst.CSTNode, found: Heat) -> bool:
    """Whether it is the stop test of a loop other than a step's or one of inference, which can test every n passes."""
    infers = found.level is Level.STEP or facts.site(node).grad_mode is GradMode.OFF
    return not infers and is_stop_test(facts, node)


def _decides_result(statement: cst.CSTNode) -> bool:
    if type(statement) is cst.If:
        statement = small_statements(statement.body)[-1]
    return type(statement) is cst.Return or type(statement) is cst.Assign


def host_copy(facts: Facts, call: Call) -> cst.BaseExpression | None:
    """The device tensor that the call copies to the host, and waits for."""
    if call.qualified in ("numpy.asarray", "numpy.array"):
        return (
            call.args[0]
            if call.args and facts.value(call.args[0]).place is Place.DEVICE and on_device(facts, call.args[0])
            else None
        )
    receiver = call.receiver
    if receiver is None:
        return None
    value = facts.value(receiver)
    if call.op == "numpy":
        # Without `force`, it only works on a host tensor.
        return receiver if "force" in call.keywords and on_device(facts, receiver) else None
    asked = facts.conversion(call.node)
    if asked is None or not asked.downloads or asked.non_blocking or asked.like is not None:
        return None
    return receiver if may_be_on_device(facts, receiver, value) else None


def is_synchronize(facts: Facts, call: Call) -> bool:
    """Whether the call waits for a device, a stream or an event."""
    if call.name == "synchronize" and (is_of_device(facts, call) or facts.value(call.receiver).kind is Kind.QUEUE):
        return True
    names = (call.name, call.qualified, path(call.node.func) or "") if facts.options.sync_functions else ()
    return any(fnmatchcase(name, pattern) for name in names for pattern in facts.options.sync_functions)


def op_wait(facts: Facts, call: Call) -> Cause | None:
    """Why an op that gives tensors waits for the device: to learn a shape, check for errors, read or upload a value."""
    op = call.op
    if op in ops.UPLOADS_OPERANDS and _mixes_sides(facts, call):
        return Cause.UPLOAD
    if op in ops.TAKES_VALUE:
        given = filter(None, _arguments(call, ops.TAKES_VALUE[op]))
        parts = (part for value in given for part in plain_elements(value) or [value])
        return Cause.READ if any(on_device(facts, part) for part in parts) else None
    if op in ops.CHECKS_STD:
        return Cause.CHECK if not _runs_on_host(facts, call) and on_device(facts, call.argument(1, "std")) else None
    cause = ops.WAITS.get(op)
    if cause is None or cause is Cause.READ or (op in ops.UNSEEN_WAITS and not _is_spectral(facts, call)):
        return None
    if op in ops.WAITS_UNLESS:
        sparing = _arguments(call, ops.WAITS_UNLESS[op])[0]
        is_spared = sparing is not None and not (op == "one_hot" and int_literal(sparing) == -1)
        if is_spared or call.unpacks_keywords or call.unpacks_args:
            return None
    for needed in _arguments(call, ops.WAITS_WHEN.get(op, {})):
        if needed is None or facts.value(needed).const == 0 or may_be_none(facts, needed):
            return None
    if op == "cross_entropy" and facts.value(call.keywords.get("reduction")).const not in (None, "mean"):
        return None
    repeats = call.argument(1, "repeats") if op == "repeat_interleave" else None
    return cause if on_device(facts, repeats or call.subject) else None


def _mixes_sides(facts: Facts, call: Call) -> bool:
    """Whether a 0-dim host tensor meets a device tensor. Most ops take that as a number, but a few upload it."""
    operands = [*call.operands, *call.keywords.values()]
    hosts = [
        each for each in operands if facts.value(each).kind is Kind.TENSOR and facts.value(each).place is Place.HOST
    ]
    are_scalars = all(any(facts.value(source).rank == 0 for source in sources(facts, each)) for each in hosts)
    return bool(hosts) and are_scalars and any(on_device(facts, each) for each in operands)


def _arguments(call: Call, parameters: dict[str, int]) -> list[cst.BaseExpression | None]:
    return [call.argument(position, name) for name, position in parameters.items()]


def _is_spectral(facts: Facts, call: Call) -> bool:
    """Whether it is a norm that takes the singular values."""
    return call.op == "linalg.matrix_norm" and facts.value(call.argument(1, "ord")).const in (2, -2, "nuc")


def mask_index(facts: Facts, node: cst.Subscript) -> cst.BaseExpression | None:
    """The device mask by which the subscript selects, unless it only has a number stored through it."""
    base = facts.value(node.value)
    for index in indices(node):
        mask = facts.value(index)
        if not dtypes.is_mask(mask.dtype) or mask.kind is Kind.NUMBER or mask.rank == 0:
            continue
        is_tensor = mask.kind is Kind.TENSOR and base.kind in (Kind.TENSOR, Kind.MAYBE, Kind.UNKNOWN)
        both_on_device = may_be_on_device(facts, index, mask) and may_be_on_device(facts, node, base)
        if (is_tensor or base.kind is Kind.TENSOR) and both_on_device and not stores_number(facts, node):
            return index
    return None


def stores_number(facts: Facts, node: cst.Subscript) -> bool:
    target = facts.tree.parent(node)
    statement = facts.tree.parent(target) if type(target) is cst.AssignTarget else None
    if type(statement) is not cst.Assign:
        return False
    stored = facts.value(statement.value)
    return stored.kind is not Kind.TENSOR and not (stored.kind is Kind.MAYBE and stored.role is not Role.INPUT)


def may_wait(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node itself may wait for the device, in any way. It errs towards yes."""
    call = facts.call(node)
    if call is not None:
        asked = facts.conversion(node)
        if asked is not None and asked.moves and asked.like is None:
            return not asked.non_blocking and facts.value(call.receiver).place is not asked.place
        if call.name in ("item", "tolist", "numpy", "barrier") or "sync" in last_name(node).lower():
            return True
        if is_synchronize(facts, call) or op_wait(facts, call) or call_test(facts, call):
            return True
    elif type(node) is cst.Subscript and (
        mask_index(facts, node) or index_wait(facts, node) or foreign_mask(facts, node)
    ):
        return True
    if isinstance(node, cst.BaseExpression) and is_truth_tested(facts, node) and is_tensor_test(facts, node):
        return True
    return any(scalar_reads(facts, node))
