"""What a function's name, class, decorators and file say of how often it runs."""

from __future__ import annotations

from torchlint.knowledge import names
from torchlint.project.summary import FunctionKind
from torchlint.semantic.facts import Facts
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Scope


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
    return _by_name(scope, facts.filename)


def _by_name(scope: Scope, filename: str) -> FunctionKind:
    """None of these kinds keeps a loop of steps from being hot, or a step from heating what it calls."""
    if scope.name.lower() in names.DEBUGGING:
        return FunctionKind.SET_UP
    is_aside = conventions.is_debugging(scope, filename) or conventions.is_in_data_class(scope)
    if conventions.runs_per_step(scope) and not is_aside:
        return FunctionKind.STEP
    if scope.name in names.SET_UP or conventions.loads_weights(scope):
        return FunctionKind.SET_UP
    is_preparing = is_aside or scope.name in names.COMPUTING or conventions.prepares_data(scope)
    return FunctionKind.COMPUTES if is_preparing else FunctionKind.PLAIN
