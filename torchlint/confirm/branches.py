"""Tells from its test whether a branch that has not been taken may be taken later."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchlint.confirm.syntax import dotted, last_name
from torchlint.knowledge import names


def variables(code: Iterable[ast.AST]) -> set[str]:
    """The names that it binds."""
    nodes = [node for each in code for node in ast.walk(each)]
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return parameters | {node.id for node in nodes if isinstance(node, ast.Name) and _is_stored(node)}


def shared_state(code: Iterable[ast.AST]) -> set[str]:
    """The attributes, entries and outer variables that it assigns, which other code can see."""
    nodes = [node for each in code for node in ast.walk(each)]
    outer = {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    return outer | {_key(node) for node in nodes if _is_stored(node) and not isinstance(node, ast.Name)}


def tests_options(test: ast.expr, changing: set[str]) -> bool:
    """Whether it asks only for flags and modes, and for none that is `changing`."""
    match test:
        case ast.BoolOp(values=parts):
            return all(tests_options(part, changing) for part in parts)
        case (
            ast.UnaryOp(op=ast.Not(), operand=inner)
            | ast.Compare(left=inner, comparators=[ast.Constant(value=None | str() | 0)])
        ):
            return tests_options(inner, changing)
        case ast.Call(func=ast.Name(id="isinstance" | "hasattr")) | ast.Constant():
            return True
        case ast.Name() | ast.Attribute() | ast.Subscript(slice=ast.Constant(value=str())):
            return _key(test) not in changing
    return False


def runs_once(statement: ast.stmt) -> bool:
    """A cached function, or an `if` that fills a cache or is for the first step."""
    match statement:
        case ast.FunctionDef(decorator_list=decorators):
            return any(last_name(each) in names.CACHES for each in decorators)
        case ast.If(test=ast.Compare(left=counter, ops=[ast.Eq()], comparators=[ast.Constant(value=0)])):
            return last_name(counter) in ("step", "global_step")
        case ast.If(test=test, body=body):
            stored = [node for each in body for node in ast.walk(each) if _is_stored(node)]
            filled = {dotted(node.value if isinstance(node, ast.Subscript) else node) for node in stored} - {""}
            return not filled.isdisjoint(_missing(test))
    return False


def _missing(test: ast.expr) -> Iterator[str]:
    """The names that a test finds to be unset."""
    for node in ast.walk(test):
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=ast.Call(args=[owner, ast.Constant(value=str(name))])):
                yield f"{dotted(owner)}.{name}"
            case (
                ast.Compare(left=value, ops=[ast.Is()])
                | ast.Compare(ops=[ast.NotIn()], comparators=[value])
                | ast.UnaryOp(op=ast.Not(), operand=value)
            ):
                yield dotted(value)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _key(node: ast.AST) -> str:
    """What tells a variable, an attribute or an entry from others, whatever object holds it."""
    if isinstance(node, ast.Subscript):
        return f"[{ast.unparse(node.slice)}]"
    return f".{node.attr}" if isinstance(node, ast.Attribute) else dotted(node)
