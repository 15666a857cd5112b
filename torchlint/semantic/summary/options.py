"""Which code an ordinary run passes by. An option is off unless a default or a config has it on."""

from __future__ import annotations

from collections.abc import Collection

import libcst as cst

from torchlint.knowledge import names
from torchlint.queries import query
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name, only_index, path
from torchlint.values import Kind

_BOUNDS: tuple[type[cst.CSTNode], ...] = (cst.If, cst.FunctionDef, cst.For, cst.While)
_LEAST_MODES = 3


def is_optional(facts: Facts, node: cst.CSTNode, on: Collection[str] = ()) -> bool:
    """Whether a branch around the node, within its innermost loop or function, needs an option.

    `on` are the flags that callers switch on.
    """
    loop = facts.site(node).loop
    for branch, child in facts.tree.climb(node, *_BOUNDS):
        if type(branch) is cst.FunctionDef or (loop is not None and branch is loop.node):
            break
        if (
            type(branch) is cst.If
            and child is not branch.test
            and _needs_option(facts, branch.test, child is branch.body, on)
        ):
            return True
    return False


def _needs_option(facts: Facts, test: cst.BaseExpression, outcome: bool, on: Collection[str]) -> bool:
    """Whether the test has this outcome only outside an ordinary run."""
    if type(test) is cst.BooleanOperation:
        sides = (_needs_option(facts, test.left, outcome, on), _needs_option(facts, test.right, outcome, on))
        return any(sides) if (type(test.operator) is cst.And) == outcome else all(sides)
    if type(test) is cst.UnaryOperation:
        return type(test.operator) is cst.Not and _needs_option(facts, test.expression, not outcome, on)
    if type(test) is cst.Comparison:
        operator, other = test.comparisons[0].operator, path(test.comparisons[0].comparator)
        is_truth = type(operator) in (cst.Is, cst.Equal) and other in ("True", "False")
        if not is_truth:
            return outcome and _is_other_mode(facts, test)
        return _needs_option(facts, test.left, outcome == (other == "True"), on)
    name, constants = last_name(test), facts.tables.constants
    if name.lower() in names.MODE_FLAGS:
        return False
    if name.lower() in names.USUAL_SETTINGS or name.lower() in names.ON_GPU:
        return not outcome
    if not outcome or path(test) in on or facts.value(test).kind not in (Kind.UNKNOWN, Kind.NUMBER):
        return False
    if last_name(test) == "get" and type(test) is cst.Call and last_name(getattr(test.func, "value", None)) == "kwargs":
        return len(test.args) == 1 or path(test.args[1].value) in ("False", "None")
    if type(test) is cst.Name or (type(test) is cst.Call and constants.configured(test)):
        return constants.flag(test) is False
    is_setting = type(test) is cst.Attribute or (
        type(test) is cst.Subscript and type(only_index(test)) is cst.SimpleString
    )
    return is_setting and constants.flag(test) is not True


def _is_other_mode(facts: Facts, test: cst.Comparison) -> bool:
    """Whether it picks one of a menu of modes by its name, and the default is another of them."""
    menu = _menus(facts).get((facts.site(test).scope, path(test.left)), {})
    default = facts.tables.constants.mode(test.left) if len(menu) >= _LEAST_MODES and test in menu else None
    return default in menu.values() and menu[test] != default


@query()
def _menus(facts: Facts) -> dict[tuple[Scope, str | None], dict[cst.Comparison, str]]:
    """For each function and variable, the tests `variable == "name"` of its `if` statements, with those names."""
    found: dict[tuple[Scope, str | None], dict[cst.Comparison, str]] = {}
    for test in (branch.test for branch in facts.tree.of(cst.If)):
        match test:
            case cst.Comparison(left, [cst.ComparisonTarget(cst.Equal(), cst.SimpleString() as name)]) if path(left):
                found.setdefault((facts.site(test).scope, path(left)), {})[test] = name.raw_value
    return found
