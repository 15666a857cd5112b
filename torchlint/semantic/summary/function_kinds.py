"""What a function's name, class, decorators and file say of how often it runs."""

from __future__ import annotations

from torchlint.project.summary import FunctionKind
from torchlint.semantic.facts import Facts
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Scope


def function_kind(facts: Facts, scope: Scope) -> FunctionKind:
    if scope.parent is None:
        return FunctionKind.NEVER if facts.is_test_file else FunctionKind.PLAIN
    if conventions.matches(scope, facts.options.cold):
        return FunctionKind.NEVER
    if conventions.matches(scope, facts.options.hot):
        return FunctionKind.HOOK
    if facts.is_in_test(scope) or conventions.is_debugging(scope, facts.filename):
        return FunctionKind.NEVER
    if conventions.runs_once(scope) or conventions.is_in_data_class(scope) or facts.converts_weights:
        return FunctionKind.ONCE
    if conventions.runs_per_step(scope):
        return FunctionKind.HOOK if conventions.is_hook(scope) else FunctionKind.STEP
    if conventions.may_compute(scope) or conventions.prepares_data(scope):
        return FunctionKind.COMPUTES
    return (
        FunctionKind.SET_UP if conventions.is_set_up(scope) or conventions.loads_weights(scope) else FunctionKind.PLAIN
    )
