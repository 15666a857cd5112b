"""The edit that suppresses one finding with a comment."""

from __future__ import annotations

import re
from bisect import bisect_right

from torchlint.files.code import location_of, with_line_feeds
from torchlint.files.lexing import literals, logical_lines
from torchlint.files.magics import mask
from torchlint.findings import Edit, Finding, Location

# Up to the last rule in the list of a suppression.
_LIST = re.compile(r"#[ \t]*torchlint[ \t]*:[ \t]*ignore[ \t]*\[[^]]*\w(?=[ \t,]*\])", re.IGNORECASE)
_LINE_END = re.compile(r"(?<![ \t])[ \t]*$", re.MULTILINE)


class Statements:
    """The logical lines of a script or a cell. A suppression holds for the one that it is in."""

    def __init__(self, source: str, is_cell: bool) -> None:
        text = with_line_feeds(source)
        self._statements = list(logical_lines(mask(text).text if is_cell else text))

    def ignoring(self, finding: Finding) -> Edit:
        index = bisect_right(self._statements, finding.location.row, key=lambda statement: statement[0]) - 1
        first_row, statement = self._statements[index]
        start, end, content = _addition(statement.removesuffix("\n"), finding.location.row - first_row, finding.code)
        places = (location_of(statement, offset) for offset in (start, end))
        location, end_location = (Location(first_row + row - 1, column) for row, column in places)
        return Edit(content, location, end_location, finding.cell)


def _addition(statement: str, rows_above: int, code: str) -> tuple[int, int, str]:
    """Joins the statement's suppression, or else ends the first line from the finding on that can hold a comment."""
    spans = list(literals(statement))
    for start, end in spans:
        if statement[start] == "#" and (listed := _LIST.search(statement, start, end)):
            return listed.end(), listed.end(), f", {code}"

    def can_hold_comment(offset: int) -> bool:
        if any(statement[start] == "#" and end == offset for start, end in spans):
            return True
        return not statement.endswith("\\", 0, offset) and not any(start < offset < end for start, end in spans)

    line_ends = list(_LINE_END.finditer(statement))
    line_end = next((end for end in line_ends[rows_above:] if can_hold_comment(end.end())), line_ends[-1])
    return line_end.start(), line_end.end(), f"  # torchlint: ignore[{code}]"
