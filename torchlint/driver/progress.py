"""How a run tells its caller how far it is."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

OnProgress = Callable[[str, int, int], None]
"""It is given the name of the stage, how many files of that are done, and how many there are."""


def unheard(stage: str, done: int, total: int) -> None:
    """Stands in where nobody watches the progress."""


def begin(stage: str, total: int, on_progress: OnProgress) -> Callable[[], None]:
    """Announces a stage, and returns what to call as each of its files is done."""
    done = count(1)
    if total:
        on_progress(stage, 0, total)
    return lambda: on_progress(stage, next(done), total)
