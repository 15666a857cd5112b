"""Worker processes, each with one job at a time, so that a death is known to be that job's and costs no other.

The standard pools lose every pending job when one process dies, and start all of their processes up front.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from torchlint.driver.jobs import Job, Outcome, perform
from torchlint.syntax.stack import on_large_stack

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


# About as many characters as a worker lints in the time that another takes to start.
_WORK_PER_WORKER = 150_000
# The characters whose trees all the workers together may keep, at about 50 bytes for each.
_MOST_KEPT = 4_000_000


@dataclass(frozen=True, slots=True)
class Death:
    cause: str


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team:
    """Workers start as the work seen so far pays for them, and stay for the next batch until the `with` ends."""

    def __init__(self, limit: int) -> None:
        self._limit, self._seen, self._kept = limit, 0, 0
        self._keepers: dict[str, _Worker] = {}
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
            if job.filename in self._keepers:
                self._keepers[job.filename].give(job)
                continue
            self._seen += job.code.size
            finished = []
            if all(worker.is_busy for worker in workers):
                if len(workers) < min(self._limit, 1 + self._seen // _WORK_PER_WORKER):
                    workers.append(_Worker(workers))
                while all(worker.is_busy for worker in workers):
                    finished += _collect(workers)
            # The next job goes out before the results are handed on, so that no worker waits for them.
            idle = next(worker for worker in workers if not worker.is_busy)
            if job.may_return and self._kept + job.code.size <= _MOST_KEPT:
                self._keepers[job.filename], self._kept = idle, self._kept + job.code.size
            idle.give(replace(job, may_return=job.filename in self._keepers))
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
        """Queues a job, which is sent to the process once those before it are done."""
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._send()

    def _send(self) -> None:
        if not self._process.is_alive():
            self.stop()
            self._start()
        try:
            self.pipe.send(self._jobs[0])
        except OSError:
            self._process.kill()  # `take` then finds the pipe closed, and reports the death.

    def take(self) -> tuple[Job, Outcome | Death]:
        try:
            result: Outcome | Death = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            result = Death(_how_it_ended(self._process.exitcode or 0))
        job = self._jobs.pop(0)
        if self._jobs:
            self._send()
        return job, result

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
