"""What removing waits would gain. This is a model, which no GPU has checked.

Without a wait the CPU goes on sooner by the time that it *stood* there. That gains time only where the GPU then idles
for want of a launch: in the wait's *room*, which lasts until the next wait. The next one that stays uses up the rest of
the lead. One that is removed too hands it on. The model has one thread and a queue without a limit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate


class Gains:
    """Waits are named by their index, in order of time."""

    def __init__(self, stood: Sequence[float], room: Sequence[float]) -> None:
        self.stood, self.room = stood, room
        self._stood_before, self._room_before = [0, *accumulate(stood)], [0, *accumulate(room)]
        self._lead = [each - other for each, other in zip(self._stood_before, self._room_before, strict=True)]

    def of(self, removed: Iterable[int]) -> float:
        """The gain from removing these waits, which must be in order."""
        return sum(self._of_run(first, stop) for first, stop in _runs(removed))

    def with_others(self, removed: Sequence[int], kept: Sequence[int]) -> float:
        """What removing these waits adds, once all others are gone that are not `kept`."""
        staying = sorted(set(kept).difference(removed))
        return self._of_all_but(staying) - self._of_all_but(sorted((*staying, *removed)))

    def by_room(self) -> Iterator[float]:
        """How much of each room would go if every wait were removed."""
        lead = 0.0
        for stood, room in zip(self.stood, self.room, strict=True):
            gain = min(lead + stood, room)
            lead += stood - gain
            yield gain

    def _of_all_but(self, kept: Sequence[int]) -> float:
        return sum(map(self._of_run, [0, *(index + 1 for index in kept)], [*kept, len(self.stood)]))

    def _of_run(self, first: int, stop: int) -> float:
        """As `by_room` would add up for these waits alone: all their room, less what the lead falls short at worst."""
        shortfall = self._lead[first] - min(self._lead[first : stop + 1])
        return self._room_before[stop] - self._room_before[first] - shortfall


def _runs(indices: Iterable[int]) -> Iterator[tuple[int, int]]:
    first = stop = 0
    for index in indices:
        if index != stop:
            yield first, stop
            first = index
        stop = index + 1
    yield first, stop
