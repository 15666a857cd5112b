"""Parsing a text again after an edit, in which most top-level definitions are as they were."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

import libcst as cst

# A cut inside a string or brackets, or after a decorator, leaves a piece that does not parse, so a guess is enough.
_DEFINITION = re.compile(r"\n\n(?=@|(?:async |def |class ))")
# Stands for the next definition, and takes its leading lines: at the end of a text, libcst would lose some.
_NEXT = "pass\n"


class PieceParser:
    """Gives the tree that `libcst.parse_module` gives, and takes what it can from the last text's tree."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], cst.Module | None] = {}

    def __call__(self, text: str) -> cst.Module:
        # The first piece takes the first definition, so that it shows the file's indentation.
        cuts = [0, *[found.end() for found in _DEFINITION.finditer(text)][1:], len(text)]
        if len(cuts) == 2:
            return cst.parse_module(text)
        # Equal pieces are numbered, because a node must not stand in two places of one tree.
        seen = Counter[str]()
        keys = []
        for start, end in pairwise(cuts):
            piece = text[start:end] + _NEXT * (end < len(text))
            seen[piece] += 1
            keys.append((piece, seen[piece]))
        self._known = {key: self._known[key] if key in self._known else _attempt(key[0]) for key in keys}
        modules = [module for module in self._known.values() if module is not None]
        if len(modules) < len(keys) or len({module.default_indent for module in modules}) > 1:
            return cst.parse_module(text)
        return _joined(modules)


def _attempt(piece: str) -> cst.Module | None:
    try:
        return cst.parse_module(piece)
    except Exception:
        return None  # The whole text gives the error its right place.


def _joined(modules: list[cst.Module]) -> cst.Module:
    body = list(modules[0].body)
    for module in modules[1:]:
        first, *others = module.body
        body[-1:] = [first.with_changes(leading_lines=body[-1].leading_lines), *others]
    last = modules[-1]
    return modules[0].with_changes(body=body, footer=last.footer, has_trailing_newline=last.has_trailing_newline)
