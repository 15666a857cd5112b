"""Which names a statement reads and writes, and what a file's imports mean."""

from __future__ import annotations

import ast

from torchlint.confirm.syntax import dotted
from torchlint.knowledge import containers, ops


def reads(node: ast.AST) -> set[str]:
    """Plain names."""
    found = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
    return found | {dotted(each.target) for each in ast.walk(node) if isinstance(each, ast.AugAssign)} - {""}


def only_added_to(node: ast.AST) -> set[str]:
    """Names that appear in it as the targets of `+=`, and nowhere else."""
    additions = (each for each in ast.walk(node) if isinstance(each, ast.AugAssign) and isinstance(each.op, ast.Add))
    targets = {each.target for each in additions}
    others = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each not in targets}
    return {each.id for each in targets if isinstance(each, ast.Name)} - others


def binds(node: ast.AST) -> set[str]:
    """The dotted names that it gives a new value."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {node.name}
    targets = (each for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))
    return {dotted(each) for each in targets if not isinstance(each.ctx, ast.Load)} - {""}


def writes(node: ast.AST) -> set[str]:
    """The dotted names that it binds, or whose values it edits in place."""
    edited: list[ast.expr] = []
    for each in ast.walk(node):
        if isinstance(each, ast.Subscript) and not isinstance(each.ctx, ast.Load):
            edited.append(each)
        elif isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute) and _edits(each.func.attr):
            edited.append(each.func.value)
    return binds(node) | {_owner(each) for each in edited} - {""}


def _edits(method: str) -> bool:
    return ops.is_in_place(method) or method in containers.EDITS


def _owner(node: ast.expr) -> str:
    """`x` for `x[i][j]` and for `x.data`."""
    while isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr == "data"):
        node = node.value
    return dotted(node)


def imports(module: ast.Module, scope: ast.AST) -> dict[str, str]:
    """The dotted name behind each imported name. A parameter that hides an import, or a builtin, means nothing."""
    found: dict[str, str] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                found.setdefault(alias.asname or root, alias.name if alias.asname else root)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found.setdefault(alias.asname or alias.name, f"{'.' * node.level}{node.module}.{alias.name}")
    defined = [node for node in module.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    hidden = [node.name for node in defined]
    if scope is not module:
        hidden += (node.arg for node in ast.walk(scope) if isinstance(node, ast.arg))
    return found | dict.fromkeys(hidden, "")
