"""Looks for inputs on which a snippet runs. It takes the first that do, and never looks at what they cost."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, TypeVar

_MOST_CPU_SECONDS = 6

Choices = dict[str, int]


class Attempt(Protocol):
    @property
    def error(self) -> str:
        """Empty if the snippet ran."""

    @property
    def progress(self) -> int:
        """How far into the snippet it came."""

    @property
    def options(self) -> Mapping[str, int]:
        """How many guesses there are for each input that it reached, in the order of reaching."""


Tried = TypeVar("Tried", bound=Attempt)


def search(attempt: Callable[[Choices], Tried], budget: int) -> tuple[Choices, Tried]:
    """The first attempt that ran, or else the one that came furthest."""
    best_choices: Choices = {}
    best = attempt(best_choices)
    tried: set[frozenset[tuple[str, int]]] = {frozenset()}
    deadline = time.process_time() + _MOST_CPU_SECONDS
    while best.error:
        for choices in _neighbours(best_choices, best.options, budget):
            if len(tried) >= budget or time.process_time() > deadline:
                return best_choices, best
            if (changes := frozenset(choice for choice in choices.items() if choice[1])) not in tried:
                tried.add(changes)
                result = attempt(choices)
                if not result.error or result.progress > best.progress:
                    best_choices, best = choices, result
                    break
        else:
            break
    return best_choices, best


def _neighbours(choices: Choices, options: Mapping[str, int], draws: int) -> Iterator[Choices]:
    """Each change of one input, likely guesses and late inputs first; then changes of several at once."""
    paths = [path for path in reversed(list(options)) if options[path] > 1]
    for index in range(max(options.values(), default=0)):
        yield from (choices | {path: index} for path in paths if index < options[path])
    dice = random.Random(0)
    for _ in range(draws if len(paths) > 1 else 0):
        changed = dice.sample(paths, dice.randint(2, len(paths)))
        yield choices | {path: min(int(dice.expovariate(0.3)), options[path] - 1) for path in changed}
