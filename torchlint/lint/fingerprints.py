"""A name for a finding that outlives moved lines and reformatting, for baselines and code-scanning services."""

from __future__ import annotations

import hashlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from torchlint.files.code import Code, with_line_feeds
from torchlint.files.lexing import literals, logical_lines, statement_end, without_prose
from torchlint.findings import Finding

_STATEMENT = re.compile(r"(?P<indent>[ \t]*)(?:(?:async[ \t]+)?(?:def|class)[ \t]+(?P<name>\w+)|[^\s#])")
# What formatters add, drop or respell: layout, parentheses, commas, quotes, and the zero in `1.0`, `0.5` and `1e+3`.
_STYLE = re.compile(r"""[\s\\(),;"']|(?<=\d\.)0(?!\d)|(?<![\w.])0(?=\.\d)|(?<=[\d.]e)\+""")
_BARE_ZERO = re.compile(r"(?<![\w.])0\.(?!\d)")
_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()")
_WORD = re.compile(r"\b(?:def|class)\s+\w+|(\w+)")


class Fingerprint(NamedTuple):
    code: str
    scope: str
    """The dotted name of the function or class around the finding."""
    digest: str
    """Of the flagged code. A loop counts by its header alone."""


def fingerprints(code: Code, findings: Iterable[Finding]) -> list[Fingerprint]:
    return [
        Fingerprint(finding.code, outline.scope(finding), _digest(_unstyled(outline.source(finding))))
        for finding, outline in outlines_of(code, findings)
    ]


def outlines_of(code: Code, findings: Iterable[Finding]) -> Iterator[tuple[Finding, Outline]]:
    """Each finding with the outline of its script or cell."""
    outlines: dict[int | None, Outline] = {}
    for finding in findings:
        if finding.cell not in outlines:
            outlines[finding.cell] = Outline(code.text(finding.cell) if code.cells else "")
        yield finding, outlines[finding.cell]


def unique_ids(name: str, code: Code, findings: Iterable[Finding]) -> list[str]:
    """An id for each finding in the file with this name. Copies of one smell are told apart by their order."""
    seen = Counter[Fingerprint]()
    ids = []
    for fingerprint in fingerprints(code, findings):
        seen[fingerprint] += 1
        ids.append(_digest("\0".join((name, *fingerprint, str(seen[fingerprint]))), size=16))
    return ids


def _digest(text: str, size: int = 8) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


class Outline:
    """The statements of a text, and the function or class around each."""

    def __init__(self, text: str) -> None:
        self._text = with_line_feeds(text)
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._text.split("\n"))]
        self._rows, self._scopes, self._statements = [0], [""], [""]
        around: list[tuple[int, str]] = []
        for row, line in logical_lines(self._text):
            if statement := _STATEMENT.match(line.lstrip("\f")):
                indent = len(statement["indent"].expandtabs())
                while around and around[-1][0] >= indent:
                    around.pop()
                if statement["name"]:
                    around.append((indent, statement["name"]))
                self._rows.append(row)
                self._statements.append(line)
                self._scopes.append(".".join(name for _, name in around))

    def scope(self, finding: Finding) -> str:
        return self._scopes[bisect_right(self._rows, finding.location.row) - 1]

    def statement(self, finding: Finding) -> str:
        """The one in which the finding starts, without comments or style."""
        return _plain(self._statements[bisect_right(self._rows, finding.location.row) - 1])

    def neighbours(self, finding: Finding) -> tuple[str, str]:
        """The statements before and after that one. Each is empty at an end of the text."""
        after = bisect_right(self._rows, finding.location.row)
        return _plain(self._statements[max(after - 2, 0)]), _plain("".join(self._statements[after : after + 1]))

    def statements(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each between its scope and its words, which leave out strings, comments and the name that it defines."""
        for scope, line in zip(self._scopes, self._statements, strict=True):
            yield scope, _plain(line), list(filter(None, _WORD.findall(without_prose(line, or_strings=True))))

    def flagged(self, finding: Finding) -> str:
        """Its `source`, without comments or style."""
        return _plain(self.source(finding))

    def shape(self, finding: Finding) -> str:
        """The same, without the names of its variables."""
        return _plain(_VARIABLE.sub("_", self.source(finding)))

    def source(self, finding: Finding) -> str:
        """The finding's code, up to the end of its first statement."""
        start, end = (
            self._line_starts[min(row, len(self._line_starts)) - 1] + column - 1
            for row, column in (finding.location, finding.first_end_location)
        )
        text = self._text[start:end]
        statement_row = self._rows[bisect_right(self._rows, finding.location.row) - 1]
        if "\n" in text:
            text = text[: statement_end(self._text, self._line_starts[max(statement_row, 1) - 1]) - start]
        return text


def _plain(text: str) -> str:
    """Here `0.` is `0.0` too. In a digest it cannot be, since baselines have stored both."""
    return _unstyled(_BARE_ZERO.sub("0.0", text))


def _unstyled(text: str) -> str:
    for first, last in reversed(list(literals(text))):
        if first and text[first] == "#":
            text = text[:first] + text[last:]
    return _STYLE.sub("", text.lower())
