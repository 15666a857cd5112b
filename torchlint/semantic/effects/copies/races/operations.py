"""What a call or an operator does to CPU memory and to the copies in flight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import libcst as cst

from torchlint.knowledge import containers, dtypes, names, ops
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.effects.copies.buffers import buffer_of
from torchlint.semantic.effects.copies.races.frames import call_function
from torchlint.semantic.effects.copies.races.memory import (
    Key,
    Memory,
    Objects,
    Thing,
    Walk,
    either,
    is_memory,
    key_of,
    narrowed,
    new,
)
from torchlint.semantic.effects.syncs import may_wait
from torchlint.semantic.effects.transfers import data_of
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.semantic.summary.evidence import is_backward, is_optimizer_step
from torchlint.semantic.summary.terms import is_library
from torchlint.syntax.nodes import last_name, path, words
from torchlint.values import Grad, Kind, Place, Role, Value

Given = Mapping[int, Objects]
"""The objects of a call's receiver or callee, and of its arguments, by the id of each node."""
Operand = tuple[cst.CSTNode | None, Objects]

_READ_NOTHING = ops.METADATA.union(
    ops.NO_KERNEL,
    ("data_ptr", "element_size", "get_device", "is_contiguous", "is_floating_point", "is_tensor", "nelement", "stride"),
    ("storage_offset", "untyped_storage", "len", "isinstance", "hasattr", "id", "range"),
)
_READING_BUILTINS = frozenset(
    {"print", "str", "repr", "format", "float", "int", "bool", "sum", "min", "max", "any", "all", "sorted", "abs"}
)
_READING_LIBRARIES = ("numpy.", "math.", "json.", "pickle.", "logging.", "copy.deepcopy", "torch.save")
_QUIET_IN_TORCH = (
    *("torch.nn.", "torch.optim.", "torch.utils.data.", "torch.cuda.", "torch.amp.", "torch.autocast", "torch.no_grad"),
    *("torch.inference_mode", "torch.manual_seed", "torch.Event", "torch.Stream", "torch.is_"),
)
_QUIET_METHODS = frozenset({"zero_grad", "train", "eval", "parameters", "wait_stream", "wait_event"})
_ASK_KEYS = frozenset({"min", "max", "sorted", "sum", "any", "all"})
_LOG_LEVELS = frozenset({"info", "warning", "error"})
_PARTIAL_VIEWS = frozenset({"narrow", "select", "diagonal", "as_strided"})
_APPENDS = frozenset({"append", "appendleft", "extend", "insert"})


def run_call(walk: Walk, call: Call, given: Given) -> Objects:
    own = given[id(call.receiver or call.node.func)]
    result = _run(walk, call, own, given)
    hook = own[0].thing.hook if len(own) == 1 and call.receiver is None else None
    if hook is not None and hook[1] <= walk.state.conditions:
        call_function(walk, hook[0], [own, new(), result], {})
        return new()  # The hook may replace the output.
    return result


def _run(walk: Walk, call: Call, own: Objects, given: Given) -> Objects:
    facts = walk.facts
    if call.name.startswith("wait"):
        for flight in walk.state.flights:
            flight.is_aside = False
    if call.qualified == "torch.cuda.Stream" and not (call.unpacks_keywords or "set_stream" in facts.code):
        return new(Thing(is_side_stream=True))
    if call.qualified == "torch.cuda.stream" and call.args:
        return given[id(call.args[0])]
    if len(own) == 1 and (hook := _lasting_hook(walk, call)) is not None:
        own[0].thing.hook = hook, walk.state.conditions
        return new()
    if (found := _run_own_code(walk, call, own, given)) is not None:
        return found
    if call.name in ("record", "record_event", "record_stream"):
        for flight in walk.state.flights:
            flight.is_recorded = True
        return new()
    copy = calls.transfer(facts, call)
    if copy is not None and call.name in ("to", "cuda", "copy_"):
        return _transfer(walk, copy, given)
    if (found := _use_container(walk, call, own, given)) is not None:
        return found
    if call.qualified == "torch.device" and call.args:
        return given[id(call.args[0])]
    if call.qualified == "torch.cuda.is_available":
        return new(Thing(key=True))
    if call.name == "pin_memory" or (call.op and key_of(given.get(id(call.keywords.get("pin_memory")), ())) is True):
        walk.touch(call.node, tuple(part for part in own if part.thing.memory is Memory.PAGEABLE))
        return own if all(part.thing.memory is Memory.PINNED for part in own) else new(Thing(Memory.PINNED))
    operands = [(node, given[id(node)]) for node in (*call.operands, *call.keywords.values())]
    is_op = call.op or (call.receiver is not None and is_memory(own)) or call.qualified.startswith("numpy.")
    if call.name in _READ_NOTHING and (is_op or call.qualified):
        return _made(walk, call)
    if (is_op or calls.written_operand(call)) and any(is_memory((*each, *walk.items(each))) for _, each in operands):
        return _run_on_cpu(walk, call, operands, given)
    is_reader = call.qualified.removeprefix("builtins.") in _READING_BUILTINS
    if is_reader or call.qualified.startswith(_READING_LIBRARIES) or _formats(walk, call):
        read_into_python(walk, call.node, operands[call.receiver is not None :])
    elif call.op in ("item", "tolist", "cpu"):
        if not _is_quiet(walk, call, operands):
            walk.wait_for_stream()
    elif not _is_quiet(walk, call, operands):
        _run_unseen(walk, call, operands)
        if not call.op and walk.facts.value(call.node).kind is not Kind.LOADER:
            return new(Thing(is_unseen=True))
    return _made(walk, call)


def _lasting_hook(walk: Walk, call: Call) -> Scope | None:
    """The forward hook that the call registers, if it is never removed, and the file has no other that may wait."""
    facts = walk.facts
    if call.name != "register_forward_hook" or type(facts.tree.parent(call.node)) is not cst.Expr:
        return None
    if any(other.name.endswith("_hook") and other is not call for other in facts.tables.calls.values()):
        return None
    is_plain = len(call.handed) == 1 and not call.keywords and not call.handed[0].binds_first
    return call.handed[0] if is_plain and call.args and type(call.args[0]) is cst.Name else None


def _made(walk: Walk, call: Call) -> Objects:
    is_fresh = (call.op or call.qualified.startswith("numpy.")) and "pin_memory" not in call.keywords
    value = walk.facts.value(call.node)
    is_on_cpu = value.place is Place.HOST and value.kind in (Kind.TENSOR, Kind.ARRAY)
    return new(Thing(Memory.PAGEABLE) if is_fresh and is_on_cpu and calls.shared_operand(call) is None else None)


def _run_own_code(walk: Walk, call: Call, own: Objects, given: Given) -> Objects | None:
    """The result of a function, a method or a class of this file. None for any other call."""
    callee = walk.facts.value(call.node.func)
    cls = own[0].thing.cls if len(own) == 1 else None
    result, first = None, [own]
    if callee.kind is Kind.CLASS and isinstance(callee.const, Class):
        result = new(Thing(cls=callee.const))
        scope, first = callee.const.method("__init__"), [result]
        if scope is None:
            return result
    elif cls is not None and call.receiver is None:
        scope = cls.method("__call__") or cls.method("forward")
    elif cls is not None and (method := cls.method(call.name)) is not None:
        scope = method
    else:
        scope = call.callees[0] if len(call.callees) == 1 and not call.handed else None
        if last_name(call.receiver) == "super":
            first = [walk.state.slots.get((walk.frames[call.site.scope], "self"), own)]
        elif scope is not None and call.receiver is not None and scope.name != call.name:
            first = [walk.state.slots.setdefault((own[0].thing, call.name), new())]  # An object in an attribute.
            held = first[0][0].thing.cls
            scope = (held and (held.method("__call__") or held.method("forward"))) or scope
        elif walk.facts.value(call.receiver).kind is Kind.CLASS and scope and not scope.decorators:
            first = []
    if scope is None:
        return None
    if call.unpacks_args or call.unpacks_keywords:
        # A flag that turns a wait on, or the copy off, may be among them.
        named = {each.name.value: new() for each in scope.parameters()[scope.binds_first :]}
        returned = call_function(walk, scope, first[: scope.binds_first], named)
    else:
        named = {name: given[id(node)] for name, node in call.keywords.items()}
        positional = [*first[: scope.binds_first], *(given[id(node)] for node in call.args)]
        returned = call_function(walk, scope, positional, named)
    return result or returned


def _transfer(walk: Walk, copy: calls.Transfer, given: Given) -> Objects:
    call, source = copy.call, given[id(copy.source)]
    is_async = copy.flag is not None and key_of(given[id(copy.flag)]) is True
    if copy.into is not None:
        into = given[id(copy.into)]
        overwrite(walk, call.node, (copy.into, into), (copy.source, source), call if is_async else None)
        return into
    asked, device = walk.facts.conversion(call.node), given.get(id(copy.device), ())
    to_cpu = key_of(device) == "cpu" or is_memory(device) or (asked is not None and asked.downloads)
    is_on_cpu = walk.is_on_cpu(copy.source, source)
    if to_cpu and is_on_cpu:
        return tuple(part._replace(may_be_copy=bool(asked and asked.casts)) for part in source)
    if not is_async:
        if is_on_cpu or to_cpu or walk.facts.value(copy.source).place is not Place.DEVICE:
            walk.wait_for_stream()
        return new(Thing(Memory.PAGEABLE) if to_cpu else None)
    if to_cpu and walk.facts.value(copy.source).kind is not Kind.MODULE:
        walk.start(call, result := new(Thing(Memory.PINNED)), is_download=True)
        return result
    if not any(part.thing.key == "cpu" for part in device):
        walk.start(call, source, is_download=False)
    return new()


def overwrite(walk: Walk, node: cst.CSTNode, into: Operand, source: Operand, async_copy: Call | None = None) -> None:
    """`copy_`, or an assignment to a tensor's elements."""
    value = walk.facts.value(source[0])
    if not (walk.is_on_cpu(*into) or (async_copy is not None and _becomes_array(walk, async_copy))):
        if async_copy is not None:
            walk.start(async_copy, source[1], is_download=False)
        elif (
            walk.is_on_cpu(*source)
            or value.place is not Place.DEVICE
            or not _is_on_gpu(walk.facts.value(into[0]), None)
        ):
            walk.wait()
    elif not _may_be_on_gpu(walk, *source):
        walk.touch(node, source[1])
        walk.touch(node, into[1], edits=True)
    elif async_copy is not None:
        if (
            not is_memory(into[1])
            and isinstance(into[0], cst.BaseExpression)
            and buffer_of(walk.facts, into[0]).is_foreign
        ):
            for part in into[1]:
                part.thing.memory = Memory.PINNED
        if any(part.thing.memory is Memory.PINNED for part in into[1]):
            walk.start(async_copy, into[1], is_download=True)
        else:
            walk.wait()  # CUDA finishes a download into pageable memory before it returns.
    else:
        # Memory is staged for an upload from the CPU, unless the source is seen to be the GPU's.
        is_staged = any(not flight.is_download for flight in walk.flights_on(into[1], edits=True))
        if _is_on_gpu(value, source[0]) or not is_staged:
            walk.wait()
        walk.touch(node, into[1], edits=True)


def _becomes_array(walk: Walk, copy: Call) -> bool:
    """Whether the function calls `numpy()` on what the copy fills, which shows that to be on the CPU."""
    filled = path(copy.receiver)
    calls_numpy = (call for call in walk.facts.calls_in(copy.site.scope) if call.name == "numpy" and not call.keywords)
    return filled is not None and any(path(call.receiver) == filled for call in calls_numpy)


def _is_on_gpu(value: Value, node: cst.CSTNode | None) -> bool:
    is_of_model = value.role in (Role.OUTPUT, Role.STATE) or value.grad is Grad.LIKELY
    spelled = words(path(node) or last_name(node))
    return (
        value.place is Place.DEVICE or is_of_model or "grad" in spelled or names.has_word(spelled, names.DEVICE_WORDS)
    )


def _may_be_on_gpu(walk: Walk, node: cst.CSTNode | None, objects: Objects) -> bool:
    value = walk.facts.value(node)
    if items := walk.items(objects):
        return not all(is_memory((item,)) for item in items) and (value.item is None or _may_be_tensor(value.item))
    return not is_memory(objects) and _may_be_tensor(value)


def _may_be_tensor(value: Value) -> bool:
    if value.kind in (Kind.SEQUENCE, Kind.MAPPING):
        return value.item is not None and _may_be_tensor(value.item)
    return value.place is not Place.HOST and (value.tensor_like or value.kind is Kind.UNKNOWN)


def _use_container(walk: Walk, call: Call, own: Objects, given: Given) -> Objects | None:
    arguments = [given[id(node)] for node in call.args]
    builtin = call.qualified.removeprefix("builtins.")
    if arguments and (builtin in ("list", "tuple", "reversed") or call.name in names.PASS_THROUGH):
        return arguments[0]
    if builtin in _ASK_KEYS and any(part.thing.is_mapping for objects in arguments for part in objects):
        return new()
    if builtin in ("enumerate", "zip"):
        columns = [new(), *arguments[:1]] if builtin == "enumerate" else arguments
        return new(Thing(columns=tuple(columns)))
    if builtin == "next" and arguments:
        return next_of(walk, arguments[0], Thing())
    if builtin == "dict" and not arguments:
        return walk.container(((name, given[id(node)]) for name, node in call.keywords.items()), is_mapping=True)
    if builtin == "bool" and arguments and not is_memory(arguments[0]) and walk.items(arguments[0]):
        return new()
    if call.receiver is None or is_memory(own) or call.op:
        return None
    if call.name in _APPENDS and arguments:
        for part in own:
            part.thing.is_uniform = False
        walk.put(own, -1, walk.items(arguments[-1]) if call.name == "extend" else arguments[-1])
        return new()
    if call.name in ("values", "items") and not arguments:
        values = walk.container([(Key.ITEMS, walk.items(own))])
        return values if call.name == "values" else new(Thing(columns=(new(), values)))
    if not all(part.thing.is_container for part in own):
        return None
    if call.name not in containers.EDITS:
        return new()
    last = either(walk.state.slots.get((part.thing, ("item", -1)), ()) for part in own)
    for slot in [slot for slot in walk.state.slots if any(slot[0] is part.thing for part in own)]:
        del walk.state.slots[slot]
    return (last if call.name == "pop" and not arguments else ()) or new()


def next_of(walk: Walk, source: Objects, turn: Thing) -> Objects:
    """What an iterable gives on one pass. `turn` is that pass's index."""
    thing = source[0].thing
    if thing.columns:
        return walk.container([(at, next_of(walk, column, turn)) for at, column in enumerate(thing.columns)])
    if thing.cls is not None and (method := thing.cls.method("__next__")) is not None:
        return call_function(walk, method, [source], {})
    if thing.generator is not None or thing.cls is not None or thing.is_unseen:
        walk.wait()
    items = walk.items(tuple(part for part in source if not part.thing.is_mapping))
    return narrowed(source if is_memory(source) else items, turn) or new(Thing(key=turn))


def _run_on_cpu(walk: Walk, call: Call, operands: Sequence[Operand], given: Given) -> Objects:
    if (written := calls.written_operand(call)) is not None:
        compute_on_cpu(walk, call.node, operands)
        walk.touch(call.node, given[id(written)], edits=True)
        return given[id(written)]
    if call.op in ops.LIKE_FACTORIES or call.op in ops.NEW_FACTORIES or call.name.endswith("_like"):
        return _made(walk, call)
    if "device" in call.keywords:
        walk.wait()
        return new()
    shared = given.get(id(calls.shared_operand(call)), ())
    if not is_memory(shared):
        return compute_on_cpu(walk, call.node, operands)
    if call.name in _PARTIAL_VIEWS:
        shared = narrowed(shared, (call.name, *(key_of(objects) for _, objects in operands[1:3])))
    if call.name == "numpy" or call.qualified.startswith("numpy."):
        for flight in walk.flights_on(shared):
            flight.as_array = call.node
        return tuple(part._replace(is_array=True) for part in shared)
    is_cast = call.name in dtypes.CAST_METHODS or call.name in ("to", "type", "type_as")
    return tuple(part._replace(may_be_copy=part.may_be_copy or is_cast) for part in shared)


def compute_on_cpu(walk: Walk, node: cst.CSTNode, operands: Sequence[Operand]) -> Objects:
    """An op with an operand on the CPU. Beside a GPU tensor, that is an index or a size, which may be uploaded."""
    if any(
        walk.facts.value(each).place is Place.DEVICE and _may_be_on_gpu(walk, each, held) for each, held in operands
    ):
        walk.wait()
        return new()
    walk.touch(node, either(objects for _, objects in operands))
    return new(Thing(Memory.PAGEABLE))


def read_into_python(walk: Walk, node: cst.CSTNode, operands: Sequence[Operand]) -> None:
    if any(_may_be_on_gpu(walk, *operand) for operand in operands):
        walk.wait_for_stream()
    walk.touch(node, either(objects for _, objects in operands))


def _formats(walk: Walk, call: Call) -> bool:
    if call.name in _LOG_LEVELS:
        return "log" in last_name(call.receiver).lower()
    return call.name == "format" and walk.facts.value(call.receiver).kind is Kind.STRING


def _is_quiet(walk: Walk, call: Call, operands: Sequence[Operand]) -> bool:
    """Whether the call is known not to wait. A model is taken to queue its work."""
    facts = walk.facts
    if call.op and call.operands and all(not _may_be_on_gpu(walk, *operand) for operand in operands):
        return data_of(call) is None or facts.value(call.node).place is Place.HOST
    if may_wait(facts, call.node) or call.callees or call.name in ("empty_cache", "generate"):
        return False
    if call.op:
        return data_of(call) is None and call.op not in ops.MOVES - {"to"} and call.op not in ops.UNSEEN_WAITS
    if call.runs_model:
        is_given_memory = any(is_memory(objects) for _, objects in operands)
        return facts.value(call.node).role is not Role.RESULT and not is_given_memory
    if call.qualified.startswith("torch."):
        return call.qualified.startswith(_QUIET_IN_TORCH)
    if call.qualified:
        return is_library(call.qualified) and not any(_may_be_on_gpu(walk, *operand) for operand in operands)
    is_step = call.name == "step" and (is_optimizer_step(facts, call) or "sched" in last_name(call.receiver))
    is_queued = call.name == "wait" and facts.value(call.receiver).kind is Kind.QUEUE
    is_plain = facts.value(call.receiver).kind is Kind.STRING
    return ((is_step or is_backward(call)) and not call.args) or is_queued or is_plain or call.name in _QUIET_METHODS


def _run_unseen(walk: Walk, call: Call, operands: Sequence[Operand]) -> None:
    """Runs an unseen function. It may wait before it reads a tensor, but reads an array that has no event at once."""
    arrays = tuple(part for _, objects in operands for part in objects if part.is_array)
    if not call.name[:1].isupper() and not any(flight.is_recorded for flight in walk.flights_on(arrays)):
        walk.touch(call.node, arrays)
    walk.wait()
