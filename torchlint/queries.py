"""Remembers the answers to questions, and solves those that depend on themselves."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

Key = tuple[Any, ...]
Rank = Callable[[Any], Any]
Question = TypeVar("Question", bound=Callable[..., Any])

_NO_CYCLE = sys.maxsize
_SPARE_ROUNDS = 1000
_FREE_CHANGES = 20


@dataclass(eq=False, slots=True)
class _Question:
    place: int
    guess: Any
    compute: Callable[..., Any]
    arguments: tuple[object, ...]
    readers: dict[_Question, None]
    """Those whose answers rest on the guess."""
    rank: Rank | None
    changes: int = 0


class QueryCache:
    """A question that meets itself, as a recursive function's heat does, is first given its starting answer.

    Whatever read a guess is asked again when the guess changes, and no answer on a cycle is kept until none does. So
    if an answer can only move away from its start as the others do, it does not matter which was asked first.
    Cycles are found as in Tarjan's algorithm for strongly connected components.
    """

    def __init__(self) -> None:
        self.settled: dict[Key, Any] = {}
        self._open: dict[Key, _Question] = {}
        self._stale: list[_Question] = []
        self._asking: _Question | None = None
        self._earliest = _NO_CYCLE
        """The place of the first open question on which the present answer rests."""

    def solve(self, key: Key, start: object, rank: Rank | None, compute: Callable[..., Any], *arguments: object) -> Any:
        question = self._open.get(key)
        if question is not None:
            return self._read(question, question.place)
        place, stale, outer = len(self._open), len(self._stale), self._earliest
        question = self._open[key] = _Question(place, start, compute, arguments, {}, rank)
        self._earliest = _NO_CYCLE
        self._ask(question)
        rounds = 0
        while self._earliest >= place and len(self._stale) > stale:
            again, self._stale[stale:] = dict.fromkeys(self._stale[stale:]), []
            if (rounds := rounds + 1) > len(self._open) + _SPARE_ROUNDS:
                raise RuntimeError(f"`{compute.__name__}` does not settle")
            for member in again:
                self._ask(member)
        earliest, self._earliest = self._earliest, outer
        if earliest < place:
            return self._read(question, earliest)
        while len(self._open) > place:
            member_key, member = self._open.popitem()
            self.settled[member_key] = member.guess
            member.readers.clear()
        return question.guess

    def _read(self, question: _Question, earliest: int) -> Any:
        assert self._asking is not None
        question.readers[self._asking], self._earliest = None, min(self._earliest, earliest)
        return question.guess

    def _ask(self, question: _Question) -> None:
        outer, self._asking = self._asking, question
        answer = question.compute(*question.arguments)
        self._asking = outer
        if question.readers and answer != question.guess:
            question.changes += 1
            is_wavering = question.changes > _FREE_CHANGES
            if is_wavering and question.rank and question.rank(answer) <= question.rank(question.guess):
                return
            self._stale += question.readers
        question.guess = answer


class HasCache(Protocol):
    answers: QueryCache


def query(start: object = None, rank: Rank | None = None) -> Callable[[Question], Question]:
    """Keeps the answers of `question(holder, *subjects)` in the holder. One that may recur needs a `start`.

    If its answer may also move back towards the start, it needs a `rank`. Once it wavers, it then only rises by that.
    """

    def decorate(question: Question) -> Question:
        @wraps(question)
        def ask(holder: HasCache, *subjects: object) -> Any:
            key, answers = (question, *subjects), holder.answers
            if key in answers.settled:
                return answers.settled[key]
            return answers.solve(key, start, rank, question, holder, *subjects)

        return cast(Question, ask)

    return decorate
