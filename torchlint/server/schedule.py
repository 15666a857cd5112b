"""When documents are linted: at once after a pause, and only when the typing stops during a burst of edits."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")

_PAUSE_SECONDS = 0.15


class Schedule(Generic[Result]):
    """One task for each URI. A new one cancels the old, which is how a stale result is dropped."""

    def __init__(self, work: Callable[[str], Awaitable[Result]], pause: float = _PAUSE_SECONDS) -> None:
        self._work, self._pause = work, pause
        self._tasks: dict[str, asyncio.Task[Result]] = {}
        self._last_edit = -math.inf

    def now(self, uri: str) -> None:
        self._start(uri, delay=0)

    def after_edit(self, uri: str) -> None:
        previous, self._last_edit = self._last_edit, time.monotonic()
        self._start(uri, delay=self._pause if self._last_edit - previous < self._pause else 0)

    def soon(self, uri: str) -> None:
        self._start(uri, delay=self._pause)

    def all(self) -> list[str]:
        return list(self._tasks)

    def all_again(self) -> None:
        for uri in list(self._tasks):
            self.now(uri)

    def drop(self, uri: str) -> None:
        if task := self._tasks.pop(uri, None):
            task.cancel()

    def drop_all(self) -> None:
        for uri in list(self._tasks):
            self.drop(uri)

    async def result(self, uri: str) -> Result | None:
        """That of the newest task, once it has one. None for a URI that has no task."""
        while (task := self._tasks.get(uri)) and not task.done():
            # Unlike `await task`, this leaves the task running when the request that waits for it is cancelled.
            await asyncio.wait([task])
        return task.result() if task else None

    def _start(self, uri: str, delay: float) -> None:
        async def later() -> Result:
            await asyncio.sleep(delay)
            return await self._work(uri)

        self.drop(uri)
        self._tasks[uri] = asyncio.create_task(later())
