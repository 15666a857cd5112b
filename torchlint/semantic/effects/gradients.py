"""Where autograd is on, and which functions need it."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint.knowledge import layers, names, ops
from torchlint.project import questions
from torchlint.project.loops import Pace
from torchlint.project.summary import Effects, FunctionKind, GradMode
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call, feeding, later_reads
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.bindings.uses import Access, access_of, uses
from torchlint.semantic.bindings.variables import home, is_private, owner
from torchlint.semantic.effects.pairs import used_half
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, call_does, is_reached_elsewhere, number, pace, trains
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Site
from torchlint.semantic.summary.evidence import is_backward, is_optimizer_step
from torchlint.semantic.summary.function_kinds import function_kind
from torchlint.syntax.nodes import last_name, path
from torchlint.values import UNKNOWN, Grad, Kind, Role


def records_graph(facts: Facts, site: Site) -> bool:
    """Whether autograd is on here, for all that the project shows."""
    if site.grad_mode is not GradMode.INHERITED:
        return site.grad_mode is GradMode.ON
    return not _switches_grad_off(facts) and not ask(facts, questions.is_called_without_grad, number(facts, site.scope))


@query()
def _switches_grad_off(facts: Facts) -> bool:
    return any(
        call.name == "set_grad_enabled"
        and type(facts.tree.parent(call.node)) is cst.Expr
        and facts.value(call.argument(0, "mode")).const is not True
        for call in facts.tables.calls.values()
    )


def takes_gradient(call: Call) -> bool:
    return is_backward(call) or call.qualified.startswith(("torch.autograd.", "torch.func."))


@query(False)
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


@query()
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


@query()
def evaluated_with_grad(facts: Facts, scope: Scope) -> list[Call]:
    """For each model that the function puts in `eval()` mode, its first run with autograd on and nothing to use it."""
    calls = facts.calls_in(scope)
    has_eval = any(call.name == "eval" and call.receiver is not None for call in calls)
    runs = [] if has_eval else [call for call in calls if call.runs_model]
    if runs and _only_answers(facts, scope):
        # What is not seen to be a module may be a pipeline, which switches autograd off itself.
        modules = (run for run in runs if facts.value(run.node.func).kind is Kind.MODULE and _runs_weights(facts, run))
        return [run for run in modules if records_graph(facts, run.site)][:1]
    if not has_eval and not (runs and _only_infers(facts, scope)):
        return []
    if _has_unknown_decorator(scope) or conventions.runs_per_step(scope) or _freezes_parameters(facts):
        return []
    found = [run for run in runs if _is_wasted_run(facts, run) and records_graph(facts, run.site)][:1]
    evaluating: set[str | None] = set()
    for call in sorted(calls, key=lambda call: facts.tree.last(call.node)):
        if call.name in ("eval", "train") and call.receiver is not None:
            models = _names_of_model(facts, call)
            evaluating = evaluating | models if call.name == "eval" else evaluating - models
        elif takes_gradient(call) and call.name != "Variable" and evaluating:
            return []
        elif (name := _model_of(call)) in evaluating and records_graph(facts, call.site):
            evaluating.discard(name)
            found.append(call)
    trains_too = any(call.name == "train" for call in calls)
    callers = [call.site.scope for call in facts.callers(scope) if type(facts.tree.parent(call.node)) is not cst.Expr]
    if (differentiates(facts, scope) and not trains_too) or any(
        _is_trained_on(facts, scope, caller) for caller in callers
    ):
        return []
    return found


def may_carry_gradient(facts: Facts, node: cst.CSTNode) -> bool:
    value = facts.value(node)
    return type(node) is cst.Name or not (value.grad is Grad.NO or value.kind in (Kind.NUMBER, Kind.STRING))


@query(False)
def may_be_differentiated_outside(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the value leaves its function with its graph, for another file or for code that takes a gradient of it.

    It leaves in the result, in an argument that is edited, in an attribute or in a variable of the module.
    """
    scope = owner(facts, node)
    exits = [each for each in facts.tree.under(scope.node) if type(each) in (cst.Return, cst.Yield)]
    given = [parameter.name.value for parameter in scope.parameters()[scope.binds_first :]]
    filled = [use.node for name in given for use in uses(facts, scope, name) if use.access is Access.EDIT]
    if _goes_into(facts, node, exits) and (
        ask(facts, questions.is_result_used_elsewhere, number(facts, scope))
        or any(_may_be_differentiated(facts, call.node) for call in facts.callers(scope))
    ):
        return True
    if _goes_into(facts, node, filled) and (
        ask(facts, questions.is_used_elsewhere, number(facts, scope))
        or any(_is_filled_for(facts, call) for call in facts.callers(scope))
    ):
        return True
    for store in _lasting_stores(facts, scope):
        if _goes_into(facts, node, [store]):
            reads = (each for each in _namesakes(facts, store) if owner(facts, each) is not scope)
            is_exposed = type(store) is cst.Attribute or _home(facts, store) is facts.tables.definitions.module
            if is_exposed and is_reached_elsewhere(facts, last_name(store)):
                return True
            if any(_may_be_differentiated(facts, read) for read in reads):
                return True
    return False


def _may_be_differentiated(facts: Facts, node: cst.CSTNode) -> bool:
    calls = facts.calls_in(owner(facts, node))
    roots = [call.node for call in calls if takes_gradient(call) and call.name != "Variable"]
    roots += (call.node for call in calls if call_does(facts, call, Effects.TRAINS))
    return _goes_into(facts, node, roots) or may_be_differentiated_outside(facts, node)


def _is_filled_for(facts: Facts, call: Call) -> bool:
    """Whether the caller may take a gradient of what the call puts into its arguments."""
    scope, names = call.site.scope, filter(None, (path(argument.value) for argument in call.node.args))
    return any(_may_be_differentiated(facts, use.node) for name in names for use in uses(facts, scope, name))


def _goes_into(facts: Facts, node: cst.CSTNode, roots: Sequence[cst.CSTNode]) -> bool:
    met: set[int] = set()

    def follows(each: cst.CSTNode) -> bool:
        met.add(id(each))
        return may_carry_gradient(facts, each)

    feeding(facts, roots, follows)
    return id(node) in met


@query()
def _lasting_stores(facts: Facts, scope: Scope) -> list[cst.BaseExpression]:
    """A mention of each attribute, and of each variable that is not the function's alone, that it changes."""
    found: dict[str, cst.BaseExpression] = {}
    for node in facts.tree.under(scope.node):
        if isinstance(node, (cst.Name, cst.Attribute)) and (name := path(node)) and owner(facts, node) is scope:
            is_shared = name != "self" and (scope.parent is None or not is_private(facts, scope, name))
            lasts = "." in name or (is_shared and _home(facts, node) is not None)
            if lasts and access_of(facts, node)[0] is not Access.READ:
                found[name] = node
    return list(found.values())


def _namesakes(facts: Facts, store: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The mentions of the same variable, or of any attribute of the same name."""
    if type(store) is cst.Attribute:
        return [node for node in facts.tree.of(cst.Attribute) if node.attr.value == store.attr.value]
    scope = _home(facts, store)
    return [] if scope is None else [use.node for use in uses(facts, scope, last_name(store))]


def _home(facts: Facts, variable: cst.BaseExpression) -> Scope | None:
    name = last_name(variable)
    if any(item.name.value == name for each in facts.tree.of(cst.Global) for item in each.names):
        return facts.tables.definitions.module
    return home(facts, owner(facts, variable), name)


def _model_of(run: Call) -> str | None:
    return path(run.receiver if run.name == "forward" else run.node.func)


def _only_answers(facts: Facts, scope: Scope) -> bool:
    """Whether it handles a request and takes no gradient. Any decorator but its route may switch autograd off."""
    if scope.owner is not None or len(scope.decorators) != 1 or function_kind(facts, scope) is not FunctionKind.HANDLER:
        return False
    return not (differentiates(facts, scope) or trains(facts, scope) or _freezes_parameters(facts))


def _only_infers(facts: Facts, scope: Scope) -> bool:
    """Whether its callers switch to `eval()` for it, or its name says so and it returns no graph."""
    if scope.parent is None or conventions.runs_per_step(scope):
        return False
    result = scope.result.value or UNKNOWN
    keeps_graph = any(
        value.tensor_like and value.grad is not Grad.NO
        for value in (result, result.item or UNKNOWN, *(result.items or ()))
    )
    is_named = scope.name in names.INFERRING and not (keeps_graph and scope.owner is not None and scope.owner.is_module)
    if not (is_named or ask(facts, questions.is_called_in_eval, number(facts, scope))):
        return False
    return (
        not differentiates(facts, scope)
        and not trains(facts, scope)
        and not any(trains(facts, loop) for loop in facts.loops_in(scope))
    )


def _is_wasted_run(facts: Facts, run: Call) -> bool:
    """Outside a loop of steps, only a result that is seen to have no graph shows that no caller wants one."""
    if not _runs_weights(facts, run):
        return False
    if run.site.loop is not None:
        return pace(facts, run.site.loop) is Pace.STEP
    result = run.site.scope.result.value or UNKNOWN
    return result.kind in (Kind.NUMBER, Kind.ARRAY, Kind.STRING) or (result.tensor_like and result.grad is Grad.NO)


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


def runs_with_dropped_graph(facts: Facts, scope: Scope) -> list[Call]:
    """The runs of a model with autograd on whose results are all cut from their graph, by `detach` or by a read."""
    calls = facts.calls_in(scope)
    may_cut = (_cuts(call) or ops.RESULTS.get(call.op) is ops.Returns.PAIR for call in calls)
    if not any(may_cut) and scope not in _scopes_with_data(facts):
        return []  # Following each layer's result would cost much, for every `forward`.
    runs = [call for call in calls if _runs_weights(facts, call) and is_cut_off(facts, call.node)]
    if not runs or _has_unknown_decorator(scope) or _freezes_parameters(facts):
        return []
    # A lookup or a loss has no activations to speak of.
    runs = [run for run in runs if facts.value(run.node.func).text != "Embedding" and run.name not in names.LOSSES]
    return [run for run in runs if records_graph(facts, run.site)]


def _cuts(call: Call) -> bool:
    return call.name in ("detach", "item", "tolist") or ops.RESULTS.get(call.op) is ops.Returns.INDEX


@query()
def _scopes_with_data(facts: Facts) -> set[Scope]:
    return {facts.site(node).scope for node in facts.tree.of(cst.Attribute) if node.attr.value == "data"}


@query(False)
def is_cut_off(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the value is used, and every use of it ends in something that has no graph."""
    parent, pair = facts.tree.parent(node), facts.call(node)
    half = used_half(facts, pair) if pair is not None and ops.RESULTS.get(pair.op) is ops.Returns.PAIR else None
    if half is not None and not half.is_values:
        return True
    if type(parent) is cst.Assign:
        whole = parent.targets[0].target
        targets = plain_elements(whole) or [whole]
        if len(parent.targets) > 1 or any(type(target) is not cst.Name for target in targets):
            return False
        reads = [read for target in targets for read in later_reads(facts, target)]
        return bool(reads) and all(read is not None and is_cut_off(facts, read) for read in reads)
    call = consuming_call(facts, node)
    if call is not None:
        if _cuts(call):
            return True
        return call.op in ops.RESULTS and not takes_gradient(call) and is_cut_off(facts, call.node)
    if type(parent) is cst.Attribute and parent.attr.value == "data":
        return True
    passes_on = isinstance(parent, (cst.Attribute, cst.Subscript, cst.BinaryOperation, cst.UnaryOperation))
    return passes_on and parent is not None and is_cut_off(facts, parent)


def _has_unknown_decorator(scope: Scope) -> bool:
    return any(name not in ("builtins.staticmethod", "builtins.classmethod") for name in scope.decorators)


def _runs_weights(facts: Facts, run: Call) -> bool:
    layer = facts.value(run.node.func).text or "Module"
    has_weights = layer in layers.OPAQUE or layer.startswith(layers.WITH_STATE)
    return run.runs_model and has_weights and (facts.value(run.node).role is Role.OUTPUT or run.name == "forward")
