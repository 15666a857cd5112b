"""The names by which one file's summary is referred to from outside: the file, and a number in the summary."""

from __future__ import annotations

from typing import NamedTuple


class FunctionId(NamedTuple):
    file: str
    number: int


class ClassId(NamedTuple):
    file: str
    number: int


class CallId(NamedTuple):
    file: str
    number: int


class LoopId(NamedTuple):
    file: str
    number: int


class LoaderId(NamedTuple):
    file: str
    number: int


class TermId(NamedTuple):
    file: str
    number: int
