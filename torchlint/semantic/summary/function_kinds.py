"""What a function's name, class, decorators and file say of how often it runs."""

from __future__ import annotations

from torchlint.knowledge import names
from torchlint.project.summary import FunctionKind
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.facts import Facts
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import graph_captures


def function_kind(facts: Facts, scope: Scope) -> FunctionKind:
    """The settings come first, then what Python or a framework is known to do, and names last."""
    if scope.parent is None:
        return FunctionKind.NEVER if facts.is_test_file else FunctionKind.PLAIN
    if conventions.is_set_cold(scope, facts.options):
        return FunctionKind.NEVER
    if conventions.is_set_hot(scope, facts.options):
        return FunctionKind.HOOK
    if facts.is_in_test(scope):
        return FunctionKind.NEVER
    if any(decorator in names.CACHES for decorator in scope.decorators):
        return FunctionKind.CACHED
    if scope.name in names.CONSTRUCTORS:
        return FunctionKind.CONSTRUCTOR
    if conventions.is_hook(scope):
        return FunctionKind.HOOK
    kind = _by_name(scope, facts.filename)
    if kind is not FunctionKind.SET_UP and _handles_requests(facts, scope):
        return FunctionKind.HANDLER
    return FunctionKind.SET_UP if kind is FunctionKind.PLAIN and _captures_or_plots(facts, scope) else kind


def _handles_requests(facts: Facts, scope: Scope) -> bool:
    if (owner := scope.owner) is not None:
        decorators = (facts.call(each.decorator) or facts.value(each.decorator) for each in owner.node.decorators)
        marks = (each.qualified if isinstance(each, Call) else each.text for each in decorators)
        if any(f"{name}.{scope.name}" in names.HANDLER_CLASSES for name in (owner.name, *owner.base_names, *marks)):
            return True
    routes = (facts.call(each.decorator) for each in getattr(scope.node, "decorators", ()))
    return any(name in names.HANDLER_DECORATORS for name in scope.decorators) or any(map(_is_route, routes))


def _is_route(call: Call | None) -> bool:
    return call is not None and call.name in names.ROUTES and bool(call.args or "path" in call.keywords)


def _captures_or_plots(facts: Facts, scope: Scope) -> bool:
    """Whether every run of it captures a CUDA graph, or it plots and runs no model."""
    if any(is_unconditional(facts, call.node) for call in graph_captures(facts).get(scope, ())):
        return True
    if facts.tables.imported.isdisjoint(("matplotlib", "seaborn")):
        return False
    calls = facts.calls_in(scope)
    plots = (call for call in calls if call.qualified in names.PLOTTING and is_unconditional(facts, call.node))
    return any(plots) and not any(call.runs_model for call in calls)


def _by_name(scope: Scope, filename: str) -> FunctionKind:
    """None of these kinds keeps a loop of steps from being hot, or a step from heating what it calls."""
    if scope.name.lower() in names.DEBUGGING:
        return FunctionKind.SET_UP
    is_aside = conventions.is_debugging(scope, filename) or conventions.is_in_data_class(scope)
    if conventions.runs_per_step(scope) and not is_aside:
        return FunctionKind.STEP
    if scope.name in names.SET_UP or scope.name in names.WARM_UP or conventions.loads_weights(scope):
        return FunctionKind.SET_UP
    is_preparing = is_aside or scope.name in names.COMPUTING or conventions.prepares_data(scope)
    return FunctionKind.COMPUTES if is_preparing else FunctionKind.PLAIN
