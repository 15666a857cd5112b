"""Whether a tensor is on the device."""

from __future__ import annotations

import libcst as cst

from torchlint.project.context import Level
from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_called_through, scope_heat
from torchlint.semantic.heat.project import holds_step_loop, trains
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_backward
from torchlint.values import Kind, Place, Value


@query(False)
def works_on_host(facts: Facts, scope: Scope) -> bool:
    """Whether the function's tensors are on the host unless shown otherwise: it builds, loads or prepares.

    Names say so, and only where nothing speaks against them: the `hot` setting, training, a loop of steps, or a step
    that calls the function with tensors.
    """
    if scope.parent is None or conventions.is_set_hot(scope, facts.options):
        return _builds_module(facts, scope)
    callers, own = facts.callers(scope), scope_heat(facts, scope)
    is_among_host_code = _is_among_host_code(scope, facts.filename)
    if own.level is Level.STEP:
        steps = [call for call in callers if heat(facts, call.node).level is Level.STEP]
        if steps and all(works_on_host(facts, call.site.scope) for call in steps):
            return True
        is_called = steps or is_called_through(facts, own) or conventions.is_compiled(scope)
        if not is_among_host_code or (is_called and _takes_tensors(facts, scope)):
            return False
    is_named = is_among_host_code or conventions.prepares_data(scope) or conventions.loads_weights(scope)
    if is_named or (callers and all(works_on_host(facts, call.site.scope) for call in callers)):
        return not trains(facts, scope) and not holds_step_loop(facts, scope, False)
    return False


@query(False)
def _builds_module(facts: Facts, scope: Scope) -> bool:
    """Whether it is a module's constructor, or a private helper of those. However hot, it runs before the move."""
    if scope.name == "__init__":
        is_module = scope.owner is not None and scope.owner.is_module
        return is_module and not trains(facts, scope) and not holds_step_loop(facts, scope, False)
    callers = facts.callers(scope) if scope.is_private else []
    return bool(callers) and all(_builds_module(facts, call.site.scope) for call in callers)


def _is_among_host_code(scope: Scope, filename: str) -> bool:
    """Whether it is a constructor, or its class or its file is named for an input pipeline."""
    is_in_model = scope.owner is not None and scope.owner.is_module
    is_in_pipeline = conventions.is_in_data_class(scope) or (conventions.is_data_file(filename) and not is_in_model)
    return scope.name == "__init__" or is_in_pipeline


def _takes_tensors(facts: Facts, scope: Scope) -> bool:
    """Whether a parameter holds a tensor, or a container of them, that is not known to be on the host."""
    given = [facts.value(parameter.name) for parameter in scope.parameters()]
    held = [value.item for value in given if value.kind in (Kind.SEQUENCE, Kind.MAPPING) and value.item is not None]
    return any(value.tensor_like and value.place is not Place.HOST for value in (*given, *held))


def on_device(facts: Facts, node: cst.CSTNode | None) -> bool:
    """Whether the node is a tensor that is not known to be on the host."""
    value = facts.value(node)
    return node is not None and value.kind is Kind.TENSOR and may_be_on_device(facts, node, value)


def may_be_on_device(facts: Facts, node: cst.CSTNode, value: Value) -> bool:
    if value.place is Place.UNKNOWN:
        return not works_on_host(facts, facts.site(node).scope)
    return value.place is Place.DEVICE


@query()
def uses_device(facts: Facts, scope: Scope) -> bool:
    """Whether the function is seen to run a model, or to put something on a device."""
    return any(
        call.runs_model or is_backward(call) or (call.op and facts.value(call.node).place is Place.DEVICE)
        for call in facts.calls_in(scope)
    )
