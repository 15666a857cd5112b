"""Worker processes, each with one job at a time, so that a death is known to be that job's and costs no other.

The standard pools lose every pending job when one process dies, and start all of their processes up front.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.driver.jobs import Job, Outcome, perform
from torchlint.syntax.stack import on_large_stack

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


# About as many characters as a worker lints in the time that another takes to start.
_WORK_PER_WORKER = 150_000


@dataclass(frozen=True, slots=True)
class Death:
    cause: str


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team:
    """Workers start as the work seen so far pays for them, and stay for the next batch until the `with` ends."""

    def __init__(self, limit: int) -> None:
        self._limit, self._seen = limit, 0
        self._workers: list[_Worker] = []

    def __enter__(self) -> Team:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:
            worker.stop()

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome | Death]]:
        """Each job with its result, as they finish."""
        workers = self._workers
        for job in jobs:
            self._seen += job.code.size
            finished = []
            if all(worker.is_busy for worker in workers):
                if len(workers) < min(self._limit, 1 + self._seen // _WORK_PER_WORKER):
                    workers.append(_Worker(workers))
                else:
                    finished = _collect(workers)
            # The next job goes out before the results are handed on, so that no worker waits for them.
            next(worker for worker in workers if not worker.is_busy).give(job)
            yield from finished
        while any(worker.is_busy for worker in workers):
            yield from _collect(workers)


def _collect(workers: list[_Worker]) -> list[tuple[Job, Outcome | Death]]:
    from multiprocessing.connection import wait

    ready = wait([worker.pipe for worker in workers if worker.is_busy])
    return [worker.take() for worker in workers if worker.pipe in ready]


class _Worker:
    def __init__(self, team: list[_Worker]) -> None:
        self._team = team
        self._jobs: list[Job] = []
        self._start()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def give(self, job: Job) -> None:
        if not self._process.is_alive():
            self.stop()
            self._start()
        self._jobs.append(job)
        try:
            self.pipe.send(job)
        except OSError:
            self._process.kill()  # `take` then finds the pipe closed, and reports the death.

    def take(self) -> tuple[Job, Outcome | Death]:
        try:
            result: Outcome | Death = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            result = Death(_how_it_ended(self._process.exitcode or 0))
        return self._jobs.pop(), result

    def stop(self) -> None:
        """A worker holds nothing worth saving, and freeing its memory in order would only take time."""
        self.pipe.close()
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        import multiprocessing

        # A fork is much the cheaper, and safe while this process has one thread. macOS's libraries do not survive it.
        forks = sys.platform == "linux"
        context = multiprocessing.get_context("fork") if forks else multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        inherited = [self.pipe, *(worker.pipe for worker in self._team)] if forks else []
        self._process = context.Process(target=_serve, args=(far_end, inherited), daemon=True)
        self._process.start()
        far_end.close()


def _serve(pipe: Connection, inherited: list[Connection]) -> None:
    # With the parent's ends closed here, the parent's death ends the loop below.
    for other in inherited:
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        # One large stack for all jobs: with a new one for each, the system must map fresh memory for every file.
        on_large_stack(lambda: _work(pipe))
    except MemoryError:  # There is no room for that stack.
        _work(pipe)


def _work(pipe: Connection) -> None:
    try:
        while True:
            job = pipe.recv()
            try:
                result: Outcome | Death = perform(job, may_hurry=True)
            except MemoryError:
                result = Death("ran out of memory")
            pipe.send(result)
            gc.collect(0)  # The collector is paused, so all that the job left is in the youngest generation.
    except (EOFError, OSError):
        return
    except MemoryError:
        sys.exit(1)  # A job or its answer is lost, and only this worker's end can tell the parent so.


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
