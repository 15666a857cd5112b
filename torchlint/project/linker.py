"""The summaries of a project, with the answers that have been worked out from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from torchlint.project.context import ALONE, Context
from torchlint.project.modules import Modules
from torchlint.project.summary import NOTHING, Function, Summary
from torchlint.queries import QueryCache, query

Ref = tuple[str, int]
"""A file, and the number of something in its summary."""


class Linker:
    """It asks for a file's summary only when a question leads there."""

    def __init__(self, modules: Modules, summary: Callable[[str], Summary], given: Context = ALONE) -> None:
        self.modules, self.summary, self.answers = modules, summary, QueryCache()
        self.given = given
        """Where one file is linked by itself, what the others told it."""

    @classmethod
    def of_one(cls, summary: Summary, given: Context) -> Linker:
        return cls(Modules({}), lambda file: summary, given)

    def function(self, function: Ref) -> Function:
        return self.summary(function[0]).functions[function[1]]


class Contents(NamedTuple):
    """The numbers of a file's calls and loops."""

    direct: dict[tuple[int, int], list[int]]
    """By function and loop, the calls made on every pass: in no inner loop, and under no cooling."""
    loops: dict[tuple[int, int], list[int]]
    """Likewise."""
    named: dict[str, list[int]]
    local: dict[int, list[int]]
    """By the function of this file that they run."""
    handing: dict[str, list[tuple[int, int]]]
    """By the name of an argument, with its term."""
    of_objects: list[int]
    """The calls of what a variable or an attribute holds."""
    made_by: dict[int, list[int]]
    """All the calls of each function."""


@query()
def contents(linker: Linker, file: str) -> Contents:
    summary = linker.summary(file)
    found = Contents(
        defaultdict(list),
        defaultdict(list),
        defaultdict(list),
        defaultdict(list),
        defaultdict(list),
        [],
        defaultdict(list),
    )
    for number, loop in enumerate(summary.loops):
        if not loop.spot.cooling:
            found.loops[loop.spot[:2]].append(number)
    for number, call in enumerate(summary.calls):
        found.made_by[call.spot.function].append(number)
        if not call.spot.cooling:
            found.direct[call.spot[:2]].append(number)
        for function in call.local:
            found.local[function].append(number)
        for name, term in call.handed:
            found.handing[name].append((number, term))
        if call.target != NOTHING:
            found.named[call.name].append(number)
            if not call.local and summary.terms[call.target][0] != "import":
                found.of_objects.append(number)
    return found
