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
    if conventions.runs_once(scope):
        return FunctionKind.ONCE
    if conventions.is_hook(scope):
        return FunctionKind.HOOK
    return _by_name(scope, facts.filename)


def _by_name(scope: Scope, filename: str) -> FunctionKind:
    """None of these kinds keeps a loop of steps from being hot, or a step from heating what it calls."""
    is_set_up = conventions.is_set_up(scope) or conventions.loads_weights(scope)
    if scope.name.lower() in names.DEBUGGING:
        return FunctionKind.SET_UP
    is_aside = conventions.is_debugging(scope, filename) or conventions.is_conversion_file(filename)
    if is_aside or conventions.is_in_data_class(scope):
        return FunctionKind.SET_UP if is_set_up else FunctionKind.COMPUTES
    if conventions.runs_per_step(scope):
        return FunctionKind.STEP
    if conventions.may_compute(scope) or conventions.prepares_data(scope):
        return FunctionKind.COMPUTES
    return FunctionKind.SET_UP if is_set_up else FunctionKind.PLAIN
