"""A process that works for the server, so that text which kills the parser costs one result and nothing else.

The command's workers are forks that last for one run. This one stays warm, and a server, which has threads, must
not fork.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from torchlint.driver.jobs import Job, Outcome, perform
from torchlint.driver.workers import Death
from torchlint.files.code import Code
from torchlint.settings import Settings

Request = TypeVar("Request")
Answer = TypeVar("Answer")

# `python -m` would look for modules in the working directory, and so run a project's own `select.py`.
_START = "import sys; sys.path[:] = sys.argv[1:]; from {module} import {name}; {name}()"
_SECONDS_PER_JOB = 120


class Worker(Generic[Request, Answer]):
    """Takes jobs in turn. A job that is cancelled before its turn is never done."""

    def __init__(self, main: Callable[[], None], seconds_per_job: float | None) -> None:
        """The process runs `main`, which calls `answer_requests`."""
        self._program = _START.format(module=main.__module__, name=main.__name__)
        self._seconds_per_job = seconds_per_job
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._is_stopped = False
        self._process = _start(self._program)

    async def run(self, job: Request) -> Answer | Death:
        return await asyncio.wrap_future(self._queue.submit(self.wait_for, job))

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()
        self._queue.shutdown(cancel_futures=True)
        _end(self._process)

    def wait_for(self, job: Request) -> Answer | Death:
        """It is `run` for a caller that has nothing else to do meanwhile."""
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            self._process.kill()

        timer = threading.Timer(self._seconds_per_job or 0, give_up)
        if self._seconds_per_job:
            timer.start()
        try:
            # The process may have been ended while it was idle, which is not this job's fault.
            outcome = self._exchange(job) or (None if is_late.is_set() or self._is_stopped else self._exchange(job))
        finally:
            timer.cancel()
        return outcome or Death(f"took more than {self._seconds_per_job:g} seconds" if is_late.is_set() else "died")

    def _exchange(self, job: Request) -> Answer | None:
        """None if the process died. Another then takes its place."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            outcome: Answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            _end(self._process)
            if not self._is_stopped:
                self._process = _start(self._program)
            return None
        return outcome


def _start(program: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-c", program, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):  # What is still buffered has no reader.
            pipe.close()
    process.wait()


def answer_requests(answer: Callable[[Request], Answer], generation: int = 2) -> None:
    """The worker's own side. It ends when the server closes its pipe, or dies.

    With a `generation` of 0, only what a request has made is looked at for garbage.
    """
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    gc.freeze()
    # Garbage is collected after the answer has gone, when nobody waits.
    gc.disable()
    with contextlib.suppress(EOFError, OSError, MemoryError, KeyboardInterrupt, pickle.UnpicklingError):
        while True:
            pickle.dump(answer(pickle.load(requests)), answers)
            answers.flush()
            gc.collect(generation)


def file_worker(seconds_per_job: float = _SECONDS_PER_JOB) -> Worker[Job, Outcome]:
    """Starts a worker that checks one file at a time, and reads no other."""
    return Worker(check_files, seconds_per_job)


def check_files() -> None:
    from torchlint.syntax.parsing import expect_edits

    expect_edits()
    # Loads the parser and the rules while the editor is still starting.
    perform(Job("", Code.script("import torch\n"), Settings()))
    answer_requests(perform)
