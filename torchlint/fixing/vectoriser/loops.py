"""From a reported loop or comprehension to its rewrite."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.lines import indented, replace_statement
from torchlint.fixing.editing.text import replace
from torchlint.fixing.proofs.callers import assumed_to_raise_nothing
from torchlint.fixing.proofs.tensors import may_be_empty
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.fixing.vectoriser.accesses import check_places
from torchlint.fixing.vectoriser.axes import Refusal
from torchlint.fixing.vectoriser.batched import aligned
from torchlint.fixing.vectoriser.dependence import check_independence
from torchlint.fixing.vectoriser.expressions import evaluate
from torchlint.fixing.vectoriser.nest import Nest, Unknown
from torchlint.fixing.vectoriser.statements import run_loop
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.variables import is_live_after
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.facts import Facts

_MAX_NODES = 2000
_SHOWN = dtypes.EXACT | {dtypes.DEFAULT}


def vectorise(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if facts.tree.last(node) - facts.tree.order(node) > _MAX_NODES or may_guard_copy(facts, node):
        return None
    assumed = assumed_to_raise_nothing(facts, node, "no caller counts on an error in the loop")
    if assumed is None:
        return None  # A handler may count on an error in one iteration, and on what those before it did.
    for unknown in Unknown:
        nest = Nest(facts, node, unknown)
        try:
            edit = _statement(nest, node) if type(node) is cst.For else _comprehension(nest, node)
            check_independence(facts, nest.references)
            check_places(nest)
            if unknown is Unknown.MATRIX and not any(" @ " in line or "einsum(" in line for line in nest.lines):
                raise Refusal("only a product shows the ranks")
        except Refusal:
            continue
        if any(reference.is_write for reference in nest.references):
            nest.assumed.append("tensors from outside the function do not overlap")
        tensors = dict.fromkeys(reference.access.tensor for reference in nest.references)
        if any(value.tensor_like and value.dtype not in _SHOWN for value in map(facts.value, tensors)):
            nest.assumed.append("the numbers have one dtype, of 32 or 64 bits")
        survives = Capture.NONE if "tolist" in edit.text else Capture.ANY
        edits = [*nest.edits, edit]
        return rewrite(
            "Use whole-tensor ops", edits, [*nest.assumed, *assumed], "whole tensors", survives=survives, on=tensors
        )
    return None


def _statement(nest: Nest, loop: cst.For) -> Replacement:
    facts, axis = nest.facts, run_loop(nest, loop)
    if any(is_live_after(facts, loop, name) for name in nest.temporaries):
        raise Refusal("a variable of the loop is read after it")
    lines = nest.lines
    if nest.may_raise and not axis.has_items and lines and lines[0] != f"if {axis.test}:":
        lines = indented(facts, f"if {axis.test}:", lines)
    edit = replace_statement(facts, loop, lines) if lines else None
    if edit is None:
        raise Refusal("there is nothing to write, or nowhere to write it")
    return edit


def _comprehension(nest: Nest, node: cst.CSTNode) -> Replacement:
    """The edit for a comprehension that is the argument of `torch.stack` or `sum`."""
    call = consuming_call(nest.facts, node)
    if call is None or not (call.op == "stack" or call.qualified == "builtins.sum"):
        raise Refusal("the comprehension's list is needed")
    term = evaluate(nest, call.node)
    if any(may_be_empty(nest.facts, reference.access.tensor) for reference in nest.references):
        raise Refusal("the sum of nothing is an int")
    if nest.of_scalars and not term.is_python:
        raise Refusal("the result's shape is not certain")
    return replace(nest.facts, call.node, aligned(term, term.own_dims).then(".item()" if term.is_python else ""))
