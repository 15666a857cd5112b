"""A file with one fix applied, and the way from its old statements to its new ones."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torchlint.confirm.lifting import selection
from torchlint.confirm.lifting.selection import DEFINITIONS, Selection
from torchlint.confirm.syntax import Extent, Point, Syntax, extent
from torchlint.files.code import Code
from torchlint.findings import Edit
from torchlint.fixing.applying.splicing import Splice


class FixedFile:
    def __init__(self, text: str, source: Syntax, edits: Sequence[Edit]) -> None:
        splice = Splice(Code.script(text))
        splice.add(edits)
        self._source = Syntax(splice.result().text())
        self.module = self._source.module
        self.replaced: list[Extent] = []
        """What each edit removes, in the old text."""
        self._inserted: list[Extent] = []
        for edit in sorted(edits, key=lambda edit: (edit.location, edit.end_location)):
            old = Extent(source.point(edit.location), source.point(edit.end_location))
            start = self._moved(old.start)
            *rows, last = edit.content.encode().split(b"\n")
            self._inserted.append(Extent(start, Point(start.row + len(rows), len(last) + (0 if rows else start.byte))))
            self.replaced.append(old)

    def scope(self, old: ast.AST) -> ast.AST | None:
        """The function, class or module that an old one has become."""
        if not isinstance(old, DEFINITIONS):
            return self.module if self.module.body else None
        found = self._source.statements_at(self._moved(extent(old).start))
        return found[-1] if found and isinstance(found[-1], DEFINITIONS) else None

    def selection(self, scope: ast.AST, old: Selection) -> Selection:
        """The statements that were chosen before, and those that the fix wrote."""
        whole, headers = ({self._moved(extent(each).start) for each in chosen} for chosen in (old.whole, old.headers))
        new = Selection(totals=old.totals)
        for statement in selection.statements_in(scope):
            if extent(statement).start in whole:
                new.whole.add(statement)
            elif extent(statement).start in headers:
                new.add(statement)
        selection.add_edited(new, scope, self._inserted)
        return new

    def _moved(self, point: Point) -> Point:
        """Where a point of the old text is now. One that was replaced goes to the start of what replaced it."""
        for old, new in zip(reversed(self.replaced), reversed(self._inserted), strict=True):
            if old.end <= point:
                byte = new.end.byte + point.byte - old.end.byte if point.row == old.end.row else point.byte
                return Point(new.end.row + point.row - old.end.row, byte)
            if old.start <= point:
                return new.start
        return point
