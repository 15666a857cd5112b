"""Turns a function with some chosen statements into a module that runs only those.

The chosen statements keep their rows and columns, so the tracer charges them as it would in the real program. Every
other statement becomes a call that shows the harness what it would have read, and renews what it would have written.
"""

from __future__ import annotations

import ast
import copy
import re
from typing import Any, TypeVar

from torchlint.confirm import syntax
from torchlint.confirm.child.snippets.job import INPUT, LAPS, RETURN, SKIP
from torchlint.confirm.lifting import names
from torchlint.confirm.lifting.selection import DEFINITIONS, Selection
from torchlint.confirm.syntax import Extent, extent

Node = TypeVar("Node", bound=ast.AST)

# Methods of tensors and arrays that reach outside the process, and `backward`, for which inputs have no graph.
_WITHHELD = re.compile(r"__|tofile$|dump$|ctypes$|share_memory_$|backward$")
_LONGEST_LABEL = 40


def rewrite(scope: ast.AST, selection: Selection, reach: Extent | None = None) -> ast.Module:
    """`reach` is a span that must run, whatever the conditions before it in its statement say."""
    module = ast.Module(_block(syntax.blocks(scope)[0], selection), [])
    if reach:
        _Shortcut(reach).visit(module)
    _Defuser().visit(module)
    return ast.fix_missing_locations(module)


def _block(block: list[ast.stmt], selection: Selection) -> list[ast.stmt]:
    rewritten: list[ast.stmt] = []
    for statement in block:
        if statement in selection.whole:
            rewritten.append(copy.deepcopy(statement))
        elif selection.reaches(statement):
            rewritten += _opened(statement, selection)
        else:
            rewritten.append(_skip(statement, statement, selection.totals))
    return rewritten


def _opened(statement: ast.stmt, selection: Selection) -> list[ast.stmt]:
    """A compound statement, with each branch that holds a chosen statement taken."""
    opened = _header(statement) if statement in selection.headers else []
    for block in syntax.blocks(statement):
        if not any(map(selection.reaches, block)):
            opened += (_skip(each, each, selection.totals) for each in block)
        elif isinstance(statement, syntax.LOOPS) and block is statement.body:
            opened.append(_loop(statement, _block(block, selection)))
        else:
            opened += [_skip(item, statement) for item in getattr(statement, "items", ())] + _block(block, selection)
    return opened


def _header(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, (ast.If, ast.While)):
        return [_test(copy.deepcopy(statement.test), statement)]
    parts = (getattr(part, "context_expr", part) for part in ast.iter_child_nodes(statement))
    loaded = (part for part in parts if isinstance(part, ast.expr) and not names.binds(part))
    return [_at(ast.Expr(copy.deepcopy(part)), statement) for part in loaded]


def _loop(loop: ast.For | ast.AsyncFor | ast.While, body: list[ast.stmt]) -> ast.stmt:
    """A few laps. A counter counts, and any other loop variable is a new input on each."""
    target: ast.expr = ast.Name("__lap__", ast.Store())
    if not isinstance(loop, ast.While):
        if syntax.last_name(loop.iter) == "range" and isinstance(loop.target, ast.Name):
            target = ast.Name(loop.target.id, ast.Store())
        else:
            body = [_skip(loop.target, loop), *body]
    return _at(ast.For(target, ast.Constant(tuple(range(LAPS))), body, []), loop)  # type: ignore[arg-type]


def _skip(node: ast.AST, place: ast.stmt, totals: frozenset[str] = frozenset()) -> ast.stmt:
    label = ast.unparse(node).partition("\n")[0][:_LONGEST_LABEL]
    written = {node.name} if isinstance(node, DEFINITIONS) else names.writes(node)
    unnoticed = totals and totals & names.only_added_to(node)
    arguments = label, tuple(sorted(names.reads(node) - unnoticed)), tuple(sorted(written - unnoticed))
    return _at(ast.Expr(_call(SKIP, *map(ast.Constant, arguments))), place)  # type: ignore[arg-type]


def _test(test: ast.expr, statement: ast.stmt) -> ast.stmt:
    """Some Python versions give the jump, which reads the value, the position of the whole statement."""
    return ast.copy_location(ast.If(test, [_at(ast.Pass(), statement)], []), statement)


def _call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(args), [])


def _at(node: Node, place: ast.stmt) -> Node:
    """At the statement's start and of no length, so that it lies in no finding's span."""
    vars(node).update(lineno=place.lineno, end_lineno=place.lineno, col_offset=0, end_col_offset=0)
    return node


class _Shortcut(ast.NodeTransformer):
    def __init__(self, span: Extent) -> None:
        self._span = span

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        taken = [branch for branch in (node.body, node.orelse) if extent(branch).contains(self._span)]
        return self.visit(taken[0]) if taken else self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if extent(node).contains(self._span):
            last = extent(node.values[-1]).end
            node.values = [value for value in node.values if extent(value).end >= min(self._span.start, last)]
        return self.generic_visit(node) if len(node.values) > 1 else self.visit(node.values[0])


class _Defuser(ast.NodeTransformer):
    """Replaces what cannot run at the top of a module, what would stop on made-up values, and what has side effects."""

    def visit_Return(self, node: ast.Return) -> ast.AST:
        value = [self.visit(node.value)] if node.value else []
        return ast.copy_location(ast.Raise(_call(RETURN, *value)), node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return _test(self.visit(node.test), node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        arguments = node.exc.args if isinstance(node.exc, ast.Call) else []
        return ast.copy_location(ast.Expr(ast.List([self.visit(each) for each in arguments], ast.Load())), node)

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> ast.AST:
        value = [self.visit(node.value)] if node.value else []
        return ast.copy_location(ast.Call(_call(INPUT, ast.Constant("yield")), value, []), node)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return self.visit_Yield(node)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        return self.visit(node.value)  # type: ignore[no-any-return]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return _at(ast.Pass(), node)
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _WITHHELD.match(node.attr) and isinstance(node.ctx, ast.Load):
            stand_in = _call(INPUT, ast.Constant(node.attr.strip("_")))
            # The receiver still runs, since the finding may be in it.
            both = ast.Tuple([self.visit(node.value), stand_in], ast.Load())
            return ast.copy_location(ast.Subscript(both, ast.Constant(1), ast.Load()), node)
        return self.generic_visit(node)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.Delete, *DEFINITIONS)):
            return _at(ast.Pass(), node)
        return super().visit(node)
