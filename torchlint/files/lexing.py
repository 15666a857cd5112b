"""Strings, comments and logical lines, found without the parser, in text whose lines end in a line feed.

Python's `tokenize` is several times slower, and stops at syntax newer than the interpreter.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

# A string that is never closed ends with its line, or with the text if its quote is triple.
_STRING = "|".join(
    [rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*)*(?:{q * 3})?" for q in "\"'"]
    + [rf"{q}[^{q}\\\n]*(?:\\.[^{q}\\\n]*)*{q}?" for q in "\"'"]
)
_LITERAL = re.compile(rf"#[^\n]*|{_STRING}", re.DOTALL)
_STRUCTURE = re.compile(rf"[][(){{}}\n]|\\\n|#[^\n]*|{_STRING}", re.DOTALL)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_FORMAT_TOKEN = re.compile(r"""\\[^{}]|[{}"']""")
_CLOSED_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
# How far past its seeming end an f-string's open field is followed, which keeps broken files linear.
_FIELD_REACH = 2000


@lru_cache(maxsize=1)
def literals(text: str) -> list[tuple[int, int]]:
    """The offsets of each comment, and of each string from its first quote."""
    found, end = [], 0
    while match := _LITERAL.search(text, end):
        start, end = match.span()
        if is_format_string(text, start):
            end = _format_string_end(text, start, end)
        found.append((start, end))
    return found


def is_format_string(text: str, quote: int) -> bool:
    return (
        text[quote - 1] in "fFrRtT"
        and text[quote] != "#"
        and bool(_FORMAT_PREFIX.search(text, max(quote - 2, 0), quote))
    )


def statement_end(text: str, start: int) -> int:
    """The offset just after the logical line that starts here: a simple statement, a header, or a blank line."""
    depth, end = 0, start
    while match := _STRUCTURE.search(text, end):
        first, end = match[0][0], match.end()
        if first == "\n":
            if depth <= 0:
                return end
        elif first in "([{":
            depth += 1
        elif first in ")]}":
            depth -= 1
        elif first in "\"'" and is_format_string(text, match.start()):
            end = _format_string_end(text, match.start(), end)
    return len(text)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each logical line, with the row on which it starts."""
    start, row = 0, 1
    while start < len(text):
        line = text[start : (start := statement_end(text, start))]
        yield row, line
        row += line.count("\n")


def _format_string_end(text: str, start: int, seeming_end: int) -> int:
    """Since Python 3.12 a field may hold the quote of its own string, which then seems to end too soon."""
    quote = text[start] * (3 if text.startswith(text[start] * 3, start) else 1)
    depth, offset = 0, start + len(quote)
    if text.find("{", start, seeming_end) < 0:
        return seeming_end
    while match := _FORMAT_TOKEN.search(text, offset, seeming_end + _FIELD_REACH):
        token, offset = match[0], match.end()
        if token == "{":
            if depth == 0 and text.startswith("{", offset):
                offset += 1
            else:
                depth += 1
        elif token == "}":
            depth = max(depth - 1, 0)
        elif depth == 0:
            if text.startswith(quote, match.start()):
                return match.start() + len(quote)
        elif nested := _CLOSED_STRING.match(text, match.start()):
            offset = nested.end()
    return seeming_end


def without_prose(text: str, or_strings: bool = False) -> str:
    """The text without its comments and its plain strings of several lines, or any. Every row keeps its number."""
    pieces: list[str] = []
    done = 0
    for start, end in literals(text):
        rows = text.count("\n", start, end)
        if or_strings or text[start] == "#" or (rows and not is_format_string(text, start)):
            # A lone quote would hide the brackets after it from `logical_lines`.
            pieces += (text[done:start], ("''" if or_strings else "'") * (text[start] != "#"), "\n" * rows)
            done = end
    return "".join([*pieces, text[done:]])
