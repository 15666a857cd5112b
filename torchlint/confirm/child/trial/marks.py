"""Compiles a text with calls that record its values. Its rows and columns stay, and so does its source."""

from __future__ import annotations

import ast
from collections import defaultdict
from types import CodeType
from typing import Any

from .exchange import Mark, Text

RECORDER = "__torchlint_record__"
"""The name of a built-in function. It takes a stream and a value, and returns the value."""


def compile_marked(text: Text, filename: str) -> CodeType:
    module = _Marker(text.marks).visit(ast.parse(text.source, filename))
    code: CodeType = compile(module, filename, "exec", dont_inherit=True)
    return code


class _Marker(ast.NodeTransformer):
    def __init__(self, marks: tuple[Mark, ...]) -> None:
        self._marks: dict[tuple[int, int], list[Mark]] = defaultdict(list)
        for mark in marks:
            self._marks[mark.row, mark.column].append(mark)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        before, after = [], []
        for mark in self._marks.get((node.lineno, node.col_offset), ()):
            call = f"{RECORDER}({mark.stream!r}, {{}})"
            if mark.name:
                # The name is not bound after a loop that did not run.
                after.append(_statement(f"try: {call.format(mark.name)}\nexcept Exception: pass", node))
            elif mark.part:
                _wrap(node, mark)
            elif isinstance(node, (ast.If, ast.While)):
                before.append(_statement(call.format("'reached'"), node))
                node.body.insert(0, _statement(call.format("'taken'"), node.body[0]))
        return [*before, node, *after] if before or after else node


def _statement(code: str, beside: ast.stmt) -> ast.stmt:
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        vars(node).update(lineno=beside.lineno, end_lineno=beside.lineno, col_offset=0, end_col_offset=0)
    return statement


def _wrap(statement: ast.stmt, mark: Mark) -> None:
    *way, last = mark.part
    holder: Any = statement
    for step in way:
        holder = holder[step] if isinstance(step, int) else getattr(holder, step)
    slots: Any = holder if isinstance(last, int) else vars(holder)
    value = slots[last]
    function, stream = ast.Name(RECORDER, ast.Load()), ast.Constant(mark.stream)
    slots[last] = ast.Call(function, [stream, value], [])
    for node in (function, stream, slots[last]):
        ast.copy_location(node, value)
