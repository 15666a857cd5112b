"""The branches that other files may close: those under a test of a parameter, of an attribute or of a call's result."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.project.summary import IS_TENSOR, Condition
from torchlint.project.terms import NOTHING
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.facts import Facts
from torchlint.semantic.summary.terms import Terms, literal_text
from torchlint.syntax.nodes import last_name, path, small_statements, spelling
from torchlint.values import Kind

_CONSTANTS = {"None": None, "True": True, "False": False}
_LEAVING = (cst.Return, cst.Continue, cst.Break)
_MAY_BE_FIXED = (Kind.UNKNOWN, Kind.NUMBER, Kind.STRING)
_MOST_PARTS = 4


class _Need(NamedTuple):
    subject: cst.BaseExpression
    literals: tuple[str | bool | None, ...]
    outcome: bool


class _Span(NamedTuple):
    """The nodes, by their order in the tree, that run only if a test has some outcome."""

    first: int
    last: int
    test: cst.BaseExpression
    outcome: bool


class Conditions:
    def __init__(self, facts: Facts, terms: Terms, numbers: dict[object, int]) -> None:
        self.listed: list[Condition] = []
        self._starts, self._innermost = [0], [NOTHING]
        around: list[tuple[int, int]] = []
        for span in sorted(_spans(facts), key=lambda span: (span.first, -span.last)):
            self._leave(around, span.first)
            number = around[-1][1] if around else NOTHING
            for need in _needs(span.test, span.outcome, _MOST_PARTS):
                may_be_fixed = need.literals in ((None,), IS_TENSOR) or facts.value(need.subject).kind in _MAY_BE_FIXED
                term = terms.of_flag(need.subject) if may_be_fixed else NOTHING
                if terms.is_open(term):
                    function, spelled = numbers[facts.site(span.test).scope], f"{spelling(need.subject)}{need[1:]}"
                    self.listed.append(Condition(number, function, spelled, term, need.literals, need.outcome))
                    number = len(self.listed) - 1
            around.append((span.last, number))
            self._starts.append(span.first)
            self._innermost.append(number)
        self._leave(around, len(facts.tree.nodes) + 1)

    def _leave(self, around: list[tuple[int, int]], order: int) -> None:
        while around and around[-1][0] < order:
            self._starts.append(around.pop()[0] + 1)
            self._innermost.append(around[-1][1] if around else NOTHING)

    def at(self, order: int) -> int:
        """The innermost condition of the node that has this place in the tree."""
        return self._innermost[bisect_right(self._starts, order) - 1]


def _spans(facts: Facts) -> Iterator[_Span]:
    tree = facts.tree
    branches: list[cst.If | cst.IfExp] = [*tree.of(cst.If), *tree.of(cst.IfExp)]
    for branch in branches:
        if (site := facts.site(branch)).scope.name == "__init__" or (site.scope.parent is None and site.loop is None):
            continue
        yield _Span(tree.order(branch.body), tree.last(branch.body), branch.test, True)
        if branch.orelse is not None:
            yield _Span(tree.order(branch.orelse), tree.last(branch.orelse), branch.test, False)
        elif isinstance(branch, cst.If) and type(small_statements(branch.body)[-1]) in _LEAVING:
            block = tree.parent(branch)
            if type(block) is cst.IndentedBlock and tree.last(branch) < tree.last(block):
                yield _Span(tree.last(branch) + 1, tree.last(block), branch.test, False)


def _is_flag(node: cst.BaseExpression) -> bool:
    """Whether it is a variable or an attribute of `self`."""
    return type(node) is cst.Name or (type(node) is cst.Attribute and path(node.value) == "self")


def _tested_for_tensor(test: cst.BaseExpression) -> cst.BaseExpression | None:
    if type(test) is not cst.Call or not test.args or type(test.args[0].value) is not cst.Name:
        return None
    asks = [last_name(test), *(last_name(argument.value) for argument in test.args[1:])]
    return test.args[0].value if asks in (["is_tensor"], ["isinstance", "Tensor"]) else None


def _needs(test: cst.BaseExpression, outcome: bool, depth: int) -> Iterator[_Need]:
    """What must hold for the test to have this outcome."""
    if type(test) is cst.UnaryOperation and type(test.operator) is cst.Not:
        yield from _needs(test.expression, not outcome, depth)
    elif type(test) is cst.BooleanOperation:
        for side in (test.left, test.right) if depth and (type(test.operator) is cst.And) == outcome else ():
            yield from _needs(side, outcome, depth - 1)
    elif type(test) is cst.Comparison and len(test.comparisons) == 1 and _is_flag(test.left):
        operator, other = type(test.comparisons[0].operator), test.comparisons[0].comparator
        options = plain_elements(other) if operator in (cst.In, cst.NotIn) else [other]
        is_equality = operator in (cst.Is, cst.Equal, cst.In)
        is_literal = options and all(path(each) in _CONSTANTS or literal_text(each) for each in options)
        if options and is_literal and (is_equality or operator in (cst.IsNot, cst.NotEqual, cst.NotIn)):
            literals = tuple(literal_text(each) or _CONSTANTS[path(each) or ""] for each in options)
            yield _Need(test.left, literals, outcome == is_equality)
    elif (tested := _tested_for_tensor(test)) is not None:
        yield from [_Need(tested, IS_TENSOR, True)] * outcome
    elif _is_flag(test) or type(test) is cst.Call:
        yield _Need(test, (), outcome)
