"""Whether Python has a use for a value that no tensor could serve."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import ops
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.effects.syncs import Read
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import last_name, path

_TAKE_NUMBERS = ops.TAKES_SIZES | {"range", "split", "chunk", "pad", "interpolate"}
_MOST_READS = 8


def is_hard_to_avoid(facts: Facts, read: Read) -> bool:
    """A size must be on the host. What is read only if it is a tensor is as often none, unless a caller shows one."""
    if read.how.startswith("A tensor as") and not read.how.endswith("factor"):
        return facts.site(read.node).loop is None
    if facts.site(read.node).loop is None and (read.how == "`.tolist()`" or _gives_size(facts, read.node)):
        return True
    tests = [outer.test for outer in facts.tree.around(read.node, cst.If)]
    tests += (outer.test for outer in facts.tree.around(read.node, cst.IfExp))
    return any(_doubts_type(facts, test, path(read.tensor)) for test in tests)


def _gives_size(facts: Facts, node: cst.CSTNode) -> bool:
    statement = facts.tree.statement(node)
    reads = later_reads(facts, statement.value)[:_MOST_READS] if type(statement) is cst.Assign else []
    return any(
        type(outer) is cst.Slice or last_name(outer) in _TAKE_NUMBERS
        for use in filter(None, (node, *reads))
        for outer in facts.tree.around(use, cst.Call, cst.Slice)
    )


def _doubts_type(facts: Facts, test: cst.BaseExpression, name: str | None) -> bool:
    call = facts.call(test)
    if call is None or call.name not in ("isinstance", "is_tensor") or name is None or path(call.subject) != name:
        return False
    return facts.value(call.subject).kind is not Kind.TENSOR
