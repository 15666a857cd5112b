"""A loop that appends each iteration's value to a list."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.syntax import path
from torchlint.analysis.usage import branch_of, uses_under
from torchlint.analysis.values import LIST
from torchlint.codemods.proofs.numbers import constant
from torchlint.codemods.proofs.sources import assigned
from torchlint.codemods.proofs.variables import bindings, is_private, owner, reads
from torchlint.codemods.vectorising.axes import Refusal
from torchlint.codemods.vectorising.expressions import evaluate, stacked
from torchlint.codemods.vectorising.nest import Nest
from torchlint.codemods.writing.calls import replace_step
from torchlint.codemods.writing.lines import remove


def run_append(nest: Nest, statement: cst.Expr) -> None:
    facts, call = nest.facts, nest.facts.call(statement.value)
    name = path(call.receiver) if call is not None and call.name == "append" and len(call.args) == 1 else None
    if call is None or name is None or call.unpacks_args or facts.value(call.receiver).const != LIST:
        raise Refusal("the statement has an effect")
    if (
        len(nest.loops) > 1
        or nest.loops[0].runs_backwards
        or name in nest.assigned
        or len(uses_under(facts, nest.node, name)) > 1
    ):
        raise Refusal("the list is not filled by this loop alone")
    (axis,), term = nest.loops, evaluate(nest, call.args[0])
    if term.is_python and term.dims == (axis,):
        nest.lines.append(f"{name}.extend({term.text.then('.tolist()')})")
        return
    _drop_list(nest, name)
    nest.lines.append(f"{name} = {stacked(nest, term, axis).text}")


def _drop_list(nest: Nest, name: str) -> None:
    """For a list that starts empty, and is only stacked: its variable holds the stack instead."""
    facts, tree, scope = nest.facts, nest.facts.tree, owner(nest.facts, nest.node)
    targets = bindings(facts, scope, name)
    made = assigned(facts, targets[0]) if targets else None
    if type(made) is not cst.List or made.elements or not is_private(facts, scope, name):
        raise Refusal("the list may hold other things")
    start, others = (
        tree.statement(made),
        [read for read in reads(facts, scope, name) if not tree.contains(nest.node, read)],
    )
    holder = tree.parent(others[0]) if others else None
    stack = facts.call(holder and tree.parent(holder))
    if (
        stack is None
        or stack.op != "stack"
        or stack.args[:1] != others[:1]
        or tree.order(others[0]) < tree.last(nest.node)
    ):
        raise Refusal("the list is not stacked")
    dim, end = stack.argument(1, "dim"), tree.statement(stack.node)
    if len(stack.node.args) != 1 + (dim is not None) or (dim is not None and constant(facts, dim) != 0):
        raise Refusal("the list is stacked along another dimension")
    # After `x = torch.stack(x)`, the name's further uses are the tensor's.
    is_rebound = len(targets) > 1 and assigned(facts, targets[1]) is stack.node
    is_straight = branch_of(facts, start) is branch_of(facts, nest.node) is branch_of(facts, stack.node)
    removal = remove(facts, start) if tree.parent(made) is start and len(getattr(start, "targets", ())) == 1 else None
    if removal is None or not is_straight or not (is_rebound or (len(others), len(targets)) == (1, 1)):
        raise Refusal("the list has other uses")
    if any(tree.order(read) <= tree.last(end) for read in others[1:]):
        raise Refusal("the list has other uses")
    nest.edits += (removal, *replace_step(facts, stack.node, others[0]))
