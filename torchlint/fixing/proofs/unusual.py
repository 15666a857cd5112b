"""The tensors and arrays that lack some ops: sparse, quantised, sharded, wrapped and masked ones, and objects."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.files.lexing import without_prose
from torchlint.fixing.proofs.ancestry import ancestry, is_ancestry_whole
from torchlint.fixing.proofs.callers import are_all_arguments_seen, stores_of
from torchlint.fixing.proofs.kinds import is_tensor, is_torch_layer
from torchlint.fixing.proofs.surroundings import is_seen_elsewhere, is_whole_project
from torchlint.knowledge.switches import UNUSUAL, Switch
from torchlint.queries import query
from torchlint.semantic.bindings.sources import given
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.sparse import keeps_sparse_tensors
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import own_switches
from torchlint.semantic.model.scopes import Class
from torchlint.values import Kind, Role

_ARRAYS = (Switch.MASKED_ARRAYS, Switch.OBJECT_ARRAYS)
_LIBRARIES = ("builtins.", "numpy.", "math.", "random.")
_HOLD_NO_TENSOR = (Kind.NUMBER, Kind.DEVICE, Kind.STRING, Kind.DTYPE, Kind.FUNCTION)


def is_seen_unusual(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it may come from code of this file that deals in such values."""
    patterns = [switch.value for switch in UNUSUAL if switch.name in own_switches(facts)]
    if not patterns:
        return False
    behind = ancestry(facts, node)
    if Switch.SHARDED_TENSORS.value in patterns and comes_from_state(facts, node):
        return True  # A model is sharded in place, wherever that is done.
    classes = (facts.value(part).const for part in behind)
    if any(isinstance(cls, Class) and "torch.Tensor" in cls.base_names for cls in classes):
        return True
    # What a function is handed to, such as `vmap`, may wrap its arguments.
    scopes = {owner(facts, part) for part in behind if type(facts.tree.parent(part)) is cst.Param}
    parts = [*behind, *(call.node for scope in scopes for call in facts.callers(scope) if scope in call.handed)]
    places = {facts.tree.enclosing(part, cst.FunctionDef) or facts.tree.statement(part) for part in parts}
    return any(_shows(facts, place, "|".join(patterns)) for place in places)


@query()
def _shows(facts: Facts, place: cst.CSTNode, pattern: str) -> bool:
    return re.search(pattern, without_prose(facts.source.code(place))) is not None


def unusual_kinds(facts: Facts, node: cst.BaseExpression) -> list[Switch]:
    """The kinds that the project shows, and that may get to the node."""
    kinds = [kind for kind in UNUSUAL if is_seen_elsewhere(facts, kind) or _leaves_its_function(facts, kind)]
    kinds = [kind for kind in kinds if kind not in _ARRAYS or not is_tensor(facts, node)]
    return kinds if kinds and is_given(facts, node) else []


def _leaves_its_function(facts: Facts, kind: Switch) -> bool:
    return kind.name in own_switches(facts) and not (kind is Switch.SPARSE_TENSORS and keeps_sparse_tensors(facts))


def is_given(facts: Facts, node: cst.BaseExpression) -> bool:
    """False if the node is shown to be made of plain tensors and arrays alone."""
    return not is_ancestry_whole(facts, node) or any(_is_from_outside(facts, part) for part in ancestry(facts, node))


def _is_from_outside(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node's value is made by code that its `ancestry` does not hold."""
    parent, call, value = facts.tree.parent(node), facts.call(node), facts.value(node)
    if value.kind in _HOLD_NO_TENSOR or isinstance(value.const, Class):
        return False
    if type(parent) is cst.Param and parent.name is node:
        return not (given(facts, parent.name)[1] or are_all_arguments_seen(facts, parent))
    if call is not None and call.runs_model and not call.callees:
        return not is_torch_layer(facts, call.node.func)
    if call is not None and call.callees:
        return call.receiver is not None and not is_whole_project(facts)
    if call is not None:
        return not (call.op or call.qualified.startswith(_LIBRARIES) or value.kind is Kind.MODULE)
    if value.kind is Kind.IMPORT:
        return not f"{value.text}.".startswith(("torch.", *_LIBRARIES))
    is_field = type(node) is cst.Attribute and facts.value(node.value).kind in (Kind.MODULE, Kind.INSTANCE)
    return type(node) is cst.Attribute and is_field and stores_of(facts, node) is None


def comes_from_state(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is computed from parameters or their gradients, which a launcher's config alone may shard."""
    return any(
        facts.value(part).role is Role.STATE or (type(part) is cst.Attribute and part.attr.value == "grad")
        for part in ancestry(facts, node)
    )
