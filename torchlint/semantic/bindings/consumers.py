"""Where the value of an expression goes."""

from __future__ import annotations

import libcst as cst

from torchlint.semantic.bindings.uses import Access, reads_only_metadata, uses
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call


def consuming_call(facts: Facts, node: cst.CSTNode) -> Call | None:
    """The call of which the node is the receiver or the first argument."""
    parent = facts.tree.parent(node)
    call = facts.call(facts.tree.parent(parent)) if type(parent) in (cst.Attribute, cst.Arg) and parent else None
    return call if call is not None and call.subject is node else None


def later_reads(facts: Facts, holder: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The expression itself, or the later reads of the variable that it is, or is assigned to."""
    parent = facts.tree.parent(holder)
    if type(parent) is cst.Assign and len(parent.targets) == 1:
        holder = parent.targets[0].target
    if type(holder) is not cst.Name:
        return [holder]
    found: list[cst.CSTNode | None] = []
    for use in uses(facts, facts.site(holder).scope, holder.value, facts.tree.last(facts.tree.statement(holder)) + 1):
        if use.access is Access.BIND:
            # Where only some paths cut it, the others go on with the whole.
            same_block = facts.tree.enclosing(use.node, cst.IndentedBlock) is facts.tree.enclosing(
                holder, cst.IndentedBlock
            )
            if same_block:
                break
        elif not reads_only_metadata(facts, use.node):
            found.append(use.node if use.access is Access.READ else None)
    return found
