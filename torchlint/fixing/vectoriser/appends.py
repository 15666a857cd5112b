"""A loop that appends each iteration's value to a list."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import replace_step
from torchlint.fixing.editing.lines import remove
from torchlint.fixing.vectoriser.axes import Refusal
from torchlint.fixing.vectoriser.expressions import evaluate, is_plain_stack, stacked
from torchlint.fixing.vectoriser.nest import Nest
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import sole_binding
from torchlint.semantic.bindings.uses import uses_under
from torchlint.semantic.bindings.variables import is_private, last_certain, owner, readers
from torchlint.syntax.nodes import path
from torchlint.values import LIST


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
        if nest.strays_from_python or nest.mixes_types:
            raise Refusal("the list may not get the numbers that Python made")
        nest.lines.append(f"{name}.extend({term.text.then('.tolist()')})")
        return
    _drop_list(nest, name)
    nest.lines.append(f"{name} = {stacked(nest, term, axis).text}")


def _drop_list(nest: Nest, name: str) -> None:
    """For a list that starts empty, and is only stacked: its variable holds the stack instead."""
    facts, tree, scope = nest.facts, nest.facts.tree, owner(nest.facts, nest.node)
    target = last_certain(facts, name, nest.node)
    start = tree.statement(target or nest.node)
    if target is None or type(start) is not cst.Assign or len(start.targets) > 1 or not is_private(facts, scope, name):
        raise Refusal("the list may have other names")
    found = readers(facts, target)
    if type(start.value) is not cst.List or start.value.elements or len(found) != 2:
        raise Refusal("the list holds other things, or has other uses")
    stack, removal = consuming_call(facts, found[1]), remove(facts, start)
    if stack is None or removal is None or not is_plain_stack(nest, stack) or not tree.contains(nest.node, found[0]):
        raise Refusal("the list is not stacked")
    is_straight = branch_of(facts, start) is branch_of(facts, nest.node) is branch_of(facts, stack.node)
    if not is_straight or any(sole_binding(facts, read) is not target for read in found):
        raise Refusal("another list may reach the loop or the stack")
    nest.edits += (removal, *replace_step(facts, stack.node, found[1]))
