"""Whether autograd records an op."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.effects import is_generator
from torchlint.fixing.proofs.kinds import is_torch_layer
from torchlint.fixing.proofs.surroundings import may_be_elsewhere
from torchlint.fixing.proofs.tensors import exact_dtype
from torchlint.knowledge import containers, dtypes, ops
from torchlint.knowledge.switches import Switch
from torchlint.project.modules import LIBRARIES
from torchlint.project.summary import GradMode
from torchlint.queries import query
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Grad, Kind


def needs_no_grad(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether an op on the node is proved to record nothing for autograd."""
    site, call = facts.site(node), facts.call(node)
    if (call is not None and call.op == "detach") or (site.grad_mode is GradMode.OFF and _stays_off(facts, node)):
        return True
    if exact_dtype(facts, node) in (*dtypes.INTEGERS, "bool"):
        return True
    last = facts.tree.last(loops[-1].node if (loops := site.loops()) else node)
    is_detached = facts.value(node).grad is Grad.NO and not enables_grad(facts, site.scope)
    return is_detached and _first_attachment(facts, site.scope) > last


def _stays_off(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether nothing can have switched grad on again since the block or the function switched it off."""
    scope, calls = facts.site(node).scope, facts.calls_in(facts.site(node).scope)
    # What runs for its effect, or is entered, could do so. A function that gives a value leaves the mode as it was.
    holders = (type(facts.tree.parent(call.node)) for call in calls if not call.op and _is_projects(call))
    runs_unseen = any(holder in (cst.Expr, cst.WithItem) for holder in holders)
    return not enables_grad(facts, scope) and not (runs_unseen and may_be_elsewhere(facts, Switch.LEAVES_GRAD_ON))


def _is_projects(call: Call) -> bool:
    """Whether it may run code of the project."""
    return call.qualified.partition(".")[0] not in LIBRARIES and not (call.receiver and call.name in containers.EDITS)


@query(False)
def enables_grad(facts: Facts, scope: Scope) -> bool:
    """Whether the function, or one that it calls, switches grad on other than for a block of its own."""
    for call in facts.calls_in(scope):
        is_for_block = type(facts.tree.parent(call.node)) in (cst.WithItem, cst.Decorator)
        is_on = call.name == "enable_grad" or (
            call.name.endswith("set_grad_enabled") and facts.value(call.argument(0, "mode")).const is not False
        )
        if is_on and (not is_for_block or is_generator(facts, scope)):
            return True
        cls = facts.value(call.node).const
        entered = cls.method("__enter__") if isinstance(cls, Class) else None
        if any(enables_grad(facts, callee) for callee in (*call.callees, *filter(None, [entered]))):
            return True
    return False


@query(0)
def _first_attachment(facts: Facts, scope: Scope) -> int:
    """Where the function first does something in place that could tie a tensor to a graph."""
    tree, never = facts.tree, len(facts.tree.nodes)
    places = [tree.last(call.node) for call in facts.calls_in(scope) if _may_attach(facts, call, never)]
    for node in tree.under(scope.node):
        if type(node) is cst.AugAssign:
            stored: cst.BaseExpression | None = node.value
        elif type(node) is cst.AssignTarget and type(node.target) is not cst.Name:
            if type(node.target) is cst.Attribute and node.target.attr.value == "requires_grad":
                places.append(tree.order(node))
            if not any(type(part) is cst.Subscript for part in tree.under(node)):
                continue
            stored = assigned(facts, node.target)
        else:
            continue
        if stored is None or _may_carry_graph(facts, stored):
            places.append(tree.order(node))
    return min(places, default=never)


def _may_attach(facts: Facts, call: Call, never: int) -> bool:
    if call.name == "requires_grad_":
        # On a tensor that is made in the same expression, it shows in the facts.
        return not (made := facts.call(call.receiver)) or made.op not in ops.FACTORIES
    if call.callees:
        return any(_first_attachment(facts, callee) < never for callee in call.callees)
    given = [*call.args, *call.keywords.values()]
    if ops.is_in_place(call.name) or "out" in call.keywords:
        return any(_may_carry_graph(facts, argument) for argument in given)
    # Code that is not seen can reach a tensor through a list or an attribute too, and a model may ask for its gradient.
    return not call.op and _is_projects(call) and not (call.runs_model and is_torch_layer(facts, call.node.func))


def _may_carry_graph(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    is_plain = value.kind in (Kind.NUMBER, Kind.STRING, Kind.NONE, Kind.ARRAY) or value.grad is Grad.NO
    return not is_plain and facts.site(node).grad_mode is not GradMode.OFF
