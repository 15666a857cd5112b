"""The process that reads and links projects for the server, so that a document's own findings never wait for that.

It has no time limit, since the first read of a large project takes minutes. It parses nothing itself, but hands each
file to a worker of its own, which has one. So a file that kills the parser costs none of the summaries read so far.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torchlint.driver.cache import FOLDER_VARIABLE, Cache, cache_folder
from torchlint.driver.checker import Checker
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.projects import Project
from torchlint.driver.workers import Death
from torchlint.errors import UsageError
from torchlint.files.code import Code
from torchlint.server.worker import Worker, answer_requests, file_worker
from torchlint.settings import Resolver


class Request(NamedTuple):
    job: Job
    cwd: Path
    root: Path
    unsaved: Mapping[Path, Code]
    """The editor's texts, which stand in for the files."""


class Answer(NamedTuple):
    job: Job
    """With its context, and the values from the project's configs."""
    result: Outcome | Death
    problem: str
    """Why the file was not read in its project."""


def project_worker() -> Worker[Request, Answer]:
    return Worker(check_in_projects, seconds_per_job=None)


def check_in_projects() -> None:
    # To go through every summary again would take seconds in a large project.
    answer_requests(_OpenProjects().answer, generation=0)


class _OpenProjects:
    def __init__(self) -> None:
        self._projects: dict[Path, Project] = {}

    @cached_property
    def _reader(self) -> Worker[Job, Outcome]:
        """It starts late, so as not to slow the server's start. It ends when this process does."""
        return file_worker()

    def answer(self, request: Request) -> Answer:
        job, resolver = request.job, Resolver(request.cwd)
        cache, unsaved = _commands_cache(resolver), {**request.unsaved, Path(job.filename): job.code}
        if request.root not in self._projects:
            self._projects[request.root] = Project(request.root, cache)
        project, read = self._projects[request.root], self._reader.wait_for
        checker = Checker(lambda jobs: ((each, read(each)) for each in jobs), cache, set(map(str, unsaved)))
        [(told, result)] = project.check([job], resolver, checker, unsaved)
        return Answer(told, result, project.problem)


def _commands_cache(resolver: Resolver) -> Cache | None:
    """Only if the command has made it, so that opening a file leaves no new folder behind."""
    with suppress(UsageError):
        settings = resolver.for_folder(resolver.cwd)
        if chosen := os.environ.get(FOLDER_VARIABLE):
            settings = replace(settings, cache_dir=resolver.cwd / chosen)
        if (folder := cache_folder(settings)) and os.path.isdir(folder):
            return Cache(folder)
    return None
