"""TL502: `@torch.no_grad()` on a function that only evaluates, or else a `with` block around the run."""

from __future__ import annotations

from itertools import takewhile

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import indentation, put_under
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.effects import holds
from torchlint.fixing.proofs.surroundings import is_seen_anywhere, is_seen_elsewhere
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import containers, names, ops
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.bindings.uses import Access, access_of, uses
from torchlint.semantic.effects.gradients import (
    differentiates,
    evaluated_with_grad,
    is_cut_off,
    may_be_differentiated_outside,
    runs_with_dropped_graph,
)
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import trains
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import names_in, path
from torchlint.syntax.positions import Span
from torchlint.values import Grad, Kind

_ASSUMED = "no gradient is taken of what the model computes or keeps here"
_LIBRARIES = ("builtins.", "torch.", "numpy.", "tqdm.")
_DEFERRED = (cst.Lambda, cst.GeneratorExp, cst.Yield, cst.Await, cst.NamedExpr)


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    run, torch = facts.call(node), spell(facts, node, "torch")
    if run is None or torch is None or torch.imports or _may_need_graph(facts, run):
        return None  # Without an import of torch, the model may be another framework's.
    has_fast_path = is_seen_anywhere(facts, Switch.BUILDS_FAST_ATTENTION)
    if has_fast_path and is_seen_anywhere(facts, Switch.MASKS_ATTENTION):
        return None  # That path zeroes padded positions, takes a bias for a mask, and gives NaN for a padded row.
    scope, context = run.site.scope, f"{torch.name}.no_grad()"
    is_evaluated = run in evaluated_with_grad(facts, scope)
    if is_evaluated and _only_evaluates(facts, scope) and _is_visible_at_definition(facts, scope, torch.name):
        edit = _decorator(facts, scope, context)
    elif _is_alone(facts, run) and not (is_evaluated and differentiates(facts, scope)):
        block = _with_neighbours(facts, run)
        edit = put_under(facts, block[0], block[-1], [f"with {context}:"])
    else:
        return None
    assumed = [_ASSUMED, *["torch's attention layers get no mask"] * has_fast_path]
    return edit and rewrite("Run it under `no_grad`", [edit], assumed, survives=Capture.COMPILE)


def _may_need_graph(facts: Facts, run: Call) -> bool:
    """A model may differentiate inside, and a hook may take its activations."""
    if any(call.name in names.HOOK_REGISTRARS for call in facts.tables.calls.values()):
        return True
    methods = facts.tables.definitions.functions.values()
    if is_seen_elsewhere(facts, Switch.DIFFERENTIATES_IN_CLASS) or any(differentiates(facts, it) for it in run.callees):
        return True
    if any(it.name == "forward" and differentiates(facts, it) for it in methods):
        return True
    trains_too = differentiates(facts, run.site.scope) or run not in evaluated_with_grad(facts, run.site.scope)
    if trains_too and any(
        _keeps_tensors(facts, it) for it in run.callees or (it for it in methods if it.name == "forward")
    ):
        return True
    # Autocast keeps the weights that it has cast, and a later run would get them with no graph.
    return trains_too and is_seen_anywhere(facts, Switch.AUTOCASTS) and not _has_left_autocast(facts, run)


@query(False)
def _keeps_tensors(facts: Facts, scope: Scope) -> bool:
    """Whether it leaves something in an attribute or an argument, as a recurrent state or an auxiliary loss."""
    given = [each.name.value for each in scope.parameters()]
    edits = (use.node for name in given for use in uses(facts, scope, name) if use.access is Access.EDIT)
    statements = (facts.tree.statement(each) for each in edits if facts.value(each).kind is not Kind.TENSOR)
    if any(not _has_no_graph(facts, getattr(each, "value", None)) for each in statements):
        return True
    return any(_keeps_tensors(facts, callee) for call in facts.calls_in(scope) for callee in call.callees)


def _has_left_autocast(facts: Facts, run: Call) -> bool:
    """Whether the function takes the gradient itself, and the run stands in no `with` block."""
    scope = run.site.scope
    is_free = not scope.decorators and facts.tree.enclosing(run.node, cst.With) is None
    return is_free and any(call.op == "backward" for call in facts.calls_in(scope))


def _only_evaluates(facts: Facts, scope: Scope) -> bool:
    """Whether nothing in the function can want a graph. What is handed the model or its input may be an attack."""
    function, calls = scope.node, facts.calls_in(scope)
    if type(function) is not cst.FunctionDef or function.asynchronous or scope.decorators:
        return False
    if differentiates(facts, scope) or trains(facts, scope) or holds(facts, function.body, cst.FunctionDef):
        return False
    runs = [call for call in calls if call.runs_model]
    models = {path(run.receiver if run.name == "forward" else run.node.func) for run in runs} - {None}
    given = (each.value for call in calls if not call.qualified.startswith("builtins.") for each in call.node.args)
    if any(path(each) in (*models, "self") or facts.value(each).kind is Kind.MODULE for each in given):
        return False
    if any(
        call.receiver is not None and path(call.receiver) == "self" and not call.callees
        for call in calls
        if not call.runs_model
    ):
        return False
    inputs = feeding(facts, [each for run in runs for each in run.node.args], lambda _: True)
    loops = {run.site.loop for run in runs}
    # A function of one batch may be part of a training step, and anything else that it is given may have a graph.
    others = {each.name.value for each in scope.parameters()} - {"self", *models, *inputs}
    if (None in loops and others) or _computes_with_given_tensor(facts, scope, runs):
        return False
    unseen = (call for call in calls if call.site.loop in loops and _is_unseen(call) and call not in runs)
    if len(models) > 1 or any(
        inputs.intersection(names_in(each)) - {"self"} for call in unseen for each in call.node.args
    ):
        return False
    values = [each.value for each in facts.tree.under(function) if type(each) is cst.Return and each.value]
    leaving = [*(run.node for run in runs), *(it for it in values if facts.value(it).grad is Grad.LIKELY)]
    return not any(may_be_differentiated_outside(facts, each) for each in leaving)


def _computes_with_given_tensor(facts: Facts, scope: Scope, runs: list[Call]) -> bool:
    """Whether a tensor from the caller, which may have a graph, is used other than as the model's input."""
    tree, given = facts.tree, {each.name.value for each in scope.parameters()}
    operands = [each for call in facts.calls_in(scope) if call.op for each in call.operands]
    operands += (
        side for it in tree.under(scope.node) if type(it) is cst.BinaryOperation for side in (it.left, it.right)
    )
    held = (it for it in operands if isinstance(it, (cst.Name, cst.Attribute, cst.Subscript)) and given & names_in(it))
    tensors = (it for it in held if facts.value(it).tensor_like and not needs_no_grad(facts, it))
    return any(not any(tree.contains(run.node, it) for run in runs) for it in tensors)


def _is_unseen(call: Call) -> bool:
    return not (
        call.op or call.qualified.startswith(_LIBRARIES) or call.name in (*ops.METHODS, *containers.EDITS, "format")
    )


def _is_visible_at_definition(facts: Facts, scope: Scope, torch: str) -> bool:
    """A decorator runs as the file is imported."""
    lines = takewhile(lambda line: not facts.tree.contains(line, scope.node), facts.tree.module.body)
    imports = (it for line in lines if type(line) is cst.SimpleStatementLine for it in line.body)
    aliases = (alias for it in imports if type(it) is cst.Import for alias in it.names)
    return any((alias.evaluated_alias or alias.evaluated_name.partition(".")[0]) == torch for alias in aliases)


def _decorator(facts: Facts, scope: Scope, context: str) -> Replacement | None:
    start = facts.source.positions.span(scope.node).start
    indent = indentation(facts, start)
    return None if indent is None else Replacement(Span(start, start), f"@{context}\n{indent}")


def _is_alone(facts: Facts, run: Call) -> bool:
    """Whether its statement computes nothing that needs a graph."""
    tree, statement = facts.tree, facts.tree.statement(run.node)
    if not isinstance(statement, (cst.Assign, cst.Return, cst.Expr)) or statement.value is None:
        return False
    if holds(facts, statement, *_DEFERRED) or not tree.contains(statement.value, run.node):
        return False
    # Under `no_grad`, a store into a tensor would escape its graph.
    targets = [each.target for each in statement.targets] if type(statement) is cst.Assign else []
    if any(type(part) is cst.Subscript for target in targets for part in tree.under(target)):
        return False
    named = (part for part in tree.under(statement.value) if type(part) is cst.Name)
    if any(access_of(facts, part)[0] is not Access.READ for part in named):
        return False
    others = [call for it in tree.under(statement.value) if (call := facts.call(it)) and call is not run]
    runs = runs_with_dropped_graph(facts, run.site.scope)
    is_plain = all(call.op or call.runs_model or call.qualified.startswith("builtins.") for call in others)
    if type(statement) is cst.Assign and run in runs and is_plain and is_cut_off(facts, statement.value):
        return not any(call.runs_model and _may_need_graph(facts, call) for call in others)
    return _is_one_chain(facts, run, statement.value, others)


def _is_one_chain(facts: Facts, run: Call, whole: cst.BaseExpression, others: list[Call]) -> bool:
    tree = facts.tree
    if any(_is_unseen(call) and tree.contains(run.node, call.node) for call in others):
        return False
    node: cst.CSTNode = run.node
    while node is not whole and (parent := tree.parent(node)) is not None:
        if not all(_has_no_graph(facts, each) for each in _beside(parent, node)):
            return False
        node = parent
    return True


def _beside(parent: cst.CSTNode, node: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The other operands of a method or an operator. None stands for any other use."""
    if type(parent) is cst.Attribute:
        return []
    if type(parent) is cst.Call and parent.func is node:
        return [each.value for each in parent.args]
    if type(parent) is cst.Subscript and parent.value is node:
        return []
    if type(parent) is cst.BinaryOperation:
        return [parent.right if parent.left is node else parent.left]
    return [None]


def _has_no_graph(facts: Facts, node: cst.CSTNode | None) -> bool:
    value = facts.value(node)
    return value.grad is Grad.NO or value.kind in (Kind.NUMBER, Kind.STRING, Kind.DTYPE, Kind.DEVICE)


def _with_neighbours(facts: Facts, run: Call) -> list[cst.CSTNode]:
    """Its statement and those of the like runs right beside it, which share the block."""
    tree, statement = facts.tree, facts.tree.statement(run.node)
    others = runs_with_dropped_graph(facts, run.site.scope)
    alike = [it for it in others if it.name != "generate" and _is_alone(facts, it) and not _may_need_graph(facts, it)]
    by_line = {tree.parent(each): each for each in (tree.statement(it.node) for it in (run, *alike))}
    line = tree.parent(statement)
    block = line and tree.parent(line)
    if type(line) is not cst.SimpleStatementLine or not isinstance(block, (cst.IndentedBlock, cst.Module)):
        return [statement]
    lines = list(block.body)
    first = last = lines.index(line)
    while first and lines[first - 1] in by_line and not getattr(lines[first], "leading_lines", ()):
        first -= 1
    while last + 1 < len(lines) and lines[last + 1] in by_line and not getattr(lines[last + 1], "leading_lines", ()):
        last += 1
    return [by_line[each] for each in lines[first : last + 1]]
