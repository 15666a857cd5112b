"""The text that is linted: a script, or the cells of a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from torchlint import catalogue
from torchlint.findings import Finding, Location, Severity

# Python ends lines at these alone. `str.splitlines` would also cut at form feeds and others.
LINE_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass(frozen=True, slots=True)
class Code:
    """Text as it is saved, line ends included. A script is one cell."""

    cells: tuple[str, ...]
    is_notebook: bool

    @classmethod
    def script(cls, text: str) -> Code:
        return cls((text,), is_notebook=False)

    @classmethod
    def notebook(cls, cells: Iterable[str]) -> Code:
        """Every cell in order, with an empty text for those that hold no Python, so that the numbers stay right."""
        return cls(tuple(cells), is_notebook=True)

    def text(self, cell: int | None = None) -> str:
        """The script, or the cell that a finding or an edit names."""
        return self.cells[(cell or 1) - 1]

    @property
    def size(self) -> int:
        return sum(map(len, self.cells))


class Unreadable(Exception):
    """A file, or a cell, cannot be read or parsed."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(reason)
        self.location = location or Location(1, 1)

    def finding(self, filename: str, cell: int | None = None) -> Finding:
        rule = catalogue.rules()[catalogue.UNREADABLE]
        where = self.location
        return Finding(rule.code, rule.name, Severity.ERROR, str(self), where, where, filename=filename, cell=cell)


def split_lines(text: str) -> list[str]:
    """The lines with their ends."""
    return _LINE.findall(text)


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def location_of(text: str, offset: int) -> Location:
    """Where an offset lies. This counts from the start of the text, so it suits one look-up, not many."""
    before = with_line_feeds(text[:offset])
    return Location(before.count("\n") + 1, len(before) - before.rfind("\n"))
