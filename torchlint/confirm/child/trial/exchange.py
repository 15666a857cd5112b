"""What the parent and a process on trial tell each other, in files. Both import this, so it imports no torch."""

from __future__ import annotations

import json
from enum import Enum
from typing import Any, NamedTuple

TEXTS_FILE = "texts.json"
JOURNAL_SUFFIX = ".values"
"""Such a file has a line of JSON that names its process, and then one for each `Record`."""


class Mark(NamedTuple):
    """A place at which a value is recorded. It is given by a statement, whose column counts UTF-8 bytes from 0."""

    row: int
    column: int
    stream: str
    name: str = ""
    """A dotted name, which is read after the statement."""
    part: tuple[str | int, ...] = ()
    """The way to one of its expressions, in fields and indices of `ast`. With neither, the branch that it takes."""


class Text(NamedTuple):
    """What stands in for a file. Its lines end in line feeds."""

    source: str
    marks: tuple[Mark, ...]


def dump_texts(texts: dict[str, Text]) -> str:
    """The keys are real paths."""
    return json.dumps(texts)


def load_texts(dumped: str) -> dict[str, Text]:
    return {
        path: Text(text, tuple(Mark(*each) for each in marks)) for path, (text, marks) in json.loads(dumped).items()
    }


class Result(str, Enum):
    """The streams of the program as a whole. Each other stream is that of a mark."""

    LOSS = "the loss"
    OUTPUT = "a model's output"
    GRADIENTS = "the gradients"
    PARAMETERS = "the parameters"


class Sketch(NamedTuple):
    """A few numbers that stand for many. Two sketches lie about as far apart as the arrays that they were made of."""

    form: str
    """What must be the same exactly: the shape, and where any NaN and infinity are."""
    numbers: list[float]
    norm: float
    epsilon: float
    """The spacing of the dtype's numbers at 1, which is 0 for integers."""
    is_finite: bool = True
    digit: float = 0
    """For a number that was printed, what its last digit counts."""


class Record(NamedTuple):
    stream: str
    turn: int
    """Counts the stream's values from 1. Of a long stream only some are recorded."""
    parts: list[Sketch | str]

    @classmethod
    def from_json(cls, found: list[Any]) -> Record:
        stream, turn, parts = found
        return cls(stream, turn, [part if isinstance(part, str) else Sketch(*part) for part in parts])
