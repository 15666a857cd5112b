"""The rows of a file's calls, loops and functions, from its text: asking libcst for all would cost half a parse."""

from __future__ import annotations

import re
from collections import defaultdict

import libcst as cst

from torchlint.files.lexing import without_prose
from torchlint.syntax.parsing import Source

_KEYWORDS: dict[type[cst.CSTNode], str] = {
    cst.For: "for",
    cst.CompFor: "for",
    cst.While: "while",
    cst.FunctionDef: "def",
}
_KINDS: tuple[type[cst.CSTNode], ...] = (cst.Call, *_KEYWORDS)
_TOKEN = re.compile(r"\n|\b(?:(for|while)\b|(def|class)\s+\w+|(\w+)[ \t]*(?=\())|[])](\()")


class Rows:
    """The nth `for` or `name(` of the text is the nth such node. Where the two counts differ, libcst is asked."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._found: dict[int, int] = {}
        rows, nodes, tree = _rows_of_words(source.text), defaultdict(list), source.tree
        in_strings = {id(node) for string in tree.of(cst.FormattedString) for node in tree.under(string)}
        for node in tree.of(*_KINDS):
            if id(node) not in in_strings:
                nodes[_word(node)].append(node)
        for word, alike in nodes.items():
            if len(alike) == len(rows.get(word, ())):
                # In `a.f().f()` the outer call comes first in the tree, and last in the text.
                if type(alike[0]) is cst.Call and len(set(rows[word])) > 1:
                    alike.sort(key=lambda call: tree.last(call.func))  # type: ignore[attr-defined]
                self._found.update(zip(map(id, alike), rows[word], strict=True))

    def of(self, node: cst.CSTNode) -> int:
        return self._found.get(id(node)) or self._source.positions.row(node)


def _word(node: cst.CSTNode) -> str:
    if type(node) is not cst.Call:
        return _KEYWORDS[type(node)]
    func = node.func
    return func.attr.value if type(func) is cst.Attribute else func.value if type(func) is cst.Name else "("


def _rows_of_words(text: str) -> dict[str, list[int]]:
    found, row = defaultdict(list), 1
    for words in _TOKEN.findall(without_prose(text, or_strings=True)):
        if word := "".join(words):
            found[word].append(row)
        else:
            row += 1
    return found
