"""A marimo notebook as the script that it runs as. It is saved with each cell as a function of the others' names."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchlint.files.lexing import logical_lines

_APP = re.compile(r"^(\w+)[ \t]*=[ \t]*(?:marimo|mo)\.App\(", re.MULTILINE)
_DEFINITION = re.compile(r"(?:async[ \t]+)?def\b")
_HEADER_END = re.compile(r":[ \t]*(?:#.*)?\n?\Z")
_STATEMENT = re.compile(r"([ \t]*)(?:(return\b)|[^\s#])")
_IMPORT = re.compile(r"[ \t]*(?:import|from)\s")
_WORD = re.compile(r"\w+")
_PARAMETER = re.compile(r"[(,]\s*(\w+)")


class MarimoScript(NamedTuple):
    text: str
    """Each cell is a block of the top level, with its code in the same place."""
    is_in_order: bool
    """False if a cell takes a variable of a later one, so that marimo runs them in another order."""


def as_script(text: str) -> MarimoScript | None:
    """None for any other Python."""
    if "marimo" not in text or (app := _APP.search(text)) is None:
        return None
    mark = re.compile(rf"@{app[1]}\.(?:(cell)|function|class_definition)\b")
    lines = [line for _, line in logical_lines(text)]
    cell_mark, is_in_cell, cell_indent = None, False, ""
    taken, late, imported = set[str](), set[str](), set[str]()
    for index, line in enumerate(lines):
        if (statement := _STATEMENT.match(line)) is None:
            continue
        if _IMPORT.match(line):
            imported.update(_WORD.findall(line))
        if indent := statement[1]:
            cell_indent = cell_indent or indent
            # This only lists the names that the cell defines.
            if is_in_cell and statement[2] and indent == cell_indent:
                lines[index] = _in_place_of(line, f"{indent}pass")
                late |= taken.intersection(_WORD.findall(line))
            continue
        is_in_cell, cell_indent = False, ""
        if cell_mark is not None and _DEFINITION.match(line) and _HEADER_END.search(line):
            lines[cell_mark], lines[index] = _in_place_of(lines[cell_mark], ""), _in_place_of(line, "if True:")
            is_in_cell = True
            taken.update(_PARAMETER.findall(line))
        marked = mark.match(line)
        cell_mark = index if marked and marked[1] else None
        if marked and not marked[1]:
            lines[index] = _in_place_of(line, "")
    return MarimoScript("".join(lines), late <= imported)


def _in_place_of(line: str, code: str) -> str:
    return code + "\n" * line.count("\n")
