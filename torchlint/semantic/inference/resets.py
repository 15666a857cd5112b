"""The attributes that are emptied on every step, so that filling one is no rare miss of a cache."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.semantic.inference.frame import Tables
from torchlint.semantic.model import conventions
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import last_name, path, small_statements


def reset_each_step(tables: Tables, cls: Class | None) -> frozenset[str]:
    """The paths, such as `self.targets`, that the class's per-step methods or a training loop empty without fail."""
    if cls is None:
        return frozenset()
    if cls not in tables.resets:
        family = (*reversed(cls.ancestors), *cls.subclasses, cls)
        methods = [method for owner in family for method in owner.methods.values()]
        pending = {method.name for method in methods if conventions.runs_per_step(method)} | _called_in_steps(tables)
        seen: set[str] = set()
        found: set[str] = set()
        while pending:
            seen |= pending
            bodies = [method.node.body for method in methods if method.name in pending]
            statements = [each for body in bodies if isinstance(body, cst.BaseSuite) for each in _certain(body)]
            found |= {name for statement in statements for name in _emptied(statement)}
            pending = {last_name(call) for call in _calls(statements) if _is_own(call)} - seen
        tables.resets[cls] = frozenset(found)
    return tables.resets[cls]


def _called_in_steps(tables: Tables) -> set[str]:
    """The names of the methods that a loop calls beside `backward()`."""
    bodies = [*(loop.body for loop in tables.tree.of(cst.For)), *(loop.body for loop in tables.tree.of(cst.While))]
    called = (set(map(last_name, _calls(list(_certain(body))))) for body in bodies)
    return {name for names in called if "backward" in names for name in names}.union(tables.outside.stepped)


def _certain(body: cst.BaseSuite) -> Iterator[cst.CSTNode]:
    """The statements of a block that no condition guards."""
    for statement in small_statements(body):
        if isinstance(statement, (cst.With, cst.Try)):
            yield from _certain(statement.body)
            if type(statement) is cst.Try and statement.finalbody is not None:
                yield from _certain(statement.finalbody.body)
        else:
            yield statement


def _calls(statements: list[cst.CSTNode]) -> list[cst.Call]:
    given = (each.value for each in statements if isinstance(each, (cst.Expr, cst.Assign, cst.Return)))
    return [value for value in given if type(value) is cst.Call]


def _is_own(call: cst.Call) -> bool:
    return type(call.func) is cst.Attribute and last_name(call.func.value) in ("self", "super")


def _emptied(statement: cst.CSTNode) -> list[str]:
    if type(statement) is cst.Assign and _is_empty(statement.value):
        targets: list[cst.BaseExpression] = [part.target for part in statement.targets]
        targets += [each.value for target in targets if type(target) is cst.Tuple for each in target.elements]
        return [name for target in targets if (name := path(target))]
    if type(statement) is cst.Del:
        return [path(statement.target) or ""]
    cleared = (path(call.func) or "" for call in _calls([statement]))
    return [name.removesuffix(".clear") for name in cleared if name.endswith(".clear")]


def _is_empty(node: cst.BaseExpression) -> bool:
    if isinstance(node, (cst.Dict, cst.List)):
        return not node.elements
    if type(node) is cst.Tuple:
        return all(_is_empty(part.value) for part in node.elements)
    if type(node) is cst.Call:
        return last_name(node) in ("dict", "list", "set") and not node.args
    return path(node) in ("None", "False")
