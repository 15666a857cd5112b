"""The rows of a file's calls, loops and functions, from its text: asking libcst for all would cost half a parse."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import libcst as cst

from torchlint.files.lexing import without_prose
from torchlint.syntax.nodes import last_name
from torchlint.syntax.parsing import Source

_KEYWORDS: dict[type[cst.CSTNode], str] = {
    cst.For: "for",
    cst.CompFor: "for",
    cst.While: "while",
    cst.FunctionDef: "def",
}
_KINDS: tuple[type[cst.CSTNode], ...] = (cst.Call, *_KEYWORDS)
_MOST_ROWS = 500
_AFTER_CALLEE = re.compile(r"[ \t]*\(")
_AFTER_KEYWORD = re.compile(r"\b")
_BEFORE_OTHER = re.compile(r"(?:\w|\bdef |\bclass )\Z")


class Rows:
    """The nth `for` or `name(` of the text is the nth such node. Where the two counts differ, libcst is asked."""

    def __init__(self, source: Source) -> None:
        self._source, self._code = source, without_prose(source.text, or_strings=True)
        self._found: dict[int, int] = {}
        self._alike: dict[str, list[cst.CSTNode]] = defaultdict(list)
        for node in source.tree.of(*_KINDS):
            self._alike[_word(node)].append(node)

    def of(self, node: cst.CSTNode) -> int:
        word, tree = _word(node), self._source.tree
        if word and (alike := self._alike.pop(word, None)):
            rows = list(self._rows(word))
            if len(alike) > len(rows):
                alike = [other for other in alike if tree.enclosing(other, cst.FormattedString) is None]
            if len(alike) == len(rows):
                # In `a.f().f()` the outer call comes first in the tree, and last in the text.
                if type(node) is cst.Call and len(set(rows)) > 1:
                    alike.sort(key=lambda call: tree.last(call.func))  # type: ignore[attr-defined]
                self._found.update(zip(map(id, alike), rows, strict=True))
        return self._found.get(id(node)) or self._source.positions.row(node)

    def near(self, node: cst.CSTNode, owner: cst.CSTNode, attribute: str) -> int:
        """The row of a use of an object: the first that spells it so, from the start of its loop or function."""
        outer = next(self._source.tree.around(node, cst.For, cst.While, cst.FunctionDef), None)
        row = 1 if outer is None else self.of(outer)
        after = "[" if type(node) is cst.Subscript else ""
        text = "with " if type(node) is cst.With else attribute or last_name(owner) + after
        lines = self._lines[row - 1 : row + _MOST_ROWS]
        return row + next((offset for offset, line in enumerate(lines) if offset and text in line), 0)

    @cached_property
    def _lines(self) -> list[str]:
        return self._code.split("\n")

    def _rows(self, word: str) -> Iterator[int]:
        code, after = self._code, _AFTER_KEYWORD if word in _KEYWORDS.values() else _AFTER_CALLEE
        row, counted, start = 1, 0, -1
        while (start := code.find(word, start + 1)) >= 0:
            if after.match(code, start + len(word)) and not _BEFORE_OTHER.search(code, max(start - 6, 0), start):
                row, counted = row + code.count("\n", counted, start), start
                yield row


def _word(node: cst.CSTNode) -> str:
    if type(node) is not cst.Call:
        return _KEYWORDS[type(node)]
    func = node.func
    return func.attr.value if type(func) is cst.Attribute else func.value if type(func) is cst.Name else ""
