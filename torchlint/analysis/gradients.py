"""Where autograd is on, and which values are backpropagated."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis import conventions
from torchlint.analysis.calls import Call
from torchlint.analysis.facts import Facts, remembered
from torchlint.analysis.scopes import GradMode, Scope
from torchlint.analysis.sites import Loop, Site
from torchlint.analysis.steps import Pace, is_backward, is_optimizer_step, pace, reads_loader, trains
from torchlint.analysis.syntax import descendants, names_in, path
from torchlint.analysis.usage import Access, precedes, uses, uses_under
from torchlint.analysis.values import Grad, Kind
from torchlint.source.tree import children

_EVALUATION_HOOKS = (
    "validation_",
    "test_step",
    "predict_",
    "prediction_step",
    "on_validation",
    "on_test",
    "on_predict",
)


def records_graph(facts: Facts, site: Site) -> bool:
    """Whether autograd is on here, for all that this file shows."""
    if site.grad_mode is not GradMode.INHERITED:
        return site.grad_mode is GradMode.ON
    return _is_entered_with_grad(facts, site.scope)


@remembered(True)
def _is_entered_with_grad(facts: Facts, scope: Scope) -> bool:
    if scope.name.startswith(_EVALUATION_HOOKS) or _switches_grad_off(facts):
        return False
    return all(records_graph(facts, call.site) for call in facts.callers(scope))


@remembered()
def _switches_grad_off(facts: Facts) -> bool:
    return any(
        call.name == "set_grad_enabled"
        and type(facts.tree.parent(call.node)) is cst.Expr
        and facts.value(call.argument(0, "mode")).const is not True
        for call in facts.tables.calls.values()
    )


def takes_gradient(call: Call) -> bool:
    return is_backward(call) or call.qualified.startswith(("torch.autograd.", "torch.func."))


@remembered(False)
def differentiates(facts: Facts, scope: Scope) -> bool:
    """Whether the function, or one that it calls, takes a gradient or asks for one."""
    return any(
        (takes_gradient(call) and call.name != "Variable" and "profiler" not in call.qualified)
        or is_optimizer_step(facts, call)
        or call.name in ("requires_grad_", "retain_grad")
        or "requires_grad" in call.keywords
        or any(differentiates(facts, callee) for callee in call.callees)
        for call in facts.calls_in(scope)
    )


@remembered()
def _freezes_parameters(facts: Facts) -> bool:
    return any(
        node.attr.value in ("requires_grad", "requires_grad_", "freeze")
        and type(facts.tree.parent(node)) in (cst.AssignTarget, cst.Call)
        and not _asks_for_grad(facts, node)
        for node in facts.tree.of(cst.Attribute)
    )


def _asks_for_grad(facts: Facts, node: cst.Attribute) -> bool:
    call = facts.call(facts.tree.parent(node))
    if call is not None:
        return call.name == "requires_grad_" and facts.value(call.argument(1, "requires_grad")).const is not False
    return facts.value(node).const is True


@remembered()
def evaluated_with_grad(facts: Facts, scope: Scope) -> list[Call]:
    """For each model that the function puts in `eval()` mode, its first run with autograd on and nothing to use it."""
    calls = facts.calls_in(scope)
    if not any(call.name == "eval" and call.receiver is not None for call in calls):
        return []
    unknown_decorator = any(name not in ("builtins.staticmethod", "builtins.classmethod") for name in scope.decorators)
    if unknown_decorator or conventions.runs_per_step(scope) or _freezes_parameters(facts):
        return []
    found: list[Call] = []
    evaluating: set[str | None] = set()
    for call in sorted(calls, key=lambda call: facts.tree.last(call.node)):
        if call.name in ("eval", "train") and call.receiver is not None:
            models = _names_of_model(facts, call)
            evaluating = evaluating | models if call.name == "eval" else evaluating - models
        elif takes_gradient(call) and call.name != "Variable" and evaluating:
            return []
        elif (name := path(call.node.func)) in evaluating and records_graph(facts, call.site):
            evaluating.discard(name)
            found.append(call)
    trains_too = any(call.name == "train" for call in calls)
    callers = [call.site.scope for call in facts.callers(scope) if type(facts.tree.parent(call.node)) is not cst.Expr]
    if (differentiates(facts, scope) and not trains_too) or any(
        _is_trained_on(facts, scope, caller) for caller in callers
    ):
        return []
    return found


def _is_trained_on(facts: Facts, scope: Scope, caller: Scope) -> bool:
    result = scope.result.value
    return result is not None and result.grad is Grad.LIKELY and differentiates(facts, caller)


def _names_of_model(facts: Facts, call: Call) -> set[str | None]:
    """`net` of `net.cuda().eval()`, and the variable that the result is assigned to."""
    node = call.receiver
    while (inner := facts.call(node)) is not None and inner.receiver is not None:
        node = inner.receiver
    names = {path(node)}
    statement = facts.tree.statement(call.node)
    if type(statement) is cst.Assign:
        target = statement.targets[0].target
        pairs: list[tuple[cst.BaseExpression, cst.BaseExpression]] = [(target, statement.value)]
        if type(target) is cst.Tuple and type(statement.value) is cst.Tuple:
            pairs = [(a.value, b.value) for a, b in zip(target.elements, statement.value.elements, strict=False)]
        names |= {path(name) for name, value in pairs if facts.tree.contains(value, call.node)}
    return names - {None}


@remembered()
def backpropagated(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes whose values may reach a `backward` of this function."""
    roots = [call.node for call in facts.calls_in(scope) if takes_gradient(call)]
    return _feeding(facts, scope, roots)


@remembered()
def handed_on(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes that leave the function with their graph, in its result."""
    results = [node for node in facts.tree.under(scope.node) if type(node) in (cst.Return, cst.Yield)]
    return _feeding(facts, scope, results)


def outlives_step(facts: Facts, name: str, kept: cst.BaseExpression) -> bool:
    """Whether the total or list `name`, to which `kept` is added, lasts beyond the step and is no loss."""
    site = facts.site(kept)
    loop = next((loop for loop in site.loops() if pace(facts, loop) is Pace.STEP), None)
    if loop is None:
        lasts = name.startswith("self.") and (site.scope.name == "training_step" or trains(facts, site.scope))
    else:
        lasts = trains(facts, loop) or _is_evaluation_total(facts, loop, name)
    statement = facts.tree.statement(kept)
    # A total that only a logging interval clears still holds many steps.
    return lasts and not any(
        precedes(facts, reset, statement) or facts.site(reset).cooling is None
        for reset in _resets(facts, site.scope, loop, name)
    )


def _is_evaluation_total(facts: Facts, loop: Loop, name: str) -> bool:
    """With no `backward` in the loop, a total may also be a loss that the caller backpropagates."""
    scope = loop.site.scope
    if "." in name or not _takes_batches(facts, loop):
        return False
    return name not in handed_on(facts, scope) and not evaluated_with_grad(facts, scope)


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


def _feeding(facts: Facts, scope: Scope, roots: list[cst.CSTNode] | list[cst.Call]) -> set[str]:
    sources: dict[str, set[str]] = {}
    for node in facts.tree.under(scope.node):
        call = facts.call(node)
        if isinstance(node, (cst.Assign, cst.AugAssign, cst.AnnAssign, cst.For)):
            given = node.iter if isinstance(node, cst.For) else node.value
            targets = node.targets if isinstance(node, cst.Assign) else [node.target]
            for name in {name for target in targets for part in descendants(target) if (name := path(part))}:
                sources.setdefault(name, set()).update(_differentiable_paths(facts, given))
        elif call is not None and call.name in ("append", "extend") and (name := path(call.receiver)):
            sources.setdefault(name, set()).update(*(_differentiable_paths(facts, given) for given in call.args))
    found: set[str] = set()
    waiting = [name for root in roots for name in _differentiable_paths(facts, root)]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting += sources.get(name, ()) if name != "self" else ()
    return found


def _differentiable_paths(facts: Facts, node: cst.CSTNode | None) -> set[str]:
    """The paths in an expression through which a gradient could flow."""
    found: set[str] = set()
    stack = [] if node is None else [node]
    while stack:
        current = stack.pop()
        value = facts.value(current)
        if type(current) is not cst.Name and (value.grad is Grad.NO or value.kind in (Kind.NUMBER, Kind.STRING)):
            continue
        if name := path(current):
            found.add(name)
        stack += children(current)
    return found
