"""How large and how deep code may be. Past these limits the parser would take minutes, or overflow its stack."""

from __future__ import annotations

import re
from collections import Counter

from torchlint.files.code import Unreadable, location_of
from torchlint.files.lexing import is_format_string, literals
from torchlint.findings import Location

MAX_SIZE = 4_000_000
MAX_NOTEBOOK_BYTES = 256_000_000
MAX_BRACKETS = 200
"""CPython's own limit."""
MAX_CHAIN = 5_000
"""Operators, calls and adjacent strings in one expression, and `elif`s in one `if`: each is a level of the tree."""

_OPERATOR_WORD = re.compile(r" (?:and|or|not|if|for|await|yield)\b")
# With its parameters, whose commas end no chain.
_LAMBDA = re.compile(r"lambda\b[\w ,*]*")
_BRANCH = re.compile(r"^([ \t\f]*)(el)?if\b", re.MULTILINE)
_OPERATORS = b"+-*/%@&|^~<>."
_TO_SKELETON = bytes.maketrans(b"[{]};" + _OPERATORS, b"(())," + b"+" * len(_OPERATORS))
_NOT_SKELETON = bytes(set(range(256)) - set(b"([{}]),;\n\r" + _OPERATORS))
_OPEN, _CLOSE, _LINK, _COMMA, _NEWLINE = b"()+,\n"


def too_large(limit: int) -> Unreadable:
    return Unreadable(f"The file is larger than the limit of {limit // 1_000_000} MB")


def check_limits(text: str) -> None:
    """Raises `Unreadable` for text, with line feeds, that the parser must not be given."""
    if len(text) > MAX_SIZE:
        raise too_large(MAX_SIZE)
    if "\0" in text:
        raise Unreadable("The file holds a null byte, which Python refuses", location_of(text, text.index("\0")))
    _check_expressions(_skeleton(text))
    if text.count("elif") > MAX_CHAIN:
        _check_branches(text)


def _skeleton(text: str) -> bytes:
    """The brackets, commas and line ends, with `+` for each link of a chain and `\\r` for an end within a statement."""
    pieces, done = [], 0
    for start, end in literals(text):
        pieces.append(text[done:start])
        if end - start > MAX_CHAIN and is_format_string(text, start):
            pieces.append("+" + _fields(text[start:end]))
        elif text[start] != "#":
            pieces.append("+" + "\r" * text.count("\n", start, end))
        done = end
    code = _OPERATOR_WORD.sub(" +", "".join([*pieces, text[done:]]).replace("\\\n", "\r"))
    return _LAMBDA.sub("+", code).encode("ascii", "ignore").translate(_TO_SKELETON, _NOT_SKELETON)


def _fields(string: str) -> str:
    """The code in a long f-string, with a comma after each field, and its line ends."""
    kept, depth = [], 0
    for character in string.replace("\n", "\r"):
        if depth or character in "{\r":
            depth += (character == "{") - (character == "}")
            kept.append(character if depth else character + ",")
    return "".join(kept)


def _check_expressions(skeleton: bytes) -> None:
    row, chain = 1, 0
    chains_outside: list[int] = []
    for mark in skeleton:
        if mark == _LINK:
            chain += 1
        elif mark == _OPEN:
            chain += 1
            chains_outside.append(chain)
            if len(chains_outside) > MAX_BRACKETS:
                raise Unreadable(f"Brackets are nested deeper than the limit of {MAX_BRACKETS}", Location(row, 1))
        elif chain > MAX_CHAIN:
            break
        elif mark == _CLOSE:
            chain = chains_outside.pop() if chains_outside else chain
        elif mark == _COMMA:
            chain = chains_outside[-1] if chains_outside else 0
        else:
            row += 1
            if mark == _NEWLINE and not chains_outside:
                chain = 0
    if chain > MAX_CHAIN:
        raise Unreadable(f"An expression chains more than the limit of {MAX_CHAIN:,} operations", Location(row, 1))


def _check_branches(text: str) -> None:
    branches: Counter[str] = Counter()
    for branch in _BRANCH.finditer(text):
        indent = branch[1]
        branches[indent] = branches[indent] + 1 if branch[2] else 0
        if branches[indent] > MAX_CHAIN:
            reason = f"An `if` has more than the limit of {MAX_CHAIN:,} `elif`s"
            raise Unreadable(reason, location_of(text, branch.end(1)))
