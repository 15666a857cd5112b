"""What `torchlint profile` asks of the processes that it records, and the marks that they add to a trace."""

from __future__ import annotations

from typing import NamedTuple

REQUEST_FILE = "recording.json"
"""In the run's folder, in place of a tracer's plan."""
RECORDING_SUFFIX = ".pt.trace.json"
PROBLEM_SUFFIX = ".problem"
"""Such a file says why a process could not be recorded."""

LINE_MARK = "torchlint line: "
"""Starts the name of an event that lasts as long as a line of the project. The rest reads as a frame does."""
UNFINISHED_MARK = "torchlint: this step did not end"
FIRST_STEP_MARK = "torchlint: this is still the first step"
"""The steps before it were model calls or backward passes, and a better kind of step has come."""


class Request(NamedTuple):
    parent: int
    """The id of torchlint's process."""
    roots: list[str]
    """Real paths of the folders and files whose lines are marked."""
    warm_up: int
    steps: int
