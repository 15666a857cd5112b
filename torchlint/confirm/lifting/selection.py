"""Chooses the statements that a snippet keeps."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from torchlint.confirm import syntax
from torchlint.confirm.lifting import names
from torchlint.confirm.syntax import Extent, blocks, extent, header
from torchlint.knowledge import dtypes, ops

DEFINITIONS = (*syntax.FUNCTIONS, ast.ClassDef)
_NEVER_KEPT = (*DEFINITIONS, ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal)
_CONVERSIONS = (ops.MOVES - {"cpu"}) | dtypes.CAST_METHODS.keys()


@dataclass(slots=True)
class Selection:
    whole: set[ast.stmt] = field(default_factory=set)
    """Statements that run as they are written."""
    headers: set[ast.stmt] = field(default_factory=set)
    """Compound statements of which only the header must run."""
    totals: frozenset[str] = frozenset()
    """Names that the flagged statement adds to. A fix may put that off, which other additions cannot notice."""

    def add(self, statement: ast.stmt) -> None:
        (self.headers if blocks(statement) else self.whole).add(statement)

    def reaches(self, statement: ast.stmt) -> bool:
        """Whether the statement is chosen, or holds one that is."""
        return any(extent(statement).contains(extent(each)) for each in (*self.whole, *self.headers))

    def copy(self) -> Selection:
        return Selection(set(self.whole), set(self.headers), self.totals)


def statements_in(scope: ast.AST) -> Iterator[ast.stmt]:
    """A scope's statements in source order, without those of inner functions."""
    for statement in (each for block in blocks(scope) for each in block):
        if not isinstance(statement, _NEVER_KEPT):
            yield statement
            yield from statements_in(statement)


def add_edited(selection: Selection, scope: ast.AST, edits: Iterable[Extent]) -> None:
    """A loop whose header is edited may have been replaced, so all of it runs."""
    for edit in edits:
        for statement in statements_in(scope):
            own = header(statement)
            if own.overlaps(edit) or own.start < edit.start < own.end:
                is_replaced = isinstance(statement, syntax.LOOPS) or edit.contains(extent(statement))
                selection.whole.add(statement) if is_replaced else selection.add(statement)


def add_earlier_conversion(selection: Selection, scope: ast.AST, statement: ast.stmt, span: Extent) -> None:
    """A cast or a move can only be seen to repeat if the first one runs too."""
    flagged = {source for source, call in _conversions(statement) if extent(call).overlaps(span)}
    earlier = [
        each
        for each in statements_in(scope)
        if header(each).end <= extent(statement).start and any(source in flagged for source, _ in _conversions(each))
    ]
    if earlier:
        selection.add(earlier[-1])


def _conversions(statement: ast.stmt) -> Iterator[tuple[str, ast.Call]]:
    own = header(statement)
    for node in ast.walk(statement):
        match node:
            case ast.Call(ast.Attribute(source, name)) if name in _CONVERSIONS and own.contains(extent(node)):
                yield ast.dump(source), node


def with_definitions(selection: Selection, scope: ast.AST, is_computation: Callable[[ast.expr], bool]) -> Selection:
    """Also the earlier assignments that the chosen statements depend on, where those are plain computation."""
    wider = selection.copy()
    needed: set[str] = set()
    for statement in reversed(list(_on_the_way(scope, selection))):
        if statement in selection.whole or statement in selection.headers:
            needed |= _reads(statement, statement in selection.whole)
        elif selection.reaches(statement):
            needed -= names.binds(statement.target) if isinstance(statement, (ast.For, ast.AsyncFor)) else set()
        elif written := names.writes(statement) & needed:
            is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign))
            if is_assignment and (value := getattr(statement, "value", None)) and is_computation(value):
                wider.whole.add(statement)
                needed = needed - names.binds(statement) | names.reads(statement)
            else:
                needed -= written
    return wider


def _on_the_way(scope: ast.AST, selection: Selection) -> Iterator[ast.stmt]:
    """The statements of the blocks that hold a chosen one."""
    for block in blocks(scope):
        if any(map(selection.reaches, block)):
            for statement in block:
                yield statement
                if statement not in selection.whole:
                    yield from _on_the_way(statement, selection)


def _reads(statement: ast.stmt, whole: bool) -> set[str]:
    if whole:
        return names.reads(statement)
    parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, (ast.expr, ast.withitem)))
    return set().union(*map(names.reads, parts))
