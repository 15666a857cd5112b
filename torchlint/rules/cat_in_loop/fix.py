"""TL203: the parts go in a list, which is joined once after the loop.

The list starts with the tensor that was there, so that a loop that never runs, and the seed's dtype, are as before.
"""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.lines import indented, insert_after, insert_before, replace_statement
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import called, written
from torchlint.fixing.proofs.edits import is_edited, is_steady
from torchlint.fixing.proofs.effects import holds, is_pure
from torchlint.fixing.proofs.kinds import is_tensor
from torchlint.fixing.proofs.memory import is_handed_over, is_new
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.recipes.deferring import assumed_of, deferrable_loop, needs_copy
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.bindings.sources import assigned, may_be_none, sources
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import is_bound_before, last_certain, owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import int_literal, path, small_statements
from torchlint.values import Kind

_KEEP_RANK = ("cat", "concat", "concatenate")
_ASSOCIATIVE = (*_KEEP_RANK, "hstack", "vstack", "dstack", "column_stack")


class _Growth(NamedTuple):
    statement: cst.CSTNode
    """The assignment, or the `if` that tells the first iteration from the others."""
    store: cst.BaseExpression
    old: cst.BaseExpression
    """The read of the store among the parts."""
    parts: list[cst.BaseExpression]
    prepends: bool
    first_test: cst.BaseExpression | None
    """What holds on the first iteration, where there is no tensor before it."""


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    growth = _growth(facts, call) if call is not None and call.op in _ASSOCIATIVE else None
    if call is None or growth is None:
        return None
    loop = _loop(facts, call, growth)
    name = fresh_name(facts, node, f"{stem(facts, growth.store, 'tensor')}_parts", path(growth.store))
    if loop is None or name is None:
        return None
    store = written(facts, growth.store)
    parts = [written(facts, part).then(".clone()" if needs_copy(facts, part, loop) else "") for part in growth.parts]
    options = [facts.source.code(argument).rstrip(", \n") for argument in call.node.args[1:]]
    joined = called(facts.source.code(call.node.func), f"{name}[::-1]" if growth.prepends else name, *options)
    lines = [f"{store} = {joined}"]
    if growth.first_test is not None:
        lines = indented(facts, f"if {name}:", lines)
    elif call.op not in _KEEP_RANK or not is_tensor(facts, growth.old):
        lines = indented(facts, f"if len({name}) > 1:", lines)
    before = insert_before(facts, loop.node, [f"{name} = [{'' if growth.first_test else store}]"])
    during = replace_statement(facts, growth.statement, [f"{name}.append({part})" for part in parts])
    after = insert_after(facts, loop.node, lines)
    if before is None or during is None or after is None:
        return None
    assumed = ["the parts have one dtype", *assumed_of(facts, growth.store)]
    if growth.first_test is None and not is_new(facts, growth.old, facts.tree.module):
        assumed.append("other code does not edit the first tensor during the loop")
    group = f"parts of {facts.tree.order(loop.node)}"
    return rewrite(
        "Collect the parts, and join them after the loop",
        [before, during, after],
        assumed,
        group,
        survives=Capture.ANY,
    )


def _growth(facts: Facts, call: Call) -> _Growth | None:
    statement, listed = facts.tree.statement(call.node), call.args[0] if call.args else None
    if type(statement) is not cst.Assign or len(statement.targets) > 1 or not isinstance(listed, (cst.List, cst.Tuple)):
        return None
    store, parts = statement.targets[0].target, [part.value for part in listed.elements]
    if path(store) is None or len(parts) < 2 or any(type(part) is not cst.Element for part in listed.elements):
        return None
    prepends = path(parts[0]) != path(store)
    if prepends and (len(parts) > 2 or path(parts[1]) != path(store)):
        return None
    growth = _Growth(statement, store, parts[prepends], parts[:1] if prepends else parts[1:], prepends, None)
    choice = _choice(facts, call, statement)
    if choice is None:
        return growth if statement.value is call.node else None
    holder, test, holds_first, first = choice
    is_same = len(growth.parts) == 1 and facts.source.code(first) == facts.source.code(growth.parts[0])
    if not is_same or _holds_at_first(facts, test, store) is not holds_first:
        return None
    return growth._replace(statement=holder, first_test=test)


def _choice(
    facts: Facts, call: Call, statement: cst.Assign
) -> tuple[cst.CSTNode, cst.BaseExpression, bool, cst.BaseExpression] | None:
    """For `x = a if test else cat(...)` and its `if` statement: that, the test, its outcome for `a`, and `a`."""
    value = statement.value
    if type(value) is cst.IfExp:
        holds_first = value.orelse is call.node
        return statement, value.test, holds_first, value.body if holds_first else value.orelse
    branch = facts.tree.enclosing(statement, cst.If)
    if branch is None or type(branch.orelse) is not cst.Else:
        return None
    arms = [small_statements(branch.body), small_statements(branch.orelse.body)]
    others = [arm[0] for arm in arms if arm != [statement]]
    if len(others) != 1 or any(len(arm) != 1 for arm in arms) or type(other := others[0]) is not cst.Assign:
        return None
    if [path(part.target) for part in other.targets] != [path(statement.targets[0].target)]:
        return None
    return branch, branch.test, arms[0] == [other], other.value


def _holds_at_first(facts: Facts, test: cst.BaseExpression, store: cst.BaseExpression) -> bool | None:
    """How `x is None` or `i == 0` comes out on the first iteration alone. None for any other test."""
    if type(test) is not cst.Comparison or len(test.comparisons) > 1:
        return None
    operator, other = type(test.comparisons[0].operator), test.comparisons[0].comparator
    if path(test.left) == path(store) and path(other) == "None":
        return {cst.Is: True, cst.IsNot: False}.get(operator)
    if int_literal(other) == 0 and _is_counter(facts, test.left):
        return {cst.Equal: True, cst.NotEqual: False, cst.GreaterThan: False}.get(operator)
    return None


def _is_counter(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the name counts the innermost loop's iterations from 0, and its statement runs on each of them."""
    loop = facts.site(node).loop
    counted = facts.call(loop.iterable) if loop is not None else None
    if loop is None or counted is None or len(counted.node.args) != 1 or type(node) is not cst.Name:
        return False
    counter = loop.target if counted.qualified == "builtins.range" else None
    if counted.qualified == "builtins.enumerate" and type(loop.target) is cst.Tuple:
        counter = loop.target.elements[0].value
    found = uses(facts, owner(facts, node), node.value, facts.tree.order(loop.node), facts.tree.last(loop.node))
    is_plain = is_unconditional(facts, node) and not holds(facts, loop.node, cst.Continue, cst.Try)
    return is_plain and [use.node for use in found if use.access is Access.BIND] == [counter]


def _loop(facts: Facts, call: Call, growth: _Growth) -> Loop | None:
    tree, store, test = facts.tree, growth.store, growth.first_test

    def is_only_grown(_: Facts, found: list[cst.BaseExpression]) -> bool:
        return all(
            tree.contains(growth.statement, use) and not any(tree.contains(part, use) for part in growth.parts)
            for use in found
        )

    counts = test is not None and path(getattr(test, "left", None)) != path(store)
    loop = deferrable_loop(facts, store, is_only_grown, restarts=counts)
    if loop is None or call.site.grad_mode is not loop.site.grad_mode or call.unpacks_args or call.unpacks_keywords:
        return None
    if "out" in call.keywords or not all(_outlasts(facts, given.value, loop) for given in call.node.args[1:]):
        return None
    if test is not None:
        return loop if counts or _starts_as_none(facts, store, loop) else None
    # A seed that is edited under another name, or that is not a tensor yet, cannot wait in the list.
    old = growth.old
    is_list = any(facts.value(source).kind is Kind.SEQUENCE for source in sources(facts, old))
    is_shared = is_edited(facts, old, tree.order(loop.node), tree.last(loop.node))
    return None if is_list or is_shared or is_handed_over(facts, old, loop.node) or may_be_none(facts, old) else loop


def _outlasts(facts: Facts, node: cst.BaseExpression, loop: Loop) -> bool:
    if type(node) is cst.Name and not is_bound_before(facts, node, loop.node):
        return False
    is_simple = path(node) is not None or constant(facts, node) is not None
    return (
        is_simple
        and is_pure(facts, node)
        and is_steady(facts, node, facts.tree.order(loop.node), facts.tree.last(loop.node))
    )


def _starts_as_none(facts: Facts, store: cst.BaseExpression, loop: Loop) -> bool:
    seed = last_certain(facts, store.value, loop.node) if type(store) is cst.Name else None
    if seed is None or path(assigned(facts, seed)) != "None" or facts.site(seed).loop is not loop.site.loop:
        return False
    start = facts.tree.last(facts.tree.statement(seed)) + 1
    return not uses(facts, owner(facts, store), seed.value, start, facts.tree.order(loop.node))
