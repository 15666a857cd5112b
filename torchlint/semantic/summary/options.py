"""Which code an ordinary run of training passes by. An option is off unless a default or a config has it on."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name, only_index, path
from torchlint.values import Kind

_BOUNDS: tuple[type[cst.CSTNode], ...] = (cst.If, cst.FunctionDef, cst.For, cst.While)


def is_optional(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a branch around the node, within its innermost loop or function, needs an option or evaluation."""
    loop = facts.site(node).loop
    for branch, child in facts.tree.climb(node, *_BOUNDS):
        if type(branch) is cst.FunctionDef or (loop is not None and branch is loop.node):
            break
        if (
            type(branch) is cst.If
            and child is not branch.test
            and _needs_option(facts, branch.test, child is branch.body)
        ):
            return True
    return False


def _needs_option(facts: Facts, test: cst.BaseExpression, outcome: bool) -> bool:
    """Whether the test has this outcome only outside an ordinary run of training."""
    if type(test) is cst.BooleanOperation:
        sides = (_needs_option(facts, test.left, outcome), _needs_option(facts, test.right, outcome))
        return any(sides) if (type(test.operator) is cst.And) == outcome else all(sides)
    if type(test) is cst.UnaryOperation:
        return type(test.operator) is cst.Not and _needs_option(facts, test.expression, not outcome)
    if type(test) is cst.Comparison:
        operator, other = test.comparisons[0].operator, path(test.comparisons[0].comparator)
        is_truth = type(operator) in (cst.Is, cst.Equal) and other in ("True", "False")
        return is_truth and _needs_option(facts, test.left, outcome == (other == "True"))
    name, constants = last_name(test), facts.tables.constants
    if name.lower() in names.USUAL_SETTINGS or name.lower() in names.ON_GPU:
        return not outcome
    if not outcome or facts.value(test).kind not in (Kind.UNKNOWN, Kind.NUMBER):
        return False
    if type(test) is cst.Name or (type(test) is cst.Call and constants.configured(test)):
        return constants.flag(test) is False
    is_setting = type(test) is cst.Attribute or (
        type(test) is cst.Subscript and type(only_index(test)) is cst.SimpleString
    )
    return is_setting and constants.flag(test) is not True
