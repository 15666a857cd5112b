"""Which expressions of a file may stand for the same CPU memory, whatever the order in which they run.

A container counts as one with what it holds, and an attribute goes by its name alone. So a buffer may take in too much,
which only makes the answers more careful.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import libcst as cst

from torchlint.knowledge import containers, names, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import argument_for, given
from torchlint.semantic.bindings.variables import home, owner
from torchlint.semantic.effects.copies import calls
from torchlint.semantic.effects.copies.graph import possible_callees
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.terms import is_library
from torchlint.syntax.nodes import last_name, only_index
from torchlint.syntax.tree import children
from torchlint.values import Kind, Place, Role

_DATA = (Kind.UNKNOWN, Kind.TENSOR, Kind.MAYBE, Kind.ARRAY, Kind.SEQUENCE, Kind.MAPPING, Kind.NONE)
_HOLD_THEIR_PARTS = (
    *(cst.Tuple, cst.List, cst.Set, cst.Dict, cst.Element, cst.StarredElement, cst.DictElement, cst.StarredDictElement),
    *(cst.BooleanOperation, cst.NamedExpr, cst.Await, cst.From),
)
_HAND_ON = frozenset({"enumerate", "zip", "next", "reversed", "list", "tuple", "dict", "deque", "getattr", "setattr"})
_PRODUCERS = ("torch.utils.data.", "itertools.")
_TAKE_OUT = frozenset({"items", "values", "get", "pop", "popleft", "copy"})


@dataclass(eq=False, slots=True)
class Buffer:
    scopes: set[Scope] = field(default_factory=set)
    """The functions that mention it."""
    bindings: list[cst.CSTNode] = field(default_factory=list)
    """Where it is made, or a variable gets it."""
    edits: list[cst.CSTNode] = field(default_factory=list)
    pins: list[Call] = field(default_factory=list)
    is_batch: bool = False
    """A loader may have made it, and pinned it."""
    is_drawn: bool = False
    """It is an item of a loop or of an object, which any code may have produced."""
    is_foreign: bool = False
    """It may come from code that is not seen."""
    is_handed_out: bool = False
    """Code that is not seen gets it."""
    is_left_to_edit: bool = False
    """It is an argument of such code, or is bound to a function that such code may call."""
    is_passed_on: bool = False
    """It is returned, yielded, queued or put in a dataset, so it may turn up where it is not followed."""
    is_attribute: bool = False
    is_captured: bool = False
    """It is a variable of an outer function or of the module, so that it outlives a call."""


def buffer_of(facts: Facts, node: cst.CSTNode) -> Buffer:
    return _buffers(facts).get(id(node)) or Buffer({facts.site(node).scope})


def pinned_buffers(facts: Facts) -> list[Buffer]:
    """The buffers that the file pins itself."""
    buffers = _buffers(facts).values() if "pin_memory" in facts.source.text else ()
    return [buffer for buffer in dict.fromkeys(buffers) if buffer.pins]


def is_unseen(facts: Facts, call: Call) -> bool:
    """Whether it runs code that is neither in the file, nor a model's, nor Python's, torch's or NumPy's own."""
    is_known = call.op or call.callees or is_library(call.qualified) or call.name in names.PASS_THROUGH
    if is_known or calls.shared_operand(call) or calls.written_operand(call):
        return False
    if call.runs_model:
        return facts.value(call.node).role is Role.RESULT
    return call.name not in containers.EDITS and call.name not in _TAKE_OUT and call.name != "pin_memory"


@query()
def _buffers(facts: Facts) -> dict[int, Buffer]:
    """The buffer that each expression stands for, by the expression's id."""
    leaders: dict[Hashable, Hashable] = {}

    def leader(key: Hashable) -> Hashable:
        while (above := leaders.get(key, key)) != key:
            leaders[key] = key = leaders.get(above, above)
        return key

    nodes = [node for node in facts.tree.nodes if _may_be_on_cpu(facts, node)]
    for node in nodes:
        for other in _sharers(facts, node):
            if not isinstance(other, cst.CSTNode) or _may_be_on_cpu(facts, other):
                first = leader(id(other) if isinstance(other, cst.CSTNode) else other)
                leaders[first] = leader(id(node))
    groups: dict[Hashable, Buffer] = defaultdict(Buffer)
    found = {id(node): groups[leader(id(node))] for node in nodes}
    for node in nodes:
        _note(facts, node, found[id(node)])
    for buffer in groups.values():
        buffer.is_batch &= not buffer.pins  # Inference gives both the same role.
    return found


def _may_be_on_cpu(facts: Facts, node: cst.CSTNode) -> bool:
    if not isinstance(node, (cst.BaseExpression, *_HOLD_THEIR_PARTS)):
        return False
    value = facts.value(node)
    if type(node) is cst.Name and node.value in ("None", "self"):
        return False
    if value.kind is Kind.IMPORT:
        return not is_library(value.text) and type(facts.tree.parent(node)) is not cst.Call
    call = facts.call(node)
    copy = call and calls.transfer(facts, call)
    if copy and copy.into is None:
        return calls.may_download(facts, copy) or (copy.device is not None and calls.may_be_cpu(facts, copy.device))
    is_on_gpu = value.place is Place.DEVICE and value.role is not Role.RESULT and not _hides_download(facts)
    return value.kind in _DATA and not is_on_gpu


@query()
def _hides_download(facts: Facts) -> bool:
    """Whether inference takes for an upload what may be a download, so that its places cannot be trusted."""
    return any(
        copy.into is None and facts.value(copy.call.node).place is Place.DEVICE and calls.may_download(facts, copy)
        for copy in calls.non_blocking(facts)
    )


def _sharers(facts: Facts, node: cst.CSTNode) -> Iterator[Hashable]:
    """The nodes, variables, attributes and results whose memory the node may share."""
    parent = facts.tree.parent(node)
    if type(node) is cst.Name:
        yield "variable", home(facts, owner(facts, node), node.value), node.value
    elif type(node) is cst.Attribute and node.attr.value not in ops.METADATA:
        if type(parent) is not cst.Call:
            yield node.value
            yield from () if node.attr.value in calls.VIEW_ATTRIBUTES else [("attribute", node.attr.value)]
    elif type(node) is cst.Subscript:
        yield node.value
    elif type(node) is cst.IfExp:
        yield from (node.body, node.orelse)
    elif type(node) is cst.BinaryOperation and facts.value(node).kind is Kind.SEQUENCE:
        yield from (node.left, node.right)
    elif isinstance(node, (cst.BaseSimpleComp, cst.DictComp)):
        yield node.value if isinstance(node, cst.DictComp) else node.elt
    elif type(node) in _HOLD_THEIR_PARTS:
        yield from children(node)
    elif (call := facts.call(node)) is not None:
        yield from _call_sharers(facts, call)
    if type(parent) is cst.AssignTarget:
        statement = facts.tree.parent(parent)
        if type(statement) is cst.Assign and not _stores_elements(facts, node):
            yield statement.value
    elif isinstance(parent, (cst.AnnAssign, cst.For, cst.CompFor)) and parent.target is node:
        yield parent.value if isinstance(parent, cst.AnnAssign) else parent.iter
    elif type(parent) is cst.AugAssign and facts.value(parent.target).kind is Kind.SEQUENCE:
        yield parent.target
    elif type(parent) is cst.Param and parent.default is node:
        yield parent.name
    elif isinstance(parent, (cst.Return, cst.Yield)):
        scope = owner(facts, node)
        yield ("attribute", scope.name) if scope.is_property else ("result", scope)
    elif type(parent) is cst.Arg and (taker := facts.call(facts.tree.parent(parent))) is not None:
        yield from _takers(facts, taker, parent)


def _call_sharers(facts: Facts, call: Call) -> Iterator[Hashable]:
    yield from (("result", callee) for callee in possible_callees(facts, call))
    if call.name in _HAND_ON or call.name in names.PASS_THROUGH:
        yield from (argument.value for argument in call.node.args)
    elif call.name in _TAKE_OUT:
        yield call.receiver
    elif (operand := calls.shared_operand(call) or calls.written_operand(call)) is not None:
        yield operand


def _takers(facts: Facts, call: Call, argument: cst.Arg) -> Iterator[Hashable]:
    if call.name in containers.ADDS and not call.op:
        yield call.receiver
    elif call.name == "register_buffer" and call.args:
        yield "attribute", facts.value(call.args[0]).text
    for callee in possible_callees(facts, call):
        named = [each for each in callee.parameters() if argument_for(call, callee, each) is argument.value]
        if type(callee.node) is cst.FunctionDef:
            anywhere = [part for part in children(callee.node.params) if type(part) is cst.Param]
            is_placed = named and not call.unpacks_args and callee not in call.handed
            yield from (each.name for each in (named if is_placed else anywhere))


def _stores_elements(facts: Facts, target: cst.CSTNode) -> bool:
    """Whether assigning to this certainly copies numbers into a tensor or an array."""
    return type(target) is cst.Subscript and facts.value(target.value).kind in (Kind.TENSOR, Kind.ARRAY)


def _note(facts: Facts, node: cst.CSTNode, buffer: Buffer) -> None:
    parent, scope, value = facts.tree.parent(node), owner(facts, node), facts.value(node)
    buffer.scopes.add(scope)
    buffer.is_batch |= value.role in (Role.BATCH, Role.PINNED)
    buffer.is_foreign |= value.kind is Kind.IMPORT
    buffer.is_drawn |= _is_drawn(facts, node)
    if type(node) is cst.Name:
        buffer.is_captured |= home(facts, scope, node.value) is not scope
        if type(parent) is cst.Param and parent.name is node:
            buffer.is_foreign |= not given(facts, node)[1]
        if type(parent) in (cst.AssignTarget, cst.AnnAssign, cst.Param):
            buffer.bindings.append(node)
    elif type(node) is cst.Attribute and type(parent) is not cst.Call:
        if node.attr.value not in calls.VIEW_ATTRIBUTES and node.attr.value not in ops.METADATA:
            buffer.is_attribute = True
    elif (call := facts.call(node)) is not None:
        buffer.pins += [call] if calls.pins(facts, call) else []
        buffer.is_foreign |= is_unseen(facts, call)
    if _is_edited(facts, node):
        buffer.edits.append(node)
    elif isinstance(parent, (cst.Return, cst.Yield)):
        buffer.is_handed_out |= not facts.callers(scope)
    buffer.is_passed_on |= isinstance(parent, (cst.Return, cst.Yield, cst.Lambda, cst.GeneratorExp))
    if type(parent) is cst.Arg and (taker := facts.call(facts.tree.parent(parent))) is not None:
        buffer.is_handed_out |= is_unseen(facts, taker) and node not in buffer.edits[-1:]
        buffer.is_left_to_edit |= is_unseen(facts, taker) or taker.name == "partial"
        buffer.is_passed_on |= taker.qualified.startswith(_PRODUCERS)


def _is_drawn(facts: Facts, node: cst.CSTNode) -> bool:
    parent, call = facts.tree.parent(node), facts.call(node)
    if isinstance(parent, (cst.For, cst.CompFor)) and parent.target is node:
        return True
    if type(node) is cst.Subscript:
        return facts.value(node.value).kind not in (Kind.TENSOR, Kind.ARRAY)
    return call is not None and (call.name == "next" or call.name in _TAKE_OUT)


def _is_edited(facts: Facts, node: cst.CSTNode) -> bool:
    tree = facts.tree
    parent = tree.parent(node)
    if type(parent) is cst.AugAssign:
        return parent.target is node
    if type(parent) is cst.Subscript and parent.value is node:
        statement, target = tree.statement(node), tree.parent(parent)
        is_container = facts.value(node).kind in (Kind.SEQUENCE, Kind.MAPPING)
        if type(statement) is not cst.Assign or is_container or facts.value(only_index(parent)).kind is Kind.STRING:
            return False
        is_target = type(target) in (cst.AssignTarget, cst.Element) and not tree.contains(statement.value, node)
        return is_target and facts.value(statement.value).place is not Place.DEVICE
    call = facts.call(tree.parent(parent)) if parent is not None and type(parent) in (cst.Arg, cst.Attribute) else None
    if call is None:
        return False
    # Unseen code that is called for its effect alone.
    is_for_effect = type(parent) is cst.Arg and type(tree.parent(call.node)) is cst.Expr and is_unseen(facts, call)
    return calls.written_operand(call) is node or (is_for_effect and last_name(call.node) not in names.HOLDERS)
