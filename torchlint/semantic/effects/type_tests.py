"""What the branches around a node have asked about a value's type."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, last_name
from torchlint.values import Grad, Kind


def is_doubted(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it is a tensor only by such a test. Code that asks is mostly given something else."""
    tested = (facts.value(subject) for subject, types in _passed(facts, node) if "Tensor" in types)
    return any(value.kind is not Kind.TENSOR and value.grad is not Grad.LIKELY for value in tested)


def is_tested_list(facts: Facts, node: cst.CSTNode) -> bool:
    return any(types and types <= {"list", "tuple"} for _, types in _passed(facts, node))


def _passed(facts: Facts, node: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, set[str]]]:
    """The tests of the same expression that have held."""
    for branch, child in facts.tree.climb(node, cst.If, cst.IfExp):
        if isinstance(branch, (cst.If, cst.IfExp)) and child is branch.body:
            test = branch.test
            while type(test) is cst.BooleanOperation and type(test.operator) is cst.And:
                test = test.left
            if (found := _type_test(facts, test)) is not None and found[0].deep_equals(node):
                yield found


def _type_test(facts: Facts, test: cst.BaseExpression) -> tuple[cst.BaseExpression, set[str]] | None:
    call, types = facts.call(test), None
    if type(test) is cst.Comparison and type(test.comparisons[0].operator) in (cst.Equal, cst.Is, cst.In):
        call, types = facts.call(test.left), test.comparisons[0].comparator
        call = call if call is not None and call.name == "type" else None
    elif call is not None and call.name == "isinstance" and len(call.args) == 2:
        types = call.args[1]
    if call is None or not call.args:
        return None
    if types is None:
        return (call.args[0], {"Tensor"}) if call.name == "is_tensor" else None
    return call.args[0], set(map(last_name, descendants(types))) - {""}
