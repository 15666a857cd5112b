"""A notebook cell as plain Python: IPython's own lines are masked, and no other line moves."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchlint.files.lexing import statement_end

# Cell magics whose body is Python that runs in the notebook's own namespace.
_PYTHON_BODY = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "snakeviz", "wandb", "ipytest"})
# Colab puts its `#@title` comments above a cell magic.
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*%%(\w*)")
_REST = r"(?:\\\n|[^\n])*"
# Magics that people write without their `%`. What follows tells `pip install x` from `pip = 1` and `run if x else y`.
_AUTOMAGIC = r"""
    (?:pip|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|rmdir|mkdir|env|run|load|load_ext|reload_ext|autoreload|matplotlib|
       tensorboard|time|timeit|history|who|whos|reset|config)
    [ ]+(?!(?:if|in|is|not|and|or)\b)(?=[\w~$]|[-./]+[\w./]|\.\.)
"""
_MAGIC = re.compile(
    rf"""(?P<indent>[ \t]*)(?:
        (?P<timed>%time[ ]+)(?=[\w., ]+=[^=])
        |(?P<target>[\w.,()\[\] ]+=[ ]*)(?:!|%(?=[A-Za-z])){_REST}
        |(?:[%!?]|{_AUTOMAGIC}){_REST}
        |[\w.*\[\]]+\?\??[ \t]*$
    )""",
    re.VERBOSE | re.MULTILINE,
)


class Masked(NamedTuple):
    text: str
    rows: frozenset[int]
    """The rows that differ from the cell's."""
    first_row: int
    """The row after the cell magic, above which no code may be put."""


def mask(cell: str) -> Masked:
    """The cell, whose lines end in line feeds, as Python. A cell in another language, such as `%%bash`, is empty."""
    if (cell_magic := _CELL_MAGIC.match(cell)) and cell_magic[1] not in _PYTHON_BODY:
        return Masked("", frozenset(), 1)
    pieces: list[str] = []
    rows: set[int] = set()
    start, row = 0, 1
    while start < len(cell):
        if magic := _MAGIC.match(cell, start):
            end = statement_end(cell, magic.end())
            pieces.append(_stand_in(magic) + cell[magic.end() : end])
            rows.update(range(row, row + cell.count("\n", start, end - 1) + 1))
        else:
            end = statement_end(cell, start)
            pieces.append(cell[start:end])
        start, row = end, row + cell.count("\n", start, end)
    return Masked("".join(pieces), frozenset(rows), cell_magic[0].count("\n") + 2 if cell_magic else 1)


def _stand_in(magic: re.Match[str]) -> str:
    """A statement on as many rows as the magic, which binds the same names so that their old facts end."""
    if magic["timed"]:
        statement = ""
    elif magic["target"]:
        statement = magic["target"] + "..."
    else:
        statement = "" if magic[0].lstrip().startswith("%%") else "pass"
    return magic["indent"] + statement + "\n" * magic[0].count("\n")
