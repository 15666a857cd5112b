"""How long a total or a list lasts, and whether it is backpropagated."""

from __future__ import annotations

from functools import partial

import libcst as cst

from torchlint.project import questions
from torchlint.project.loops import Pace
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.bindings.sources import argument_for, sole_binding
from torchlint.semantic.bindings.uses import Access, uses, uses_under
from torchlint.semantic.effects.gradients import (
    evaluated_with_grad,
    may_be_differentiated_outside,
    may_carry_gradient,
    takes_gradient,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import (
    ask,
    call_does,
    number,
    pace,
    reads_loader,
    trains,
)
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, names_in, path
from torchlint.values import Grad

_KEEP_GRAPH = frozenset({"cpu", "to", "float", "double", "clone", "mean", "sum"})


@query(set())
def backpropagated(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes whose values may reach a `backward` of this function."""
    calls = facts.calls_in(scope)
    roots: list[cst.CSTNode] = [call.node for call in calls if takes_gradient(call)]
    roots += (
        given for call in calls if call_does(facts, call, Effects.TRAINS) for given in _differentiated(facts, call)
    )
    return feeding(facts, roots, partial(may_carry_gradient, facts))


def _differentiated(facts: Facts, call: Call) -> list[cst.BaseExpression]:
    """The arguments that a helper may backpropagate: all of them, if it is in another file."""
    if not call.callees:
        return [*call.args, *call.keywords.values()]
    taken = (
        argument_for(call, callee, parameter)
        for callee in call.callees
        for parameter in callee.parameters()
        if parameter.name.value in backpropagated(facts, callee)
    )
    return call.args if call.unpacks_args else list(filter(None, taken))


@query()
def handed_on(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes that leave the function with their graph, in its result."""
    results = [node for node in facts.tree.under(scope.node) if type(node) in (cst.Return, cst.Yield)]
    return feeding(facts, results, partial(may_carry_gradient, facts))


def outlives_step(facts: Facts, name: str, kept: cst.BaseExpression) -> bool:
    """Whether the total or list `name`, to which `kept` is added, lasts beyond the step and is no loss."""
    site = facts.site(kept)
    if site.scope.name == "forward" and "." not in name and name in handed_on(facts, site.scope):
        return False  # It is the model's output, even if a layer steps an optimizer of its own.
    loop = next((loop for loop in site.loops() if pace(facts, loop) is Pace.STEP), None)
    if loop is None:
        is_step = site.scope.name == "training_step" or trains(facts, site.scope)
        is_callers = any(parameter.name.value == name.partition(".")[0] for parameter in site.scope.parameters())
        lasts = (name.startswith("self.") and is_step) or (is_callers and is_given_loss(facts, kept))
    else:
        lasts = trains(facts, loop) or _is_evaluation_total(facts, loop, name)
    statement = facts.tree.statement(kept)
    # A total that only a logging interval clears still holds many steps.
    return lasts and not any(
        precedes(facts, reset, statement) or facts.site(reset).cooling is None
        for reset in _resets(facts, site.scope, loop, name)
    )


def is_given_loss(facts: Facts, kept: cst.BaseExpression) -> bool:
    """Whether it is made of a loss that a caller has backpropagated, and so is of no more use to autograd."""
    if type(kept) is cst.BinaryOperation:
        return is_given_loss(facts, kept.left) or is_given_loss(facts, kept.right)
    if (call := facts.call(kept)) is not None:
        return call.receiver is not None and call.name in _KEEP_GRAPH and is_given_loss(facts, call.receiver)
    scope = facts.site(kept).scope
    if type(kept) is not cst.Name or all(parameter.name.value != kept.value for parameter in scope.parameters()):
        return False
    is_as_given = type(facts.tree.parent(sole_binding(facts, kept) or kept)) is cst.Param
    return is_as_given and kept.value in ask(facts, questions.given_losses, number(facts, scope))


def _is_evaluation_total(facts: Facts, loop: Loop, name: str) -> bool:
    """With no `backward` in the loop, a total may also be a loss that the caller backpropagates."""
    scope = loop.site.scope
    if "." in name or not _takes_batches(facts, loop):
        return False
    return name not in handed_on(facts, scope) and not (_calls_eval(facts, scope) and evaluated_with_grad(facts, scope))


def _calls_eval(facts: Facts, scope: Scope) -> bool:
    return any(call.site.scope is scope for call in facts.calls_named(["eval"]))


@query()
def _takes_batches(facts: Facts, loop: Loop) -> bool:
    moved = {
        path(call.receiver) for call in facts.calls_in(loop) if (asked := facts.conversion(call.node)) and asked.uploads
    }
    return reads_loader(facts, loop) or bool(moved & names_in(loop.target))


@query()
def _resets(facts: Facts, scope: Scope, loop: Loop | None, name: str) -> list[cst.Assign]:
    found = uses(facts, scope, name) if loop is None else uses_under(facts, loop.node, name)
    statements = (facts.tree.statement(use.node) for use in found if use.access is Access.BIND)
    return [
        statement
        for statement in statements
        if type(statement) is cst.Assign and name not in map(path, descendants(statement.value))
    ]


def may_be_needed(facts: Facts, kept: cst.BaseExpression) -> bool:
    """Whether code beyond the function may backpropagate what it keeps."""
    return not _is_spent(facts, kept) and may_be_differentiated_outside(facts, kept)


def _is_spent(facts: Facts, kept: cst.BaseExpression) -> bool:
    """Whether its own step backpropagates it, which frees what another backward pass would need."""
    scope = facts.site(kept).scope
    for call in filter(takes_gradient, facts.calls_in(scope)):
        flags = (call.keywords.get(name) for name in ("retain_graph", "create_graph"))
        if any(flag is not None and facts.value(flag).const is not False for flag in flags):
            return False
    spent = backpropagated(facts, scope) | (handed_on(facts, scope) if scope.name == "training_step" else set())
    parts = [part for part in descendants(kept) if facts.value(part).grad is Grad.LIKELY and type(part) is cst.Name]
    runs_model = any(run is not None and run.runs_model for run in map(facts.call, descendants(kept)))
    return is_given_loss(facts, kept) or (not runs_model and any(path(part) in spent for part in parts))
