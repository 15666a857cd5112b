"""Remembers the answers to questions about one file, and solves those that depend on themselves."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

Key = tuple[Any, ...]

_NO_CYCLE = sys.maxsize
_MAX_ROUNDS = 1000


class Answers:
    """A question that meets itself, as a recursive function's heat does, is first given its starting answer.

    The questions on that cycle are then asked again until no answer changes, and only then is any of them kept. So
    if an answer can only move away from its start as the others do, it does not matter which was asked first.
    Cycles are found as in Tarjan's algorithm for strongly connected components.
    """

    def __init__(self) -> None:
        self.settled: dict[Key, Any] = {}
        self._guesses: dict[Key, Any] = {}
        self._open: dict[Key, int] = {}
        """The questions being asked, and those answered in this round of a cycle, with their places in line."""
        self._earliest = _NO_CYCLE
        """The first open question on which the present answer rests."""
        self._has_changed = False

    def solve(self, key: Key, start: object, compute: Callable[..., Any], *arguments: object) -> Any:
        if key in self._open:
            self._earliest = min(self._earliest, self._open[key])
            return self._guesses.get(key, start)
        outer = self._earliest, self._has_changed
        place = len(self._open)
        for _ in range(_MAX_ROUNDS):
            self._open[key], self._earliest, self._has_changed = place, _NO_CYCLE, False
            answer = compute(*arguments)
            if self._earliest == _NO_CYCLE:
                del self._open[key]
                break
            self._has_changed |= answer != self._guesses.get(key, start)
            self._guesses[key] = answer
            if self._earliest < place:
                self._earliest, self._has_changed = min(outer[0], self._earliest), outer[1] or self._has_changed
                return answer
            cycle = [self._open.popitem()[0] for _ in range(len(self._open) - place)]
            if not self._has_changed:
                self.settled.update((member, self._guesses.pop(member)) for member in cycle)
                break
        else:
            raise RuntimeError(f"`{compute.__name__}` does not settle")
        self._earliest, self._has_changed = outer
        self.settled[key] = answer
        return answer
