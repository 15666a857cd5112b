"""Finds the expression that a traced instruction belongs to, with the facts of its file."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import libcst as cst

from torchlint.confirm.child.protocol import ProjectFrame
from torchlint.files.code import Code, Unreadable
from torchlint.findings import Location
from torchlint.semantic.facts import Facts
from torchlint.syntax.program import Program
from torchlint.syntax.stack import on_large_stack
from torchlint.syntax.tree import children

Answer = TypeVar("Answer")


def ask_at(frame: ProjectFrame | None, question: Callable[[Facts, cst.BaseExpression], Answer | None]) -> Answer | None:
    """None where the code cannot be read, and under Python 3.10, whose frames have no columns."""
    if frame is None or frame.column is None or frame.end_column is None:
        return None
    lines = linecache.getlines(frame.filename)
    if frame.end_row > len(lines):
        return None
    start, end = _location(lines, frame.row, frame.column), _location(lines, frame.end_row, frame.end_column)

    def ask(facts: Facts) -> Answer | None:
        node = _around(facts, start, end)
        return question(facts, node) if node else None

    return ask_of(frame.filename, ask)


def ask_of(filename: str, question: Callable[[Facts], Answer | None]) -> Answer | None:
    """None where the file cannot be read."""

    def ask() -> Answer | None:
        facts = _facts("".join(linecache.getlines(filename)))
        return question(facts) if facts else None

    return on_large_stack(ask)


def _location(lines: list[str], row: int, byte: int) -> Location:
    return Location(row, len(lines[row - 1].encode(errors="replace")[:byte].decode(errors="replace")) + 1)


@lru_cache(maxsize=32)
def _facts(text: str) -> Facts | None:
    try:
        return Facts(Program(Code.script(text)).source)
    except (Unreadable, RecursionError):
        return None


def _around(facts: Facts, start: Location, end: Location) -> cst.BaseExpression | None:
    """The innermost expression that holds all from `start` to `end`."""
    positions = facts.source.positions
    first, last = positions.offset(start), positions.offset(end)
    found, waiting = None, children(facts.tree.module)
    while waiting:
        node = waiting.pop()
        if isinstance(node, (cst.BaseExpression, cst.BaseSmallStatement)):
            span = positions.span(node)
            if not span.start <= first <= last <= span.end:
                continue
            found = node if isinstance(node, cst.BaseExpression) else found
        waiting += children(node)
    return found
