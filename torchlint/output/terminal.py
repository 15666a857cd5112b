"""Text that is safe to print, and colour."""

from __future__ import annotations

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from torchlint.files.git import repository_root
from torchlint.findings import Finding, Severity

# Control characters, line separators, the marks that reorder text, and the stand-ins for undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PAINT = re.compile(r"\x1b\[[\d;]*m")
_LEAST_COLUMNS = 40

BOLD, RED, GREEN, YELLOW, BLUE, CYAN = "1", "1;31", "32", "1;33", "1;34", "1;36"
SEVERITY_COLOURS = {Severity.ERROR: RED, Severity.WARNING: YELLOW, Severity.INFO: CYAN}


def printable(text: str) -> str:
    """The text with each character that a terminal would act on written as its escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def cells(text: str) -> int:
    """Its width in a terminal: wide characters take two, and combining marks none."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def wrapped(text: str, width: int, first: str = "", later: str = "") -> list[str]:
    """The text in lines with these indents. No word is broken, so one that is longer than a line sticks out."""
    lines, line, used = [], first, len(first)
    for spaces, word in re.findall(r"( *)([^ ]+)", text):
        length = cells(_PAINT.sub("", word))
        if line != first and used + len(spaces) + length > width:
            lines.append(line)
            line, used, spaces = later, len(later), ""
        line, used = line + spaces + word, used + len(spaces) + length
    return [*lines, line]


def place_of(name: str, finding: Finding) -> str:
    """`name:row`, or `name:cell 2:row` in a notebook."""
    cell = f"cell {finding.cell}:" if finding.cell else ""
    return f"{name}:{cell}{finding.location.row}"


def columns_of(stream: TextIO) -> int:
    """0 where the stream is no terminal: a file or a log is best left unwrapped."""
    try:
        columns = os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError):
        return 0
    return max(columns, _LEAST_COLUMNS) if columns else 0


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


@dataclass(frozen=True, slots=True)
class View:
    """How to show findings: paths from `cwd`, and whether unsafe fixes count as fixes."""

    cwd: Path
    colour: bool = False
    unsafe: bool = False
    width: int = 0
    """The most columns that a finding's text may take. With 0, it is not wrapped."""
    verbose: bool = False
    """Whether `info` is shown as fully as the rest."""

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour else text

    def fitted(self, line: str, indent: str) -> list[str]:
        """A line of words, which may be painted, in lines of at most `width` columns."""
        return wrapped(line, self.width, later=indent) if self.width else [line]

    def name(self, path: Path) -> str:
        """The path from the working directory, or whole if it lies outside."""
        return str(path.relative_to(self.cwd) if path.is_relative_to(self.cwd) else path)

    def from_root(self, variable: str = "") -> View:
        """The view from the folder that this environment variable names, or else from the repository's root."""
        return View(self.cwd / (os.environ.get(variable) or repository_root(self.cwd) or ""))

    def heading(self, name: str, finding: Finding) -> str:
        """`name:row:column: CODE`, which editors and terminals turn into a link."""
        place = f"{place_of(self.paint(printable(name), BOLD), finding)}:{finding.location.column}:"
        return f"{place} {self.paint(finding.code, SEVERITY_COLOURS[finding.severity])}"
