"""What a condition says about the code under it: how seldom it runs."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import names
from torchlint.project.summary import Cooling
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.resets import reset_each_step
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, int_literal, last_name, names_in, path, small_statements
from torchlint.values import Kind, Role

_MOST_ACCUMULATED = 128
# Layers alternate in short patterns. With a longer period, something unseen counts.
_LONGEST_PATTERN = 8
_FEW_ROWS = 4


class Odds(NamedTuple):
    """How the code is cooled where a condition holds, and where it does not."""

    if_true: Cooling | None = None
    if_false: Cooling | None = None

    def negated(self) -> Odds:
        return Odds(self.if_false, self.if_true)


_EVEN = Odds()
_SELDOM = Odds(Cooling.INTERVAL)


def odds(frame: Frame, test: cst.BaseExpression) -> Odds:
    """The odds of a condition that has been evaluated."""
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        return odds(frame, test.expression).negated()
    if type(test) is cst.BooleanOperation:
        return Odds(*frame.odds[id(test)])
    if type(test) is cst.Comparison:
        return _comparison(frame, test)
    if type(test) is cst.BinaryOperation:
        return _SELDOM.negated() if _is_period(frame, test) else _EVEN
    role = frame.values[id(test)].role
    if role is Role.SELDOM or role is Role.USUALLY:
        return _SELDOM if role is Role.SELDOM else _SELDOM.negated()
    if path(test) == "False":
        return Odds(Cooling.ASIDE)
    name = last_name(test).lower()
    if name in ("any", "all", "item") and type(test) is cst.Call:
        name = last_name(test.args[0].value if test.args else getattr(test.func, "value", None))
    if name in names.FINITENESS:
        return Odds(None, Cooling.ASIDE) if name == "isfinite" else Odds(Cooling.ASIDE)
    if type(test) is cst.Call and name in ("getattr", "get", "getenv"):
        name = "_".join(arg.value.raw_value.lower() for arg in test.args if type(arg.value) is cst.SimpleString)
    asks_for_cuda = type(test) is cst.Call and frame.values[id(test.func)].const == "torch.cuda.is_available"
    return _odds_of_flag(name, asks_for_cuda)


@lru_cache(maxsize=1024)
def _odds_of_flag(name: str, asks_for_cuda: bool) -> Odds:
    if name in names.ASIDE_FLAGS:
        return Odds(Cooling.ASIDE)
    if name in names.INTERVAL_FLAGS:
        return _SELDOM
    return Odds(None, Cooling.ASIDE) if asks_for_cuda or name in names.DEVICE_FLAGS else _EVEN


def odds_of_or(left: Odds, right: Odds) -> Odds:
    # What stands beside an interval is nearly always another rare case, such as the last step.
    interval = Cooling.INTERVAL if Cooling.INTERVAL in (left.if_true, right.if_true) else None
    return Odds(interval or (left.if_true and right.if_true), left.if_false or right.if_false)


def odds_of_and(left: Odds, right: Odds) -> Odds:
    return odds_of_or(left.negated(), right.negated()).negated()


def _comparison(frame: Frame, test: cst.Comparison) -> Odds:
    left, operator, right = test.left, type(test.comparisons[0].operator), test.comparisons[0].comparator
    if _is_nearly_empty(frame, left, operator, int_literal(right)):
        return _SELDOM
    equal = operator is cst.Equal or operator is cst.In
    if equal or operator is cst.NotEqual:
        other = frame.values[id(right)]
        if _is_last_index(right) and frame.values[id(left)].kind in (Kind.NUMBER, Kind.UNKNOWN):
            return _SELDOM if equal else _SELDOM.negated()
        # No counter is negative, so `max_steps != -1` asks about a setting.
        is_count = _is_counter(frame, left) and not other.tensor_like and (int_literal(right) or 0) >= 0
        if _is_period(frame, left) or _is_period(frame, right) or is_count:
            return _SELDOM if equal else _SELDOM.negated()
        if other.kind is Kind.STRING and (other.text == "cuda" or other.text in names.FALLBACK_DEVICES):
            return Odds(Cooling.ASIDE) if equal != (other.text == "cuda") else Odds(None, Cooling.ASIDE)
    if operator is cst.IsNot and "debug" in last_name(left).lower():
        return Odds(Cooling.ASIDE)
    if operator is cst.GreaterThan or operator is cst.GreaterThanEqual:
        if _is_period(frame, left):
            return _SELDOM.negated()
        if last_name(left).lower() in names.ASIDE_FLAGS:
            return Odds(Cooling.ASIDE)
        since = left.left if type(left) is cst.BinaryOperation and type(left.operator) is cst.Subtract else None
        if since is not None and (frame.values[id(since)].role is Role.CLOCK or _is_counter(frame, since)):
            return _SELDOM
    return _EVEN


def _is_nearly_empty(frame: Frame, size: cst.BaseExpression, operator: type, bound: int | None) -> bool:
    """Whether a comparison says that a tensor has no rows, or fewer than a few, as the test before a fallback does."""
    is_few = operator in (cst.LessThan, cst.LessThanEqual) and bound is not None and 0 <= bound <= _FEW_ROWS
    if not is_few and (operator is not cst.Equal or bound != 0):
        return False
    match size:
        case (
            cst.Call(func=cst.Name("len"), args=[cst.Arg(tensor)])
            | cst.Call(func=cst.Attribute(tensor, cst.Name("numel")))
            | cst.Call(func=cst.Attribute(tensor, cst.Name("size")), args=[cst.Arg(cst.Integer("0"))])
            | cst.Subscript(
                cst.Attribute(tensor, cst.Name("shape")), [cst.SubscriptElement(cst.Index(cst.Integer("0")))]
            )
        ):
            return id(tensor) in frame.values and frame.values[id(tensor)].tensor_like
    return False


def _is_period(frame: Frame, node: cst.BaseExpression) -> bool:
    """Whether this is `i % n`, of a counter and not of a size, where `n` is neither 1 nor one step's accumulation."""
    if type(node) is not cst.BinaryOperation or type(node.operator) is not cst.Modulo:
        return False
    counted, constants = frame.values[id(node.left)], frame.tables.constants
    if counted.role is Role.EXTENT or counted.kind in (Kind.TENSOR, Kind.STRING):
        return False
    period = frame.values[id(node.right)].const
    period = period if type(period) is int else constants.number(node.right)
    if (path(node.left) or "").startswith("self.") and last_name(node.left) in constants.fixed_attributes:
        return _is_counter(frame, node.left) or (period or 0) > _LONGEST_PATTERN
    if last_name(node.right).lower() in names.ACCUMULATION:
        return period is not None and period > _MOST_ACCUMULATED
    return period != 1


def _is_last_index(node: cst.BaseExpression) -> bool:
    """`len(steps) - 1`"""
    if type(node) is not cst.BinaryOperation or type(node.operator) is not cst.Subtract:
        return False
    return int_literal(node.right) == 1 and type(node.left) is cst.Call and last_name(node.left) == "len"


def _is_counter(frame: Frame, node: cst.BaseExpression) -> bool:
    value = frame.values[id(node)]
    if type(node) is cst.BinaryOperation:
        is_shifted = type(node.operator) in (cst.Add, cst.Subtract) and _is_counter(frame, node.left)
        return is_shifted or (type(node.operator) is not cst.Modulo and value.role is Role.COUNTER)
    return value.role is Role.COUNTER or (not value.tensor_like and last_name(node) in names.COUNTERS)


def block_cooling(
    frame: Frame, test: cst.BaseExpression | None, body: cst.BaseSuite, loop: Loop | None
) -> Cooling | None:
    """What a branch's own statements say about how often it runs."""
    statements = small_statements(body)
    if type(statements[-1]) is cst.Raise:
        return Cooling.ASIDE
    stored = []
    for statement in statements:
        if type(statement) is cst.Expr and type(statement.value) is cst.Call:
            name = last_name(statement.value)
            if name in names.COMPLAINTS and len(statements) < 4:
                return Cooling.ASIDE
        elif type(statement) is cst.Assign:
            stored += [target.target for target in statement.targets if type(target.target) is not cst.Name]
    if test is not None and stored and _fills_cache(test, stored) and not _is_reset(frame, test):
        return Cooling.INTERVAL
    if type(test) is cst.Comparison and type(test.comparisons[0].operator) in (cst.GreaterThan, cst.GreaterThanEqual):
        # `if step >= due: due += n`
        due = path(test.comparisons[0].comparator)
        if due and any(type(each) is cst.AugAssign and path(each.target) == due for each in statements):
            return Cooling.INTERVAL
    if test is not None and loop is not None and _is_first_pass(test, body, loop):
        return Cooling.INTERVAL
    return Cooling.EXIT if loop is not None and type(statements[-1]) in (cst.Break, cst.Return) else None


def _is_first_pass(test: cst.BaseExpression, body: cst.BaseSuite, loop: Loop) -> bool:
    """Whether the test needs a variable to be None or false that, in the whole loop, only this branch gives a value."""
    if type(test) is cst.BooleanOperation and type(test.operator) is cst.And:
        return _is_first_pass(test.left, body, loop) or _is_first_pass(test.right, body, loop)
    flag = test.expression if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not else None
    if type(test) is cst.Comparison and type(test.comparisons[0].operator) is cst.Is:
        flag = test.left if path(test.comparisons[0].comparator) == "None" else None
    inside = _assignments(flag.value, body) if type(flag) is cst.Name else 0
    return inside > 0 and inside == _assignments(last_name(flag), loop.node)


def _assignments(name: str, within: cst.CSTNode) -> int:
    holders = (node for node in descendants(within) if isinstance(node, (cst.AssignTarget, cst.AnnAssign, cst.For)))
    return sum(type(node.target) is not cst.Subscript and name in names_in(node.target) for node in holders)


def returns_cached(frame: Frame, test: cst.BaseExpression, body: cst.BaseSuite) -> bool:
    """Whether the branch returns the attribute that its condition looked at, so that only a miss goes on."""
    last = small_statements(body)[-1]
    kept = last.value if type(last) is cst.Return else None
    kept = kept.value if type(kept) is cst.Subscript else kept
    is_tested = type(kept) is cst.Attribute and path(kept) is not None and path(kept) in map(path, descendants(test))
    return is_tested and not _is_reset(frame, test)


def _is_reset(frame: Frame, test: cst.BaseExpression) -> bool:
    """Whether the condition looks at an attribute that is emptied on every step."""
    emptied = reset_each_step(frame.tables, frame.scope.owner)
    return bool(emptied) and any(
        (f"self.{node.raw_value}" if type(node) is cst.SimpleString else path(node)) in emptied
        for node in descendants(test)
    )


def _fills_cache(test: cst.BaseExpression, stored: list[cst.BaseAssignTargetExpression]) -> bool:
    """Whether the branch stores what its condition found missing or stale, so that the next call skips it."""
    attributes = {path(target) for target in stored if type(target) is cst.Attribute} - {None}
    containers = {path(target.value) for target in stored if type(target) is cst.Subscript} - {None}
    for node in descendants(test):
        if type(node) is cst.Comparison and type(node.comparisons[0].operator) is cst.IsNot:
            attributes.discard(path(node.left))
    for node in descendants(test):
        if type(node) is cst.Attribute and path(node) in attributes:
            return True
        if type(node) is cst.SimpleString and f"self.{node.raw_value}" in attributes:
            return True
        if type(node) is cst.ComparisonTarget and type(node.operator) is cst.NotIn:
            if path(node.comparator) in containers:
                return True
        elif (type(node) is cst.UnaryOperation and path(node.expression) in containers) or (
            type(node) is cst.Call and last_name(node) == "len" and any(path(a.value) in containers for a in node.args)
        ):
            return True
    return False
