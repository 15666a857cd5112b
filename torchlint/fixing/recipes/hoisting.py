"""A cast or a move that gives the same tensor again and again is done once, under a name."""

from __future__ import annotations

from collections.abc import Hashable

import libcst as cst

from torchlint.fixing.editing.lines import insert_before, remove
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import Text, quoted, replace, written
from torchlint.fixing.proofs.edits import is_edited, is_result_edited, is_steady, steps_optimizer
from torchlint.fixing.proofs.effects import holds, is_pure, jumps_between
from torchlint.fixing.proofs.loops import certainly_runs
from torchlint.fixing.proofs.memory import kept
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.queries import query
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import may_be_none, sources
from torchlint.semantic.bindings.uses import Access, is_changed, uses_under
from torchlint.semantic.bindings.variables import bindings, is_bound_before, is_live_after, is_private, owner
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import COMPREHENSIONS, descendants, indices, path, shape_key
from torchlint.values import Grad, Kind

_SUFFIXES = {dtype: method for method, dtype in dtypes.CAST_METHODS.items()}


def reuse(facts: Facts, first: Call, again: Call) -> Rewrite | None:
    """Names the result of the first conversion, unless it has a name, and reads that in place of the second."""
    tree, scope = facts.tree, owner(facts, again.node)
    around = [loop.node for loop in again.site.loops() if not tree.contains(loop.node, first.node)]
    statement, end = tree.statement(first.node), tree.last(around[-1] if around else again.node)
    if tree.enclosing(again.node, cst.Lambda) or not _stays_same(facts, again, tree.last(first.node), end):
        return None
    is_kept = [call.node in kept(facts, scope) for call in (first, again)]
    if all(is_kept) or (is_kept[1] and around) or is_result_edited(facts, first.node) or _is_lazy(facts, again.node):
        return None
    if is_kept[1] and _kept_repeats(facts).setdefault(first, again) is not again:
        return None  # The two repeats would be handed out as one tensor.
    held = _assigned_name(facts, first.node)
    if held is not None and is_private(facts, scope, held) and not _is_shadowed(facts, again.node, held):
        is_intact = not is_changed(facts, scope, held, tree.last(statement) + 1, end)
        if is_intact and _assigned_name(facts, again.node) != held:
            return _rewrite(facts, f"Reuse `{held}`", again, [replace(facts, again.node, Text(held))], "reuse")
    # The same text may give another tensor in between, as under `no_grad`, so the name belongs to this one call.
    name = _name(facts, first, first.node)
    if name is None or not _can_precede(facts, first.node, statement) or type(statement) is cst.While:
        return None
    named = insert_before(facts, statement, [f"{name} = {written(facts, first.node)}"])
    reads = [replace(facts, call.node, Text(name)) for call in (first, again)]
    return named and _rewrite(facts, f"Convert it once, as `{name}`", again, [named, *reads], "reuse")


def hoist(facts: Facts, call: Call) -> Rewrite | None:
    """Moves a conversion in front of its innermost loop."""
    tree, loop, scope = facts.tree, call.site.loop, owner(facts, call.node)
    if loop is None or call.node in kept(facts, scope) or call.site.grad_mode is not loop.site.grad_mode:
        return None
    statement = tree.statement(loop.node)
    start, end = tree.order(loop.node), tree.last(loop.node)
    if not _stays_same(facts, call, start, end) or holds(facts, loop.node, cst.Yield, cst.Await):
        return None
    if statement is not loop.node and (_is_lazy(facts, call.node) or not _can_precede(facts, loop.node, statement)):
        return None
    if not _is_known_before(facts, call.node, statement) or not _is_harmless_early(facts, call, loop):
        return None
    action, group = "Convert it once, before the loop", f"before {tree.order(statement)}"
    held, own = _assigned_name(facts, call.node), tree.statement(call.node)
    if held is not None and _can_move_assignment(facts, held, own, loop) and (removal := remove(facts, own)):
        moved = insert_before(facts, statement, [f"{held} = {written(facts, call.node)}"])
        return moved and _rewrite(facts, action, call, [moved, removal], group)
    name = _name(facts, call, shape_key(call.node))
    named = name and insert_before(facts, statement, [f"{name} = {written(facts, call.node)}"])
    if not name or not named:
        return None
    return _rewrite(facts, action, call, [named, replace(facts, call.node, Text(name))], group)


@query()
def _kept_repeats(facts: Facts) -> dict[Call, Call]:
    """For each first conversion, the one repeat that may both reuse it and be handed out."""
    return {}


def _rewrite(facts: Facts, action: str, call: Call, edits: list[Replacement], group: str) -> Rewrite:
    tensor = quoted(facts, call.receiver or call.node, "the tensor")
    return rewrite(
        action, edits, [f"other code edits neither {tensor} nor the result in place"], group, survives=Capture.ANY
    )


def _stays_same(facts: Facts, call: Call, start: int, end: int) -> bool:
    if (
        not is_pure(facts, call.node)
        or not is_steady(facts, call.node, start, end)
        or is_result_edited(facts, call.node)
    ):
        return False
    if call.receiver is None or is_edited(facts, call.receiver, start, end):
        return False
    if (asked := facts.conversion(call.node)) is not None and asked.moves and may_guard_copy(facts, call.node):
        return False
    return not steps_optimizer(facts, call.node, start, end) or _is_no_parameter(facts, call.receiver)


def _is_no_parameter(facts: Facts, node: cst.BaseExpression) -> bool:
    """A detached parameter needs no grad either, so the tensor must have been made apart from any."""
    while type(node) is cst.Subscript:
        node = node.value
    for source in sources(facts, node):
        value, call = facts.value(source), facts.call(source)
        if value.dtype not in (*dtypes.INTEGERS, "bool", dtypes.MASK, dtypes.INTEGRAL):
            if value.grad is not Grad.NO or call is None or call.op == "detach":
                return False
            if call.receiver is not None and not _is_no_parameter(facts, call.receiver):
                return False
    return facts.value(node).grad is not Grad.LIKELY


def _can_precede(facts: Facts, node: cst.CSTNode, statement: cst.CSTNode) -> bool:
    """Whether the node runs whenever its statement does, and would give the same just before it."""
    tree = facts.tree
    if branch_of(facts, node) is not branch_of(facts, statement) or type(statement) in (cst.Assert, cst.With):
        return False
    if tree.enclosing(node, cst.ComparisonTarget) is not None:
        return False
    return tree.order(node) == tree.order(statement) or is_steady(facts, node, tree.order(statement), tree.order(node))


def _is_known_before(facts: Facts, node: cst.CSTNode, statement: cst.CSTNode) -> bool:
    return all(is_bound_before(facts, name, statement) for name in descendants(node) if type(name) is cst.Name)


def _is_harmless_early(facts: Facts, call: Call, loop: Loop) -> bool:
    """Whether the conversion cannot raise where the loop would never have come to it."""
    tree = facts.tree
    guards = tree.around(call.node, cst.Try, cst.With, cst.Lambda)
    if any(tree.contains(loop.node, outer) and not _is_autocast(facts, outer) for outer in guards):
        return False
    is_filtered = isinstance(loop.node, cst.BaseComp) and holds(facts, loop.node, cst.CompIf, cst.IfExp)
    may_be_skipped = is_filtered or jumps_between(facts, call.node, tree.order(loop.node), tree.order(call.node))
    if certainly_runs(facts, loop) and not may_be_skipped:
        return True
    for part in descendants(call.node):
        if type(part) is cst.Subscript and any(facts.value(index).kind is not Kind.NONE for index in indices(part)):
            return False
        if isinstance(part, (cst.Name, cst.Attribute)) and _may_be_missing(facts, part, loop):
            return False
    return True


def _may_be_missing(facts: Facts, node: cst.BaseExpression, loop: Loop) -> bool:
    if type(facts.tree.parent(node)) is cst.Arg or facts.value(node).kind in (Kind.IMPORT, Kind.NONE):
        return False
    return may_be_none(facts, node) or _is_compared(facts, loop, path(node) or "")


@query()
def _is_compared(facts: Facts, loop: Loop, name: str) -> bool:
    return any(type(facts.tree.parent(use.node)) is cst.Comparison for use in uses_under(facts, loop.node, name))


def _is_autocast(facts: Facts, node: cst.CSTNode) -> bool:
    """Autocast leaves explicit conversions alone."""
    calls = [facts.call(item.item) for item in node.items] if type(node) is cst.With else [None]
    return all(call is not None and call.name == "autocast" for call in calls)


def _can_move_assignment(facts: Facts, name: str, statement: cst.CSTNode, loop: Loop) -> bool:
    scope, found = owner(facts, statement), uses_under(facts, loop.node, name)
    if sum(use.access is not Access.READ for use in found) > 1 or found[0].access is Access.READ:
        return False
    is_only_binding = len(bindings(facts, scope, name)) == 1
    return is_private(facts, scope, name) and (is_only_binding or not is_live_after(facts, loop.node, name))


def _assigned_name(facts: Facts, node: cst.CSTNode) -> str | None:
    statement = facts.tree.parent(node)
    target = statement.targets[0].target if type(statement) is cst.Assign and len(statement.targets) == 1 else None
    return target.value if type(target) is cst.Name else None


def _is_lazy(facts: Facts, node: cst.CSTNode) -> bool:
    generator = facts.tree.enclosing(node, cst.GeneratorExp)
    return generator is not None and type(facts.tree.parent(generator)) is not cst.Arg


def _is_shadowed(facts: Facts, node: cst.CSTNode, name: str) -> bool:
    comprehensions = facts.tree.around(node, *COMPREHENSIONS)
    return any(use.access is Access.BIND for outer in comprehensions for use in uses_under(facts, outer, name))


def _name(facts: Facts, call: Call, meaning: Hashable) -> str | None:
    asked = facts.conversion(call.node)
    if asked is None or call.receiver is None:
        return None
    suffix = "on_device" if asked.moves and asked.like is None else _SUFFIXES.get(asked.dtype or "", "cast")
    return fresh_name(facts, call.node, f"{stem(facts, call.receiver, 'tensor')}_{suffix}", meaning)
