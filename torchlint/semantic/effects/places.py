"""Whether a tensor is on the device."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.project.context import Level
from torchlint.queries import query
from torchlint.semantic.effects.type_tests import is_doubted
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import scope_heat
from torchlint.semantic.heat.project import holds_step_loop
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_backward
from torchlint.values import Kind, Place, Value


@query(False)
def works_on_host(facts: Facts, scope: Scope) -> bool:
    """Whether the function's tensors are on the host unless shown otherwise: it builds, loads or prepares."""
    if scope.parent is None or facts.converts_weights:
        return facts.converts_weights
    if conventions.is_in_data_class(scope) or scope.name == "__init__":
        return True
    in_model = scope.owner is not None and scope.owner.is_module
    if in_model and conventions.is_transform_file(facts.filename):
        return True
    if conventions.is_data_file(facts.filename) and not in_model and scope.name not in names.POST_PROCESSING:
        return True
    callers = facts.callers(scope)
    if scope_heat(facts, scope).level is Level.STEP and not (callers and conventions.is_transform_file(facts.filename)):
        return False
    if conventions.prepares_data(scope) or (
        conventions.loads_weights(scope) and not holds_step_loop(facts, scope, False)
    ):
        return True
    return bool(callers) and all(works_on_host(facts, call.site.scope) for call in callers)


def on_device(facts: Facts, node: cst.CSTNode | None) -> bool:
    """Whether the node is a tensor that is not known to be on the host."""
    value = facts.value(node)
    return node is not None and value.kind is Kind.TENSOR and may_be_on_device(facts, node, value)


def may_be_on_device(facts: Facts, node: cst.CSTNode, value: Value) -> bool:
    if value.place is Place.UNKNOWN:
        return not works_on_host(facts, facts.site(node).scope) and not is_doubted(facts, node)
    return value.place is Place.DEVICE


@query()
def uses_device(facts: Facts, scope: Scope) -> bool:
    """Whether the function is seen to run a model, or to put something on a device."""
    return any(
        call.runs_model or is_backward(call) or (call.op and facts.value(call.node).place is Place.DEVICE)
        for call in facts.calls_in(scope)
    )
