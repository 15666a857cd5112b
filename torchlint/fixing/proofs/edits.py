"""Where memory is changed in place, under any of its names."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.fixing.proofs.effects import any_within, is_generator
from torchlint.fixing.proofs.memory import ANYTHING, GRADIENT, STATISTICS, Root, kept, roots, works_in_place
from torchlint.knowledge import containers, ops
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import call_does
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_backward, is_optimizer_step
from torchlint.syntax.nodes import descendants, last_name, path
from torchlint.values import Kind

_SOMETHING = "?"
_OPTIMIZED = "optimizer"
ONLY_LOOK = containers.ADDS | {"backward", "save", "log", "info", "debug", "warning", "add_scalar", "assert_close"}


def is_edited(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether the node's function may change the node's memory from `start` to `end`."""
    return _any_edited(facts, owner(facts, node), roots(facts, node), start, end)


def is_edited_afterwards(facts: Facts, node: cst.CSTNode, moment: cst.CSTNode | None = None) -> bool:
    """Whether the node's memory may change once `moment`, or else the node, has run. Callers in the file count."""
    moment = moment or node
    tree, scope = facts.tree, owner(facts, node)
    start, memory = tree.last(moment), roots(facts, node)
    if _any_edited(facts, scope, memory, start, tree.last(scope.node)):
        return True
    # An edit further up in a loop comes afterwards too, for memory that outlasts the iteration.
    for loop in facts.site(moment).loops():
        older = frozenset(root for root in memory if isinstance(root, str) or not tree.contains(loop.node, root))
        if _any_edited(facts, scope, older or _carried(facts, scope, memory), tree.order(loop.node), start):
            return True
    return _is_edited_by_callers(facts, scope, memory)


def is_result_edited(facts: Facts, call: cst.CSTNode) -> bool:
    """Whether what this very call makes may be changed, here or by a caller."""
    scope, made = owner(facts, call), frozenset({call})
    return _any_edited(facts, scope, made, 0, len(facts.tree.nodes)) or _is_edited_by_callers(facts, scope, made)


def is_steady(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether no variable in the expression is rebound, and no tensor or list in it edited, from `start` to `end`."""
    scope = owner(facts, node)
    for part in descendants(node):
        name = path(part)
        if name is None or facts.value(part).kind is Kind.IMPORT:
            continue
        if any_within(_rebindings(facts, scope, name), start, end):
            return False
        if _is_rebound_by_callee(facts, scope, part, start, end):
            return False
        parent, found = facts.tree.parent(part), uses(facts, scope, name, start, end)
        if any(use.access is Access.EDIT and _edits_container(facts, use.node) for use in found):
            return False
        is_whole = type(parent) is not cst.Attribute or facts.call(facts.tree.parent(parent)) is not None
        if is_whole and last_name(parent) not in ops.METADATA and is_edited(facts, part, start, end):
            return False
    return True


def _edits_container(facts: Facts, edited: cst.BaseExpression) -> bool:
    """For a use that edits: whether it is like `ids.append(0)` or `del ids[0]`, which `is_edited` passes over."""
    parent = facts.tree.parent(edited)
    return last_name(parent) in containers.EDITS or type(facts.tree.statement(edited)) is cst.Del


def steps_optimizer(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether parameters, which no expression names, may be updated from `start` to `end`."""
    return any_within(_edits(facts, owner(facts, node)).get(_OPTIMIZED, []), start, end)


@query()
def _rebindings(facts: Facts, scope: Scope, name: str) -> list[int]:
    return [use.order for use in uses(facts, scope, name) if use.access is Access.BIND]


def _is_rebound_by_callee(facts: Facts, scope: Scope, node: cst.CSTNode, start: int, end: int) -> bool:
    if type(node) is cst.Name:
        return node.value in facts.tables.definitions.rebound
    return type(node) is cst.Attribute and any_within(_edits(facts, scope).get(f"={node.attr.value}", []), start, end)


def _carried(facts: Facts, scope: Scope, memory: frozenset[Root]) -> frozenset[Root]:
    return memory & kept(facts, scope)


@query(False)
def _is_edited_by_callers(facts: Facts, scope: Scope, memory: frozenset[Root]) -> bool:
    calls = facts.callers(scope)
    if not calls:
        return False
    if not memory.isdisjoint(kept(facts, scope)) and _is_any_result_edited(facts, scope):
        return True
    outer = frozenset(root for root in memory if isinstance(root, str) or not facts.tree.contains(scope.node, root))
    return bool(outer) and any(
        _any_edited(facts, call.site.scope, outer, facts.tree.last(call.node) + 1, len(facts.tree.nodes))
        for call in calls
    )


@query(False)
def _is_any_result_edited(facts: Facts, scope: Scope) -> bool:
    return any(is_result_edited(facts, call.node) for call in facts.callers(scope))


def _any_edited(facts: Facts, scope: Scope, memory: frozenset[Root], start: int, end: int) -> bool:
    if not memory:
        return False
    edits = _edits(facts, scope)
    keys = [_SOMETHING] if ANYTHING in memory else [*memory, ANYTHING]
    return any(any_within(edits.get(key, []), start, end) for key in keys)


@query({})
def _edits(facts: Facts, scope: Scope) -> dict[Root, list[int]]:
    """For each root, when the function edits it. `=name` stands for an assignment to an attribute of that name."""
    found: dict[Root, list[int]] = {}
    for node, keys in _changes(facts, scope):
        for key in keys:
            found.setdefault(key, []).append(facts.tree.last(node))
    for orders in found.values():
        orders.sort()
    return found


def _changes(facts: Facts, scope: Scope) -> Iterator[tuple[cst.CSTNode, set[Root]]]:
    def memory(*nodes: cst.BaseExpression) -> set[Root]:
        edited = {root for node in nodes for root in roots(facts, node)}
        return edited | {_SOMETHING} if edited else edited

    for call in facts.calls_in(scope):
        keys = memory(*_edited_by(facts, call))
        if is_optimizer_step(facts, call) or call.name in ("load_state_dict", "zero_grad"):
            keys.add(_OPTIMIZED)
        if is_backward(call) or call.name == "zero_grad":
            keys.add(GRADIENT)
        if call.runs_model or call_does(facts, call, Effects.RUNS_MODEL):
            keys |= STATISTICS
        for callee in call.callees:
            inner = _edits(facts, callee)
            keys.update(key for key in inner if isinstance(key, str) or not facts.tree.contains(callee.node, key))
        yield call.node, keys
    for node in facts.tree.under(scope.node):
        if type(node) is cst.For and owner(facts, node) is scope:
            yield node, _refilled(facts, node.iter)
        elif type(node) is cst.AugAssign and owner(facts, node) is scope:
            yield node, memory(node.target) | _rebinding(node.target)
            if type(node.target) is cst.Subscript:
                yield node, _item_store(facts, node.target, memory(node.target.value))
        elif (type(node) is cst.AssignTarget or type(node) is cst.AnnAssign) and owner(facts, node) is scope:
            for target in _leaves(node.target):
                edits_tensor = type(target) is cst.Attribute and target.attr.value in ("data", "requires_grad")
                if isinstance(target, cst.Subscript) or (isinstance(target, cst.Attribute) and edits_tensor):
                    yield facts.tree.statement(node), _item_store(facts, target, memory(target.value))
                yield facts.tree.statement(node), _rebinding(target)


def _refilled(facts: Facts, iterable: cst.BaseExpression) -> set[Root]:
    """A generator of the file that edits anything may give the same buffer on every iteration."""
    calls = (facts.call(root) for root in roots(facts, iterable) if not isinstance(root, str))
    return {
        call.node
        for call in filter(None, calls)
        if any(is_generator(facts, callee) and _SOMETHING in _edits(facts, callee) for callee in call.callees)
    }


def _item_store(facts: Facts, target: cst.Subscript | cst.Attribute, memory: set[Root]) -> set[Root]:
    """A store into a list or a dict changes the container, and none of the tensors in it."""
    if facts.value(target.value).kind not in (Kind.SEQUENCE, Kind.MAPPING):
        return memory
    return {root for root in memory if isinstance(root, str) or not facts.value(root).tensor_like}


def _rebinding(target: cst.BaseExpression) -> set[Root]:
    return {f"={target.attr.value}"} if type(target) is cst.Attribute else set()


def _leaves(target: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(target, (cst.Tuple, cst.List)):
        return [leaf for part in target.elements for leaf in _leaves(part.value)]
    return [target]


def _edited_by(facts: Facts, call: Call) -> list[cst.BaseExpression]:
    if "out" in call.keywords:
        return [call.keywords["out"]]
    if ops.is_in_place(call.name) or works_in_place(facts, call):
        return call.args[:1] if call.runs_model else call.operands[:1]
    if call.op in ("batch_norm", "instance_norm"):
        return [*call.args[1:3], *(given for name, given in call.keywords.items() if name.startswith("running"))]
    if call.op.startswith("embedding") and "max_norm" in call.keywords:
        return call.operands  # It scales the weight's rows in place.
    if call.op or call.callees or call.name in ONLY_LOOK or call.qualified.startswith("builtins."):
        return []
    # Unseen code whose result is dropped is run for what it changes.
    is_for_effect = type(facts.tree.parent(call.node)) is cst.Expr and not call.runs_model
    return [*call.operands, *call.keywords.values()] if is_for_effect else []
