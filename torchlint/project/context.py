"""What the rest of a project tells one file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from torchlint.symbols import Symbol, auto
from torchlint.values import Value


class Level(IntEnum):
    NEVER = 0
    """Tests, error paths and what the `cold` setting names: no loop in them counts."""
    SELDOM = 1
    """Under an interval."""
    COLD = 2
    """In set-up, or once an epoch."""
    ONCE = 3
    """Top-level code, and what only that calls."""
    UNKNOWN = 4
    LOOP = 5
    """On every iteration of a loop that is not known to make steps, or on every call by a library's users."""
    STEP = 6


class Hop(NamedTuple):
    file: str
    """From the project's root."""
    row: int
    cell: int | None
    title: str
    """The function that it is in."""

    def seen_from(self, file: str) -> Hop:
        """A file has no name in the answers that it gets, so that they are the same when it stands alone."""
        return self._replace(file="") if self.file == file else self


class HeatCause(Symbol):
    LOOP = auto()
    COMPREHENSION = auto()
    HOOK = auto()
    NAME = auto()
    REQUEST = auto()
    """A server calls the function for each request. That is one step, though it may hold a loop of smaller ones."""
    PUBLIC = auto()
    """A library offers the function to its users. Its level is `LOOP`, since nothing shows how often they call it."""


class TracedHeat(NamedTuple):
    level: Level
    cause: HeatCause | None = None
    path: tuple[Hop, ...] = ()
    """The cause, and each call on the way from it."""
    through: str = ""
    """The function that holds the code, if the path has a call."""
    is_certain: bool = True
    """Whether no condition lies on the path."""
    only_infers: bool = False
    """Whether the cause is a step that does not train: one of evaluation, prediction or acting."""
    is_optional: bool = False
    """Whether the path leads through code that only an option switches on."""

    @property
    def is_hot(self) -> bool:
        return self.level >= Level.LOOP

    @property
    def is_cold(self) -> bool:
        return self.level <= Level.COLD


class LoaderUse(NamedTuple):
    feeds_device: bool = False
    is_read_every_epoch: bool = False
    is_looped_over: bool = False
    trains: bool = False


class Region(NamedTuple):
    """How `torch.compile` reaches a function."""

    hop: Hop
    """Where it is called."""
    is_always: bool
    """No flag stands before it, and no uncompiled code calls the function."""
    fullgraph: bool
    is_dynamic: bool
    is_in_branch: bool = False
    """A call on the way stands under a condition."""


class OutsideValues(NamedTuple):
    """What the project shows of the values that a file's own inference can only guess at. None of it is proved."""

    arguments: Mapping[int, Mapping[str, Value]] = {}
    results: Mapping[int, Mapping[str, Value]] = {}
    """By the function that holds the call, and by the callee's spelling."""
    attributes: Mapping[int, Mapping[str, Value]] = {}
    imports: Mapping[str, Value] = {}
    variables: Mapping[str, Value] = {}
    """Those of the module that other files assign to."""


class Context(NamedTuple):
    """Functions, classes and loaders go by their numbers in the file's summary, and all else by its spelling.

    So it still holds once the file has been fixed.
    """

    root: str = ""
    file: str = ""
    values: OutsideValues = OutsideValues()
    patched: tuple[str, ...] = ()
    """The module's variables that other files assign to."""
    reached: tuple[str, ...] = ()
    """The attributes and variables that other files can get hold of."""
    touched: tuple[str, ...] = ()
    """Those of them that other files may edit or hand out."""
    constants: tuple[str, ...] = ()
    """The dotted names of the imports that no other file edits or hands out."""
    stepped: tuple[str, ...] = ()
    """The methods that the training loops of other files call on every pass."""
    heats: Sequence[TracedHeat] = ()
    answers: Mapping[str, Sequence[object]] = {}
    """For each question about functions, the answer for each function."""
    coolings: Mapping[tuple[int, str], Level] = {}
    """For each condition, the most heat that it lets through."""
    effects: Mapping[tuple[int, str], int] = {}
    """What calls do in other files."""
    gists: Mapping[tuple[int, str], frozenset[tuple[int, int | str]]] = {}
    """What the calls of small helpers amount to."""
    switches: tuple[str, ...] = ()
    """Those of the other files."""
    surroundings: tuple[str, ...] = ()
    loaders: Sequence[LoaderUse] = ()
    traits: Mapping[tuple[str, int | str], int] = {}
    """The answers to the questions about `Traits`, by the question and its argument."""

    @property
    def has_values(self) -> bool:
        return any(self.values)

    def without_values(self) -> Context:
        return self._replace(values=OutsideValues())


ALONE = Context()
