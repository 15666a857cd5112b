"""Finds the round of a loop that calls layers one by one, where the first of them may run several times a round."""

from __future__ import annotations

from collections.abc import Iterable

from .protocol import Rhythm

MOST_CALLS = 200
"""For how many calls of a layer its round is awaited."""


def calls_a_round(layers: Iterable[Rhythm], waits: Iterable[Rhythm], calls: int, is_own_round: bool) -> float:
    """The period of the rarest of the `layers` that recur or, if none is rarer than the first, of the `waits`.

    `is_own_round` says that each call looks like a step. One rarer model is then a later stage, as a vocoder is.
    """
    rarer = _recurring(layers, calls)
    if len(rarer) > is_own_round:
        # An expert that a router picks now and then has no fixed period, and says little.
        fixed = [_period(each) for each in rarer if _period(each) == each.longest_pause]
        return max(fixed) if fixed else min(map(_period, rarer))
    return min(map(_period, _recurring(waits, calls)), default=1)


def _recurring(rhythms: Iterable[Rhythm], calls: int) -> list[Rhythm]:
    """Those that come from the start to the end, at most with every other call."""
    rare = (each for each in rhythms if each.times > 1 and _period(each) >= 2)
    return [each for each in rare if max(each.first, calls - each.last) <= 2 * each.longest_pause]


def _period(rhythm: Rhythm) -> float:
    return (rhythm.last - rhythm.first) / (rhythm.times - 1)
