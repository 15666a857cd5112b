"""TL501: keeps the value without its graph."""

from __future__ import annotations

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import replace, written
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.rules.retained_graph.lifetimes import backpropagated, handed_on, is_given_loss
from torchlint.semantic.bindings.variables import is_private
from torchlint.semantic.effects.gradients import takes_gradient
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import descendants, path

_WIDE = ("float32", "float64", dtypes.DEFAULT)
_HOLD_TARGETS = (cst.AssignTarget, cst.AugAssign, cst.Element)


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    assert isinstance(node, cst.BaseExpression)
    store, is_total = _store(facts, node)
    while type(store) is cst.Subscript:
        store = store.value
    name = path(store)
    # Other callers may give a meter Python numbers.
    if name is None or is_given_loss(facts, node) or _may_be_differentiated(facts, facts.site(node).scope, name):
        return None
    # A model may give a tuple, which a list takes and a total does not.
    if not (is_likely_tensor(facts, node) if is_total else facts.value(node).kind is Kind.TENSOR):
        return None
    kept = written(facts, node).then(".detach()")
    assumed = [f"no gradient is taken through `{name}`"]
    if is_total and facts.value(node).dtype not in _WIDE:
        if not mentions(facts, Topic.FLOAT64):
            kept = kept.then(".float()")
            assumed.append("the total may be float32")
        elif (torch := spell(facts, node, "torch")) is not None and path(node) and not torch.imports:
            kept = kept.then(f".to({torch.name}.promote_types({path(node)}.dtype, {torch.name}.float32))")
            assumed.append("the total may be float32 or wider")
    return rewrite("Detach it", [replace(facts, node, kept)], assumed, survives=Capture.ANY)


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


def _may_be_differentiated(facts: Facts, scope: Scope, name: str) -> bool:
    """Whether other code of the file takes a gradient through what is kept."""
    if _watches_gradients(facts, scope):
        return True
    if not is_private(facts, scope, name) and name.rpartition(".")[2] in _differentiated_elsewhere(facts, "." in name):
        return True
    return name in handed_on(facts, scope) and _is_result_differentiated(facts, scope)


@remembered()
def _watches_gradients(facts: Facts, scope: Scope) -> bool:
    return any(call.name in ("retain_grad", "register_hook") for call in facts.calls_in(scope))


@remembered()
def _differentiated_elsewhere(facts: Facts, attributes: bool) -> set[str]:
    """The attributes, or else the shared variables, that reach a `backward` in any function."""
    found: set[str] = set()
    for scope in (facts.tables.definitions.module, *facts.tables.definitions.functions.values()):
        names = backpropagated(facts, scope)
        if _is_result_differentiated(facts, scope):
            names = names | handed_on(facts, scope)
        if attributes:
            found.update(name.rpartition(".")[2] for name in names if "." in name)
        else:
            found.update(name for name in names if scope.parent is None or not is_private(facts, scope, name))
    return found


@remembered(False)
def _is_result_differentiated(facts: Facts, scope: Scope) -> bool:
    for call in facts.callers(scope):
        caller, statement = call.site.scope, facts.tree.statement(call.node)
        parts = list(descendants(statement))
        if any(takes_gradient(inner) for part in parts if (inner := facts.call(part)) is not None):
            return True
        given = {path(part) for part in parts if type(facts.tree.parent(part)) in _HOLD_TARGETS}
        if given & backpropagated(facts, caller):
            return True
        is_passed_on = type(statement) is cst.Return or bool(given & handed_on(facts, caller))
        if is_passed_on and _is_result_differentiated(facts, caller):
            return True
    return False
