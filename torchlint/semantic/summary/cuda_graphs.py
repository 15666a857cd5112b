"""Where a file captures a CUDA graph, and which of its code runs during the capture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from torchlint.queries import query
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path

_BLOCKS = ("torch.cuda.graph", "torch.cuda.graphs.graph")
_WRAPPERS = ("make_graphed_callables", "CudaGraphModule")
"""They capture what they are given. The second is tensordict's."""


class GraphCapture(NamedTuple):
    start: Call
    span: range = range(0)
    """The captured code, as indices into the tree's nodes."""
    targets: Sequence[cst.BaseExpression] = ()


@query()
def captures(facts: Facts) -> list[GraphCapture]:
    calls = facts.calls_named(["graph", "capture_begin", *_WRAPPERS])
    return [found for call in calls if not facts.is_in_test(call.site.scope) and (found := _capture_by(facts, call))]


def _capture_by(facts: Facts, call: Call) -> GraphCapture | None:
    tree, statement = facts.tree, facts.tree.statement(call.node)
    if call.qualified in _BLOCKS and type(statement) is cst.With:
        return GraphCapture(call, range(tree.order(statement.body), tree.last(statement.body) + 1))
    if call.name in _WRAPPERS and call.qualified and call.args:
        return GraphCapture(call, targets=plain_elements(call.args[0]) or call.args[:1])
    for end in facts.calls_named(["capture_end"]) if call.name == "capture_begin" else ():
        is_same = end.site.scope is call.site.scope and path(end.receiver) == path(call.receiver)
        if is_same and tree.order(end.node) > tree.order(call.node):
            return GraphCapture(call, range(tree.last(call.node) + 1, tree.order(end.node)))
    return None


def calls_of(facts: Facts, capture: GraphCapture) -> Iterator[Call]:
    """The calls that the captured code makes whenever it runs."""
    calls = (facts.call(facts.tree.nodes[order]) for order in capture.span)
    return (call for call in calls if call is not None and always_runs(facts, call.node, capture.start.node))


def always_runs(facts: Facts, node: cst.CSTNode, start: cst.CSTNode) -> bool:
    """Whether only loops and `try` stand between the node and an earlier one, or the start of its function."""
    outermost = branch_of(facts, start)
    while (branch := branch_of(facts, node)) is not outermost:
        holder = facts.tree.parent(branch)
        if isinstance(holder, (cst.For, cst.Try)):
            if branch is not holder.body:
                return False
        elif not isinstance(holder, (cst.ListComp, cst.DictComp, cst.GeneratorExp)) or holder.for_in.ifs:
            return holder is start
        node = holder
    return True
