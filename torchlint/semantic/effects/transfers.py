"""What is uploaded to the device, where it was made, and whether it had been uploaded before."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import dtypes, names, ops
from torchlint.knowledge.ops import FROM_DATA, VIEWS
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.queries import query
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.consumers import consuming_call, later_reads
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import bindings, owner
from torchlint.semantic.effects.changes import inputs, is_invariant, is_set_once
from torchlint.semantic.effects.places import may_be_on_device, on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.project import pace, reads_loader, trains
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import indices, last_name, names_in, path, words
from torchlint.values import Kind, Place, Role

_READERS = (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison, cst.ComparisonTarget, cst.Index)


class Content(Enum):
    """What a Python sequence holds that is slow to turn into a tensor."""

    ARRAYS = auto()
    TENSORS = auto()
    ROWS = auto()
    """Tuples or lists."""
    COLUMN = auto()
    """One of the results of `zip(*rows)`."""
    REPEATED = auto()
    """`[c] * n`."""


class Repeat(Enum):
    IN_LOOP = auto()
    """The innermost loop moves the same tensor on every iteration."""
    KEPT_ON_HOST = auto()
    """An attribute or a global stays on the host, and each call moves it."""


def is_upload(facts: Facts, call: Call) -> bool:
    asked = facts.conversion(call.node)
    if asked is None or not asked.uploads:
        return False
    return asked.like is None or may_be_on_device(facts, asked.like, facts.value(asked.like))


@query()
def waits_anyway(facts: Facts, loop: Loop) -> bool:
    """Whether each pass of an inference loop with no loader steps an environment, or uploads its own input.

    Such a pass syncs already, so one more sync costs it nothing.
    """
    if reads_loader(facts, loop) or trains(facts, loop) or is_in_training(facts, heat(facts, loop.node)):
        return False
    steps = (call for call in facts.calls_in(loop) if call.name == "step")
    if any(names.has_word(words(last_name(call.receiver)), names.ENVIRONMENT_WORDS) for call in steps):
        return True
    moves = ((facts.conversion(call.node), call) for call in facts.calls_in(loop) if is_upload(facts, call))
    sent = (
        facts.value(call.receiver) for asked, call in moves if asked and asked.like is None and not asked.non_blocking
    )
    return any(value.place is not Place.DEVICE and value.role is not Role.OUTPUT for value in sent)


@query()
def _uploads_by_origin(facts: Facts) -> dict[int, Call]:
    calls = (call for call in facts.tables.calls.values() if call.op and call.receiver is not None)
    return {
        id(origin): call for call in calls if (origin := facts.value(call.receiver).origin) and is_upload(facts, call)
    }


def is_bound_for_device(facts: Facts, factory: Call) -> bool:
    """Whether what the factory makes is made on a device, or is moved to one later."""
    place = facts.value(factory.node).place
    if place is Place.DEVICE or (
        place is Place.UNKNOWN and ("device" in factory.keywords or factory.receiver is not None)
    ):
        return True
    return id(factory.node) in _uploads_by_origin(facts)


def data_of(call: Call) -> cst.BaseExpression | None:
    """The Python data from which the call builds a tensor."""
    if call.unpacks_args:
        return None
    if call.op in FROM_DATA or call.op == "new_tensor":
        return call.args[0] if call.args else call.keywords.get("data")
    return call.args[0] if call.op in dtypes.LEGACY_TYPES and len(call.args) == 1 else None


def content_of(facts: Facts, call: Call) -> cst.BaseExpression | None:
    """As `data_of`, but not the number or the shape that a legacy constructor takes for a size."""
    data = data_of(call)
    value, taker = facts.value(data), consuming_call(facts, call.node)
    is_size = value.kind is Kind.NUMBER or value.role is Role.SHAPE
    is_size |= value.kind is not Kind.SEQUENCE and taker is not None and taker.op in ops.FILLS
    return None if is_size and call.op in dtypes.LEGACY_TYPES else data


def slow_content(facts: Facts, call: Call) -> Content | None:
    """What makes building this tensor from a sequence slow, if something does."""
    data = data_of(call)
    value = facts.value(data)
    if data is None or value.kind is not Kind.SEQUENCE or value.item is None:
        return None
    if conventions.prepares_data(call.site.scope):
        return None
    item = value.item
    if item.kind is Kind.ARRAY:
        return Content.ARRAYS
    if item.kind is Kind.TENSOR and value.role is not Role.REPEATED and not _is_display(data):
        is_meant = item.place is Place.UNKNOWN and is_bound_for_device(facts, call)
        return Content.TENSORS if is_meant or may_be_on_device(facts, data, item) else None
    if not is_bound_for_device(facts, call):
        return None
    if value.role is Role.REPEATED:
        return Content.REPEATED if item.kind is not Kind.SEQUENCE else None
    if value.role is Role.COLUMN:
        return Content.COLUMN
    if item.role is Role.SHAPE or (item.item is not None and item.item.role is Role.EXTENT):
        return None  # One shape for each of a few tensors.
    return Content.ROWS if item.kind is Kind.SEQUENCE and value.items is None and not _is_display(data) else None


def _is_display(node: cst.BaseExpression) -> bool:
    return type(node) in (cst.List, cst.Tuple)


def is_constant(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether Python data is the same on every step: literals, and what is set once."""
    value = facts.value(node)
    if value.tensor_like:
        return False
    if isinstance(node, (cst.List, cst.Tuple)):
        return all(is_constant(facts, part.value) for part in node.elements)
    if type(node) is cst.BinaryOperation:
        return is_constant(facts, node.left) and is_constant(facts, node.right)
    if type(node) is cst.UnaryOperation:
        return is_constant(facts, node.expression)
    if (
        type(node) is cst.ListComp
        and (counted := facts.call(node.for_in.iter))
        and counted.qualified == "builtins.range"
    ):
        parts = inputs(facts, node.elt)
        own = names_in(node.for_in.target)
        return parts is not None and all(
            path(part) in own or is_constant(facts, part) for part in (*parts, *counted.args)
        )
    if isinstance(node, cst.BaseNumber) or (value.kind is Kind.NUMBER and value.const is not None):
        return True
    if value.items and all(item.kind is Kind.NUMBER and item.const is not None for item in value.items):
        return True
    if type(node) is cst.Attribute:
        return is_set_once(facts, node) or (path(node) or "").startswith("self.config.")
    loop = facts.site(node).loop
    if type(node) is cst.Name and node.value.isupper():
        return not bindings(facts, owner(facts, node), node.value)
    if type(node) is cst.Name and (given := value_of(facts, node)) is not None and is_constant(facts, given):
        return True
    return loop is not None and pace(facts, loop) is Pace.STEP and is_invariant(facts, node, loop)


@query(False)
def is_only_read(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether one tensor could serve every run of the expression: nothing edits it, keeps it or hands it back."""
    parent, own = facts.tree.parent(node), facts.call(node)
    if own is not None and "requires_grad" in own.keywords:
        return False
    if type(parent) is cst.Assign:
        is_local = type(parent.targets[0].target) is cst.Name and len(parent.targets) == 1
        return is_local and all(read is not None and is_only_read(facts, read) for read in later_reads(facts, node))
    if type(parent) is cst.Subscript:
        return is_only_read(facts, parent)
    if type(parent) is cst.AugAssign:
        return parent.value is node
    if parent is not None and type(parent) in (cst.Element, cst.Tuple, cst.List, cst.IfExp):
        return is_only_read(facts, parent)
    if parent is None or type(parent) not in (cst.Attribute, cst.Arg):
        return type(parent) in _READERS
    call = facts.call(facts.tree.parent(parent))
    if call is None:
        return last_name(parent) in ops.METADATA or is_only_read(facts, parent)
    if call.keywords.get("out") is node or (call.subject is node and _edits_subject(call)):
        return False
    if call.subject is node and call.op in ops.MAY_SHARE:
        return is_only_read(facts, call.node)
    return bool(call.op or call.qualified.startswith("torch."))


def _edits_subject(call: Call) -> bool:
    return ops.is_in_place(call.name) or "inplace" in call.keywords


def repeated_upload(facts: Facts, call: Call) -> Repeat | None:
    asked, receiver = facts.conversion(call.node), call.receiver
    if asked is None or receiver is None or not is_upload(facts, call):
        return None
    value = facts.value(receiver)
    if not value.tensor_like or value.place is Place.DEVICE or value.role is Role.STATE:
        return None
    if type(facts.tree.parent(call.node)) is cst.Expr:
        return None  # Only a module is moved in place.
    loop = call.site.loop
    if loop is not None and pace(facts, loop) is not Pace.SHORT and is_unconditional(facts, call.node):
        # `mask.to(x.device)` only lines up the devices of a sharded model, unless `mask` is known to be on the host.
        is_meant = asked.place is Place.DEVICE and pace(facts, loop) is Pace.STEP and type(receiver) is cst.Name
        if (value.place is Place.HOST or is_meant) and is_invariant(facts, receiver, loop):
            return Repeat.IN_LOOP
    if value.kind is not Kind.TENSOR or value.place is not Place.HOST or heat(facts, call.node).level is not Level.STEP:
        return None
    return Repeat.KEPT_ON_HOST if _outlives_call(facts, viewed(facts, receiver)) else None


def viewed(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression:
    """The tensor of which the node is a slice, a view or a cast."""
    while True:
        call = facts.call(node)
        if type(node) is cst.Subscript and all(facts.value(index).kind is Kind.NONE for index in indices(node)):
            node = node.value
        elif call is not None and call.receiver is not None and (call.op in VIEWS or call.op in dtypes.CAST_METHODS):
            node = call.receiver
        else:
            return node


def _outlives_call(facts: Facts, node: cst.BaseExpression) -> bool:
    scope = facts.site(node).scope
    if type(node) is cst.Attribute:
        holder = facts.value(node.value).kind
        return holder is Kind.IMPORT or (holder is Kind.MODULE and is_set_once(facts, node))
    return type(node) is cst.Name and all(use.access is Access.READ for use in uses(facts, scope, node.value))


def uploaded(facts: Facts, call: Call) -> cst.BaseExpression | None:
    """What the call may send to a device: the receiver of a move, or the data of a tensor that is built there."""
    data = data_of(call)
    if data is None:
        return (
            call.receiver if is_upload(facts, call) and facts.value(call.receiver).place is not Place.DEVICE else None
        )
    is_placed = "device" in call.keywords or call.op == "new_tensor" or facts.value(call.node).place is Place.DEVICE
    return data if is_placed and on_device(facts, call.node) else None
