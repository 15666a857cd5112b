"""How long a total or a list lasts, and whether it is backpropagated."""

from __future__ import annotations

from functools import partial

import libcst as cst

from torchlint.answers import remembered
from torchlint.project.context import Level
from torchlint.project.steps import Pace
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.uses import Access, uses, uses_under
from torchlint.semantic.effects.gradients import evaluated_with_grad, takes_gradient
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_called_through, is_in_training, scope_heat
from torchlint.semantic.heat.steps import (
    pace,
    reads_loader,
    trains,
)
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.model.values import Grad, Kind
from torchlint.syntax.nodes import descendants, last_name, names_in, path


@remembered()
def backpropagated(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes whose values may reach a `backward` of this function."""
    roots = [call.node for call in facts.calls_in(scope) if takes_gradient(call)]
    return feeding(facts, roots, partial(_may_carry_gradient, facts))


@remembered()
def handed_on(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes that leave the function with their graph, in its result."""
    results = [node for node in facts.tree.under(scope.node) if type(node) in (cst.Return, cst.Yield)]
    return feeding(facts, results, partial(_may_carry_gradient, facts))


def outlives_step(facts: Facts, name: str, kept: cst.BaseExpression) -> bool:
    """Whether the total or list `name`, to which `kept` is added, lasts beyond the step and is no loss."""
    site = facts.site(kept)
    loop = next((loop for loop in site.loops() if pace(facts, loop) is Pace.STEP), None)
    if loop is None:
        is_step = site.scope.name == "training_step" or trains(facts, site.scope)
        lasts = name.startswith("self.") and (is_step or _is_meter(facts, site.scope, kept))
    else:
        lasts = trains(facts, loop) or _is_evaluation_total(facts, loop, name)
    statement = facts.tree.statement(kept)
    # A total that only a logging interval clears still holds many steps.
    return lasts and not any(
        precedes(facts, reset, statement) or facts.site(reset).cooling is None
        for reset in _resets(facts, site.scope, loop, name)
    )


def _is_meter(facts: Facts, scope: Scope, kept: cst.BaseExpression) -> bool:
    """Whether a method that is no model's keeps an argument, for a loop that backpropagates on every pass anyway."""
    if scope.owner is None or scope.owner.is_module or any(call.runs_model for call in facts.calls_in(scope)):
        return False
    is_given = any(parameter.name.value in names_in(kept) for parameter in scope.parameters()[1:])
    hot = heat(facts, kept)
    is_used = any(takes_gradient(call) for method in scope.owner.methods.values() for call in facts.calls_in(method))
    return (
        is_given
        and not is_used
        and is_called_through(facts, hot)
        and is_in_training(facts, hot)
        and not _is_cleared(facts, scope)
    )


def _is_cleared(facts: Facts, scope: Scope) -> bool:
    """Whether a step also calls another method of the class, which may take the total and start it afresh."""
    others = (method for method in scope.owner.methods.values() if method is not scope) if scope.owner else ()
    return any(
        scope_heat(facts, method).level is Level.STEP
        and is_called_through(facts, scope_heat(facts, method))
        and any(
            type(node) is cst.AssignTarget or last_name(node) in ("clear", "pop")
            for node in facts.tree.under(method.node)
        )
        for method in others
    )


def _is_evaluation_total(facts: Facts, loop: Loop, name: str) -> bool:
    """With no `backward` in the loop, a total may also be a loss that the caller backpropagates."""
    scope = loop.site.scope
    if "." in name or not _takes_batches(facts, loop):
        return False
    return name not in handed_on(facts, scope) and not (_calls_eval(facts, scope) and evaluated_with_grad(facts, scope))


def _calls_eval(facts: Facts, scope: Scope) -> bool:
    return any(call.site.scope is scope for call in facts.calls_named(["eval"]))


@remembered()
def _takes_batches(facts: Facts, loop: Loop) -> bool:
    moved = {
        path(call.receiver) for call in facts.calls_in(loop) if (asked := facts.conversion(call.node)) and asked.uploads
    }
    return reads_loader(facts, loop) or bool(moved & names_in(loop.target))


@remembered()
def _resets(facts: Facts, scope: Scope, loop: Loop | None, name: str) -> list[cst.Assign]:
    found = uses(facts, scope, name) if loop is None else uses_under(facts, loop.node, name)
    statements = (facts.tree.statement(use.node) for use in found if use.access is Access.BIND)
    return [
        statement
        for statement in statements
        if type(statement) is cst.Assign and name not in map(path, descendants(statement.value))
    ]


def _may_carry_gradient(facts: Facts, node: cst.CSTNode) -> bool:
    value = facts.value(node)
    return type(node) is cst.Name or not (value.grad is Grad.NO or value.kind in (Kind.NUMBER, Kind.STRING))
