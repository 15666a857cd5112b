"""What a cost is worth where it stands."""

from __future__ import annotations

import libcst as cst

from torchlint.findings import Severity
from torchlint.knowledge import names
from torchlint.project.context import Level
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, is_called_through, is_in_training, needs_option
from torchlint.syntax.nodes import descendants, int_literal, last_name, small_statements
from torchlint.values import Kind, Role


def severity_at(facts: Facts, node: cst.CSTNode, heat: Heat, in_a_step: Severity) -> Severity:
    """Outside a step, only a cost that grows with the data is worth a warning, and only where the code may be hot.

    So it is with what a step of inference calls, which is mostly there to bring results to the host.
    """
    if in_a_step is Severity.INFO or is_check(facts, node) or _is_degenerate_case(facts, node):
        return Severity.INFO
    if in_a_step is Severity.WARNING and needs_option(facts, heat, node):
        return Severity.INFO
    if is_in_training(facts, heat) or (heat.level is Level.STEP and not is_called_through(facts, heat)):
        return in_a_step
    return Severity.WARNING if in_a_step is Severity.ERROR and heat.level >= Level.UNKNOWN else Severity.INFO


def is_check(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is in a test that stops the run, or that looks for numbers which are not finite."""
    statement = facts.tree.statement(node)
    if type(statement) is not cst.If:
        return type(statement) is cst.Assert
    last = small_statements(statement.body)[-1]
    if type(last) is cst.Raise or (type(last) is cst.Expr and last_name(last.value) in names.COMPLAINTS):
        return True
    return any(last_name(part) in names.FINITENESS for part in descendants(statement.test))


def _is_degenerate_case(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is under a test that some size or count is 0, or is 1 and so ends the function."""
    for branch, child in facts.tree.climb(node, cst.If):
        test = branch.test
        if child is branch.body and type(test) is cst.Comparison and type(test.comparisons[0].operator) is cst.Equal:
            is_size = facts.value(test.left).role is Role.EXTENT or last_name(test.left) in ("len", "numel")
            is_size = is_size or facts.value(test.left).kind is Kind.TENSOR
            size, leaves = int_literal(test.comparisons[0].comparator), type(small_statements(child)[-1]) is cst.Return
            if is_size and (size == 0 or (size == 1 and leaves)):
                return True
    return False
