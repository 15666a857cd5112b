"""Pieces of GitHub's Markdown. Whatever they are given stays text: no tag, link, mention or cell comes of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from torchlint.output.terminal import printable

_MARK = re.compile(r"[\\`*_\[\]<>&~#$]|^[-+=]|(?<=\d)[.)](?=\s|$)")
# GitHub makes links of these words even if they are escaped, but not in code.
_LINKED = re.compile(r"([^\s`]*(?:@|://|www\.|#\d)[^\s`]*)")
_QUOTED = re.compile(r"`([^`]+)`")
_RULES = {"<": "---", ">": "--:"}


def text(raw: str) -> str:
    parts = _LINKED.split(printable(raw))
    return "".join(code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(part: str) -> str:
    # A number and a dot start a list only at the start of a line.
    return _MARK.sub(lambda mark: "\\" * (mark[0] not in ".)" or part[: mark.start()].isdigit()) + mark[0], part)


def code(raw: str) -> str:
    if not (shown := printable(raw.strip())):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padding = " " * ("`" in shown)
    return f"{fence}{padding}{shown}{padding}{fence}"


def prose(sentence: str) -> str:
    """A message, in which backticks mark code."""
    return "".join(code(part) if index % 2 else text(part) for index, part in enumerate(_QUOTED.split(sentence)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], alignments: str = "") -> Iterator[str]:
    """The cells are Markdown already. A column with no alignment, `<` or `>`, is aligned left."""
    yield _row(header)
    yield _row([_RULES[side] for side in alignments.ljust(len(header), "<")])
    yield from map(_row, rows)
    yield ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def folded(title: str, lines: Iterable[str]) -> Iterator[str]:
    """Lines that show only on a click. The title is torchlint's own text."""
    yield from (f"<details><summary>{title}</summary>", "", *lines, "</details>", "")
