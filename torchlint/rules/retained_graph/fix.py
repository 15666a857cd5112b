"""TL501: keeps the value without its graph."""

from __future__ import annotations

from functools import partial

import libcst as cst

from torchlint.fixing.editing.text import replace, written
from torchlint.fixing.proofs.edits import ONLY_LOOK
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.queries import query
from torchlint.rules.retained_graph.lifetimes import backpropagated, handed_on, is_given_loss
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.bindings.variables import is_private
from torchlint.semantic.effects.gradients import may_carry_gradient
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import descendants, path
from torchlint.values import Kind


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    assert isinstance(node, cst.BaseExpression)
    store, is_total = _store(facts, node)
    while type(store) is cst.Subscript:
        store = store.value
    name = path(store)
    # Other callers may give a meter Python numbers.
    if name is None or is_given_loss(facts, node) or _may_need_graph(facts, facts.site(node).scope, name):
        return None
    # A model may give a tuple, which a list takes and a total does not.
    if not (is_likely_tensor(facts, node) if is_total else facts.value(node).kind is Kind.TENSOR):
        return None
    edit = replace(facts, node, written(facts, node).then(".detach()"))
    return rewrite("Detach it", [edit], [f"no other code takes a gradient through `{name}`"], survives=Capture.ANY)


def _store(facts: Facts, kept: cst.BaseExpression) -> tuple[cst.BaseExpression | None, bool]:
    """Where the value goes, and whether it is added up there."""
    parent, statement = facts.tree.parent(kept), facts.tree.statement(kept)
    if type(parent) is cst.Arg:
        call = facts.call(facts.tree.parent(parent))
        return call.receiver if call else None, False
    if type(statement) is cst.AugAssign:
        return statement.target, facts.value(statement.target).kind is not Kind.SEQUENCE
    if type(statement) is not cst.Assign:
        return None, False
    return statement.targets[0].target, kept is not statement.value


def _may_need_graph(facts: Facts, scope: Scope, name: str) -> bool:
    """Whether what is kept is backpropagated, or goes with its graph to code that may do so."""
    if _watches_gradients(facts, scope) or name in _given_away(facts, scope):
        return True
    if any(parameter.name.value == name for parameter in scope.parameters()):
        return True
    return not is_private(facts, scope, name) and name.rpartition(".")[2] in _used_elsewhere(facts, "." in name)


@query()
def _given_away(facts: Facts, scope: Scope) -> set[str]:
    """The variables and attributes that are returned, stored in an object or passed to unseen code, with a graph."""
    calls = (call for call in facts.calls_in(scope) if _is_unseen(call))
    passed: list[cst.CSTNode] = [given for call in calls for given in (*call.args, *call.keywords.values())]
    stores = (node for node in facts.tree.under(scope.node) if type(node) is cst.Assign)
    passed += (node.value for node in stores if _hands_on(node))
    return handed_on(facts, scope) | feeding(facts, passed, partial(may_carry_gradient, facts))


def _hands_on(store: cst.Assign) -> bool:
    """Whether it sets an attribute, and does not just add to it."""
    target = store.targets[0].target
    return type(target) is cst.Attribute and path(target) not in map(path, descendants(store.value))


def _is_unseen(call: Call) -> bool:
    is_library = call.op or call.qualified.startswith(("builtins.", "torch.", "numpy.", "math."))
    return not is_library and call.name not in ONLY_LOOK and call.name != "format"


@query()
def _watches_gradients(facts: Facts, scope: Scope) -> bool:
    return any(call.name in ("retain_grad", "register_hook") for call in facts.calls_in(scope))


@query()
def _used_elsewhere(facts: Facts, attributes: bool) -> set[str]:
    """The attributes, or else the shared variables, that any function backpropagates or gives away."""
    found: set[str] = set()
    for scope in (facts.tables.definitions.module, *facts.tables.definitions.functions.values()):
        used = backpropagated(facts, scope) | _given_away(facts, scope)
        if attributes:
            found.update(name.rpartition(".")[2] for name in used if "." in name)
        else:
            found.update(name for name in used if scope.parent is None or not is_private(facts, scope, name))
    return found
