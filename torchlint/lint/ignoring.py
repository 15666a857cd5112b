"""The edits that suppress findings with comments."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from torchlint import catalogue
from torchlint.files.code import Code, location_of, with_line_feeds
from torchlint.files.lexing import literals, logical_lines
from torchlint.files.magics import mask
from torchlint.findings import Edit, Finding, Location
from torchlint.fixing.applying.splicing import Splice

# Up to the last rule in the list of a suppression.
_LIST = re.compile(r"#[ \t]*torchlint[ \t]*:[ \t]*ignore[ \t]*\[[^]]*\w(?=[ \t,]*\])", re.IGNORECASE)
_LINE_END = re.compile(r"(?<![ \t])[ \t]*$", re.MULTILINE)


def can_be_ignored(finding: Finding) -> bool:
    return finding.code not in (catalogue.UNREADABLE, catalogue.UNUSED_SUPPRESSION)


def with_ignores(code: Code, findings: Iterable[Finding], reason: str) -> Code:
    """The code with one suppression in each statement that has some of the findings."""
    cells: dict[int | None, Statements] = {}
    by_statement = defaultdict(list)
    for finding in findings:
        if finding.cell not in cells:
            cells[finding.cell] = Statements(code.text(finding.cell), code.is_notebook)
        by_statement[finding.cell, cells[finding.cell].around(finding)[0]].append(finding)
    splice = Splice(code)
    for (cell, _), together in by_statement.items():
        splice.add([cells[cell].ignoring(together, reason)])
    return splice.result()


class Statements:
    """The logical lines of a script or a cell. A suppression holds for the one that it is in."""

    def __init__(self, source: str, is_cell: bool) -> None:
        text = with_line_feeds(source)
        self._statements = list(logical_lines(mask(text).text if is_cell else text))

    def around(self, finding: Finding) -> tuple[int, str]:
        """The finding's statement, after its first row."""
        return self._statements[bisect_right(self._statements, finding.location.row, key=lambda each: each[0]) - 1]

    def ignoring(self, findings: Sequence[Finding], reason: str = "") -> Edit:
        """The findings are those of one statement. A suppression that it has already keeps its own reason."""
        finding, codes = findings[0], ", ".join(sorted({each.code for each in findings}))
        first_row, statement = self.around(finding)
        start, end, content = _addition(statement.removesuffix("\n"), finding.location.row - first_row, codes, reason)
        places = (location_of(statement, offset) for offset in (start, end))
        location, end_location = (Location(first_row + row - 1, column) for row, column in places)
        return Edit(content, location, end_location, finding.cell)


def _addition(statement: str, rows_above: int, codes: str, reason: str) -> tuple[int, int, str]:
    """Joins the statement's suppression, or else ends the first line from the finding on that can hold a comment."""
    spans = list(literals(statement))
    for start, end in spans:
        if statement[start] == "#" and (listed := _LIST.search(statement, start, end)):
            return listed.end(), listed.end(), f", {codes}"

    def can_hold_comment(offset: int) -> bool:
        if any(statement[start] == "#" and end == offset for start, end in spans):
            return True
        return not statement.endswith("\\", 0, offset) and not any(start < offset < end for start, end in spans)

    line_ends = list(_LINE_END.finditer(statement))
    line_end = next((end for end in line_ends[rows_above:] if can_hold_comment(end.end())), line_ends[-1])
    return line_end.start(), line_end.end(), f"  # torchlint: ignore[{codes}] {reason}".rstrip()
