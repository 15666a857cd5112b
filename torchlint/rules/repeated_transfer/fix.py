"""TL304: the move goes in front of the loop, or a module's attribute becomes a buffer."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.text import string
from torchlint.fixing.proofs.callers import class_members
from torchlint.fixing.proofs.surroundings import is_seen_anywhere
from torchlint.fixing.recipes.hoisting import hoist
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.rules.repeated_transfer import can_be_buffer
from torchlint.semantic.bindings.sources import attribute_values
from torchlint.semantic.effects.transfers import Repeat, is_only_read, repeated_upload, viewed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import is_reached_elsewhere
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class
from torchlint.semantic.summary.traits import is_library_module_with_state
from torchlint.syntax.nodes import path
from torchlint.syntax.positions import Span

_AGAINST_BUFFERS = (Switch.HANDLES_BUFFERS, Switch.SHARDED_TENSORS)


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    repeat = repeated_upload(facts, call) if call is not None else None
    if call is None or repeat is None:
        return None
    return hoist(facts, call) if repeat is Repeat.IN_LOOP else _to_buffer(facts, call)


def _to_buffer(facts: Facts, move: Call) -> Rewrite | None:
    """The move stays, and does nothing once the module is on the GPU. So a module that was pickled still works."""
    tensor = move.receiver and viewed(facts, move.receiver)
    if type(tensor) is not cst.Attribute or not can_be_buffer(facts, tensor) or not is_only_read(facts, move.node):
        return None
    name, cls = tensor.attr.value, facts.value(tensor.value).const
    stored = attribute_values(facts).get(name, [])
    statement = facts.tree.parent(stored[0]) if len(stored) == 1 else None
    if type(statement) is not cst.Assign or [path(each.target) for each in statement.targets] != [f"self.{name}"]:
        return None
    if not isinstance(cls, Class) or not _is_ready(facts, cls, statement) or name.startswith("__"):
        return None
    if name in class_members(facts):
        return None  # `register_buffer` refuses a name that the class has.
    if is_reached_elsewhere(facts, name) or any(is_seen_anywhere(facts, each) for each in _AGAINST_BUFFERS):
        return None
    start, value = facts.source.positions.span(statement).start, facts.source.positions.outer_span(statement.value)
    edits = [
        Replacement(Span(start, value.start), f"self.register_buffer({string(facts, statement, name)}, "),
        Replacement(Span(value.end, value.end), ", persistent=False)"),
    ]
    assumed = ["the module is moved to the GPU as a whole"]
    return rewrite("Make it a buffer", edits, assumed, survives=Capture.COMPILE, drops_upload=True)


def _is_ready(facts: Facts, cls: Class, store: cst.Assign) -> bool:
    """Whether a plain module with weights, which therefore gets moved, has been initialised where it stores."""
    constructor = facts.site(store).scope
    if constructor is not cls.methods.get("__init__") or set(cls.base_names) != {"torch.nn.Module"}:
        return False
    calls = facts.calls_in(constructor)
    is_initialised = any(it.name == "__init__" and facts.tree.order(it.node) < facts.tree.order(store) for it in calls)
    has_weights = any(it.name == "Parameter" or is_library_module_with_state(facts, it) for it in calls)
    return is_initialised and has_weights
