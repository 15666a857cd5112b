"""A file as the interpreter sees it. Bytecode carries the positions of `ast`, and only `ast` can be compiled."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.findings import Location

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Point(NamedTuple):
    row: int
    byte: int
    """UTF-8 bytes from the start of the row."""


class Extent(NamedTuple):
    start: Point
    end: Point

    def contains(self, other: Extent) -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: Extent) -> bool:
        return self.start < other.end and other.start < self.end


def extent(node: ast.stmt | ast.expr) -> Extent:
    return Extent(Point(node.lineno, node.col_offset), Point(node.end_lineno or 0, node.end_col_offset or 0))


def blocks(statement: ast.AST) -> list[list[ast.stmt]]:
    """The bodies of a compound statement, in source order."""
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    found = [getattr(statement, "body", []), *(clause.body for clause in clauses)]
    return [block for block in (*found, getattr(statement, "orelse", []), getattr(statement, "finalbody", [])) if block]


def header(statement: ast.stmt) -> Extent:
    """A simple statement, or a compound one up to the end of the last expression before its body."""
    whole = extent(statement)
    if not blocks(statement):
        return whole
    body = extent(blocks(statement)[0][0]).start
    parts = [getattr(child, "context_expr", child) for child in ast.iter_child_nodes(statement)]
    ends = [extent(part).end for part in parts if isinstance(part, ast.expr) and extent(part).end <= body]
    return Extent(whole.start, max(ends, default=whole.start))


def dotted(node: ast.AST) -> str:
    """`a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        return dotted(node.value) and f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    """The name that an expression ends in, looking through a call."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else dotted(node)


class Syntax:
    """`text` ends its lines in line feeds. If this interpreter cannot parse it, the module is empty."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.module = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.module = ast.Module([], [])

    def point(self, location: Location) -> Point:
        line = self.lines[location.row - 1] if location.row <= len(self.lines) else ""
        return Point(location.row, len(line[: location.column - 1].encode(errors="replace")))

    def location(self, point: Point) -> Location:
        before = self.lines[point.row - 1].encode(errors="replace")[: point.byte]
        return Location(point.row, len(before.decode(errors="replace")) + 1)

    def statements_at(self, point: Point) -> list[ast.stmt]:
        """The statements that hold a point, outermost first."""
        found: list[ast.stmt] = []
        outer: ast.AST = self.module
        while inner := [each for block in blocks(outer) for each in block if _holds(each, point)]:
            found.append(inner[0])
            outer = inner[0]
        return found


def expressions_around(statement: ast.stmt, span: Extent) -> Iterator[ast.expr]:
    """The statement's expressions that hold a span, outermost first."""
    return (node for node in ast.walk(statement) if isinstance(node, ast.expr) and extent(node).contains(span))


def _holds(statement: ast.stmt, point: Point) -> bool:
    return extent(statement).start <= point < extent(statement).end
