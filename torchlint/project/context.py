"""What the rest of a project tells one file."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple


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
    """On every iteration of a loop that is not known to make steps."""
    STEP = 6


class Hop(NamedTuple):
    file: str
    """From the project's root. Empty for the file that is being checked."""
    row: int
    cell: int | None
    title: str
    """The function that it is in."""


class Heat(NamedTuple):
    level: Level
    cause: str = ""
    """`loop`, `comprehension`, `hook` or `name`."""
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


class Fact(NamedTuple):
    """One thing that a value may be. The words are the names of a `Kind`, a `Place` and a `Role`."""

    kind: str = "UNKNOWN"
    place: str = "UNKNOWN"
    is_mask: bool = False
    has_grad: bool = False
    role: str = ""
    text: str = ""
    """The name of one of torch's functions. For a loader, its number in its file."""
    item: tuple[Fact, ...] = ()
    items: tuple[tuple[Fact, ...], ...] = ()
    fields: tuple[tuple[str, tuple[Fact, ...]], ...] = ()


Facts = Mapping[str, tuple[Fact, ...]]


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


class Context(NamedTuple):
    """Functions, classes and loaders go by their numbers in the file's summary, and calls by their spelling."""

    root: str = ""
    file: str = ""
    patched: tuple[str, ...] = ()
    """The module's variables that other files assign to."""
    reached: tuple[str, ...] = ()
    """The attributes and variables that other files can get hold of."""
    heats: Mapping[int, Heat] = {}
    of_functions: Mapping[str, Mapping[int, Any]] = {}
    """By question and function, the answers that are not false or empty."""
    switches: tuple[str, ...] = ()
    """Those of the other files."""
    surroundings: tuple[str, ...] = ()
    does: Mapping[tuple[int, str], int] = {}
    loaders: Mapping[int, LoaderUse] = {}
    arguments: Mapping[int, Facts] = {}
    results: Mapping[int, Facts] = {}
    inherited: Mapping[int, Facts] = {}

    @property
    def has_values(self) -> bool:
        return bool(self.arguments or self.results or self.inherited)

    def without_values(self) -> Context:
        return self._replace(arguments={}, results={}, inherited={})


ALONE = Context()
