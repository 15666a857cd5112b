"""Where the value of an expression goes, and what goes into it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import libcst as cst

from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.uses import Access, access_of, reads_only_metadata, uses
from torchlint.semantic.bindings.variables import is_binding, is_private, owner, reach, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path
from torchlint.syntax.tree import children
from torchlint.values import Kind


def consuming_call(facts: Facts, node: cst.CSTNode) -> Call | None:
    """The call of which the node is the receiver or the first argument."""
    parent = facts.tree.parent(node)
    call = facts.call(facts.tree.parent(parent)) if type(parent) in (cst.Attribute, cst.Arg) and parent else None
    return call if call is not None and call.subject is node else None


def targets_of(facts: Facts, name: cst.Name) -> Iterable[cst.Name]:
    """The target itself, or those whose value a read may get."""
    return [name] if is_binding(facts, name) else reach(facts, name).targets


def reads_of(facts: Facts, node: cst.CSTNode) -> list[cst.BaseExpression]:
    """The reads in its function that may get what a target is given, or what another read gets.

    Any code may assign to an attribute, so for one of those it is all the reads of the same path.
    """
    if type(node) is cst.Name:
        return list(dict.fromkeys(read for target in targets_of(facts, node) for read in readers(facts, target)))
    found = uses(facts, owner(facts, node), path(node) or "")
    return [use.node for use in found if use.access is not Access.BIND]


def is_contained(facts: Facts, target: cst.Name) -> bool:
    """Whether `reads_of` a target are all that there are in the file: no other function or class sees it."""
    return is_binding(facts, target) and is_private(facts, owner(facts, target), target.value)


def later_reads(facts: Facts, holder: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The expression itself, or the reads of the variable that it is, or is assigned to. None stands for any use."""
    parent = facts.tree.parent(holder)
    if type(parent) is cst.Assign and len(parent.targets) == 1:
        holder = parent.targets[0].target
    if type(holder) is not cst.Name:
        return [holder]
    if not is_contained(facts, holder):
        return [None]
    reads = (read for read in readers(facts, holder) if not reads_only_metadata(facts, read))
    return [read if access_of(facts, read)[0] is Access.READ else None for read in reads]


def feeding(facts: Facts, roots: Iterable[cst.CSTNode], follows: Callable[[cst.CSTNode], bool]) -> set[str]:
    """The variables and attributes whose values may go into the roots, by way of expressions that it `follows`."""
    found: set[str] = set()
    seen: set[int] = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if id(node) in seen or not follows(node):
            continue
        seen.add(id(node))
        waiting += children(node)
        name = path(node)
        if name is None or name == "self":
            continue
        stores: list[cst.BaseExpression] = [*reach(facts, node).targets] if type(node) is cst.Name else []
        if name not in found:
            found.add(name)
            changes = (Access.EDIT,) if type(node) is cst.Name else (Access.EDIT, Access.BIND)
            stores += (use.node for use in uses(facts, owner(facts, node), name) if use.access in changes)
        waiting += (given for store in stores for given in _stored(facts, store))
    return found


def _stored(facts: Facts, store: cst.BaseExpression) -> list[cst.CSTNode]:
    """What a binding or an edit puts there."""
    holder = access_of(facts, store)[1] or facts.tree.statement(store)
    if type(holder) is cst.Call:
        return list(holder.args) if facts.tree.contains(holder.func, store) else []
    if type(holder) is cst.AugAssign:
        return [holder.target, holder.value]
    given = holder.iter if type(holder) is cst.For else getattr(holder, "value", None)
    return [] if given is None else [given]


def takes_view(facts: Facts, read: cst.CSTNode | None) -> bool:
    """Whether its reader would do as well with a view, and makes no copy of its own to do so."""
    parent = read and facts.tree.parent(read)
    if type(parent) is cst.BinaryOperation:
        other = parent.right if parent.left is read else parent.left
        return type(parent.operator) is not cst.MatrixMultiply and facts.value(other).kind is not Kind.NUMBER
    if type(parent) is cst.AugAssign:
        return parent.value is read
    if type(parent) in (cst.Comparison, cst.ComparisonTarget):
        return True
    cast = consuming_call(facts, read) if read is not None and type(parent) is cst.Attribute else None
    if cast is not None and cast.op in dtypes.CAST_METHODS:
        return takes_view(facts, cast.node)
    call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
    if call is None or call.name not in ops.METHODS:
        return False
    if call.name in ("gather", "scatter", "scatter_", "scatter_add", "scatter_add_"):
        return call.argument(2, "index") is read
    if call.name == "take_along_dim":
        return call.argument(1, "indices") is read
    is_elementwise = call.name in ops.POINTWISE or call.name.startswith("masked_fill")
    return is_elementwise and len(call.operands) > 1
