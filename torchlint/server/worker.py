"""The process that lints for the server, so that text which kills the parser costs one result and nothing else.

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
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchlint.driver.checker import Checker
from torchlint.driver.jobs import Job, Outcome, perform
from torchlint.driver.projects import Project
from torchlint.driver.workers import Death
from torchlint.errors import UsageError
from torchlint.files.code import Code
from torchlint.settings import Resolver, Settings

# `python -m` would look for modules in the working directory, and so run a project's own `select.py`.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import work; work()"
_SECONDS_PER_JOB = 120


class Request(NamedTuple):
    job: Job
    cwd: Path | None = None
    """None to read the document alone."""
    unsaved: Mapping[Path, Code] = {}
    """The editor's texts, which stand in for the files."""


class Worker:
    """Takes jobs in turn. A job that is cancelled before its turn is never done."""

    def __init__(self, seconds_per_job: float = _SECONDS_PER_JOB) -> None:
        self._seconds_per_job = seconds_per_job
        self._queue = ThreadPoolExecutor(max_workers=1)
        self._is_stopped = False
        self._process = _start()

    async def run(self, job: Request) -> Outcome | Death:
        return await asyncio.wrap_future(self._queue.submit(self._run, job))

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()
        self._queue.shutdown(cancel_futures=True)
        _end(self._process)

    def _run(self, job: Request) -> Outcome | Death:
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            self._process.kill()

        timer = threading.Timer(self._seconds_per_job, give_up)
        timer.start()
        try:
            # The process may have been ended while it was idle, which is not this job's fault.
            outcome = self._exchange(job) or (None if is_late.is_set() or self._is_stopped else self._exchange(job))
        finally:
            timer.cancel()
        return outcome or Death(f"took more than {self._seconds_per_job:g} seconds" if is_late.is_set() else "died")

    def _exchange(self, job: Request) -> Outcome | None:
        """None if the process died. Another then takes its place."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            outcome: Outcome = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            _end(self._process)
            if not self._is_stopped:
                self._process = _start()
            return None
        return outcome


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-c", _START, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):  # What is still buffered has no reader.
            pipe.close()
    process.wait()


def work() -> None:
    """The worker's own side. It ends when the server closes its pipe, or dies."""
    from torchlint.syntax.parsing import expect_edits

    jobs, outcomes = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    expect_edits()
    # Loads the parser and the rules while the editor is still starting.
    perform(Job("", Code.script("import torch\n"), Settings()))
    gc.freeze()
    # A tree's garbage is collected after the answer has gone, when nobody waits.
    gc.disable()
    projects: dict[Path, Project] = {}
    with contextlib.suppress(EOFError, OSError, MemoryError, KeyboardInterrupt, pickle.UnpicklingError):
        while True:
            pickle.dump(_answer(pickle.load(jobs), projects), outcomes)
            outcomes.flush()
            gc.collect()


def _answer(request: Request, projects: dict[Path, Project]) -> Outcome | Death:
    job, resolver = request.job, Resolver(request.cwd)
    try:
        root = request.cwd and resolver.project_of(Path(job.filename))
    except UsageError:  # The settings have been broken since the job was planned.
        root = None
    if root is None:
        return perform(job)
    project = projects.setdefault(root, Project(root))
    checker = Checker(lambda jobs: ((each, perform(each)) for each in jobs))
    [(_, result)] = project.check([job], resolver, checker, {**request.unsaved, Path(job.filename): job.code})
    return replace(result, note=project.problem) if isinstance(result, Outcome) else result
