"""Times variants of one piece of work against each other, on a device that runs behind the host."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Timing(NamedTuple):
    """Seconds for one call."""

    median: float
    spread: float
    """The interquartile range."""


def compare(
    variants: Sequence[Callable[[], object]],
    synchronize: Callable[[], object],
    rounds: int = 7,
    calls: int = 10,
    clock: Callable[[], float] = time.perf_counter,
) -> list[Timing]:
    """Call with tracing off. A sync after each call would remove the overlap that a fix is meant to win."""
    for variant in variants:
        # Kernels load on first use.
        variant()
    samples: list[list[float]] = [[] for _ in variants]
    for _ in range(rounds):
        # In turn, so that a drift of the clock speed hits all alike.
        for variant, seconds in zip(variants, samples, strict=True):
            synchronize()
            start = clock()
            for _ in range(calls):
                variant()
            synchronize()
            seconds.append((clock() - start) / calls)
    quartiles = [statistics.quantiles(seconds, method="inclusive") for seconds in samples]
    return [Timing(median, high - low) for low, median, high in quartiles]
