"""What a cost is worth where it stands."""

from __future__ import annotations

from pathlib import PurePath

import libcst as cst

from torchlint.findings import Severity
from torchlint.knowledge import names
from torchlint.project import questions
from torchlint.project.context import HeatCause, Level
from torchlint.project.summary import Unit
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, is_in_training, needs_option, scope_heat
from torchlint.semantic.heat.multipliers import unit_at
from torchlint.semantic.heat.project import ask, holds_step_loop, number
from torchlint.syntax.nodes import descendants, int_literal, last_name, path, small_statements
from torchlint.values import Kind, Place, Role


def severity_at(
    facts: Facts,
    node: cst.CSTNode,
    heat: Heat,
    in_a_step: Severity,
    tensor: cst.CSTNode | None = None,
    multiplies: bool = False,
) -> Severity:
    """Lowers the severity that a cost would have on every step to what it is worth where the node stands.

    Outside a step, only a cost that multiplies or grows with the data is worth a warning, in code that may be hot.
    """
    if in_a_step is Severity.INFO or is_check(facts, node) or _is_degenerate_case(facts, node):
        return Severity.INFO
    if _is_trial(facts.filename) or _follows_failed_check(facts, node):
        return Severity.INFO
    grows = in_a_step is Severity.ERROR
    if needs_option(facts, heat, node):
        # Whoever turns the option on pays so much that it is worth a warning all the same.
        is_large = heat.level is Level.STEP and (grows or (multiplies and unit_at(facts, heat) is Unit.LAYER))
        return Severity.WARNING if is_large and is_in_training(facts, heat) else Severity.INFO
    if heat.level is Level.STEP:
        is_proven = tensor is None or facts.value(tensor).place is Place.DEVICE
        return Severity.ERROR if grows and is_proven else Severity.WARNING
    if heat.level < Level.UNKNOWN:
        return Severity.INFO
    if is_for_users(facts, node):
        is_worth = grows or multiplies or unit_at(facts, heat) not in (None, Unit.PASS)
    else:
        # No step is seen to come here, so the tensors may as well be results that are on the CPU by now.
        is_worth = (grows or multiplies) and (tensor is None or _is_meant_for_gpu(facts, tensor))
    return Severity.WARNING if is_worth else Severity.INFO


def _is_meant_for_gpu(facts: Facts, tensor: cst.CSTNode) -> bool:
    """Whether it is seen there, or is a parameter that is declared to be a tensor."""
    value, parameters = facts.value(tensor), facts.site(tensor).scope.parameters()
    is_declared = value.proven and any(each.name.value == path(tensor) for each in parameters)
    return is_declared or value.place is Place.DEVICE


def is_for_users(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether all that heats the node's function is that a library offers it, or a caller of it, to its users."""
    return ask(facts, questions.heat, scope_heat(facts, facts.site(node).scope).spot).cause is HeatCause.PUBLIC


def is_in_long_step(facts: Facts, node: cst.CSTNode, heat: Heat) -> bool:
    """Whether the code runs once for each request or each whole generation, beside which one sync is nothing."""
    site = facts.site(node)
    if not is_in_training(facts, heat) and holds_step_loop(facts, site.loop or site.scope, of_batches=False):
        return unit_at(facts, heat) not in (Unit.LAYER, Unit.TOKEN)
    loops = (call.site.loop for call in facts.calls_named(["generate"]) if call.site.loop is not None)
    is_long = any(number(facts, loop) == heat.spot.loop for loop in loops)
    is_whole = is_long or ask(facts, questions.heat, heat.spot).cause is HeatCause.REQUEST
    return is_whole and unit_at(facts, heat) is None


def _is_trial(filename: str) -> bool:
    """Whether the file measures a model or stands among tests, where loops make up inputs and nobody waits for them."""
    file = PurePath(filename)
    folders = () if file.is_absolute() else file.parent.parts
    is_named = file.stem in names.BENCHMARKS or file.stem in names.PROFILING_FILES
    return is_named or any(it in names.TEST_FOLDERS or it in names.BENCHMARKS for it in folders)


def is_check(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is in a test that stops the run, or that looks for numbers which are not finite."""
    statement = facts.tree.statement(node)
    if type(statement) is not cst.If:
        return type(statement) is cst.Assert
    last = small_statements(statement.body)[-1]
    if type(last) is cst.Raise or (type(last) is cst.Expr and last_name(last.value) in names.COMPLAINTS):
        return True
    return any(last_name(part) in names.FINITENESS for part in descendants(statement.test))


def _follows_failed_check(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it runs only once a NaN or an infinity has been found."""
    tests = (branch.test for branch, child in facts.tree.climb(node, cst.If) if child is branch.body)
    return any(map(_finds_bad_number, tests))


def _finds_bad_number(test: cst.BaseExpression) -> bool:
    if type(test) is cst.BooleanOperation:
        return _finds_bad_number(test.left) or _finds_bad_number(test.right)
    return type(test) is cst.Call and any(last_name(part) in ("isnan", "isinf") for part in descendants(test))


def _is_empty_mask(facts: Facts, test: cst.BaseExpression) -> bool:
    """Whether it is `not mask.any()`."""
    is_negated = type(test) is cst.UnaryOperation and type(test.operator) is cst.Not
    call = facts.call(test.expression) if type(test) is cst.UnaryOperation and is_negated else None
    return call is not None and call.op == "any"


def _is_degenerate_case(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the node is under a test that a mask is empty, or that a size is 0, or is 1 and so ends the function."""
    for branch, child in facts.tree.climb(node, cst.If):
        test = branch.test
        if child is branch.body and _is_empty_mask(facts, test):
            return True
        if child is branch.body and type(test) is cst.Comparison and type(test.comparisons[0].operator) is cst.Equal:
            is_size = facts.value(test.left).role is Role.EXTENT or last_name(test.left) in ("len", "numel")
            is_size = is_size or facts.value(test.left).kind is Kind.TENSOR
            size, leaves = int_literal(test.comparisons[0].comparator), type(small_statements(child)[-1]) is cst.Return
            if is_size and (size == 0 or (size == 1 and leaves)):
                return True
    return False
