"""Runs snippets in a child process, in a scratch folder, and starts another when one of them kills it."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torchlint
from torchlint.confirm import process
from torchlint.confirm.child import snippets
from torchlint.confirm.child.snippets.job import (
    DEVICE_FILE,
    JOB_FILE,
    OUTCOME_SUFFIX,
    REFUSAL_FILE,
    SnippetJob,
    SnippetOutcome,
)
from torchlint.errors import UsageError


def run_snippets(job: SnippetJob, timeout: float) -> tuple[str, dict[int, SnippetOutcome]]:
    """The device, and an outcome for every snippet. Raises `UsageError` if torch or the device is unfit."""
    deadline = time.monotonic() + timeout
    device, outcomes, is_stopped = _run_all(job, deadline, timeout)
    rehearsed = {
        number: replace(job.snippets[number], rehearsal=outcome.rehearsal)
        for number, outcome in outcomes.items()
        if outcome.rehearsal
    }
    if device != "cuda" or not rehearsed:
        return device, outcomes
    if is_stopped:
        return "simulated", outcomes
    return device, outcomes | _run_all(replace(job, snippets=rehearsed), deadline, timeout)[1]


def _run_all(job: SnippetJob, deadline: float, timeout: float) -> tuple[str, dict[int, SnippetOutcome], bool]:
    """Returns the device, each snippet's outcome, and whether the run was stopped."""
    outcomes: dict[int, SnippetOutcome] = {}
    while True:
        waiting = {number: snippet for number, snippet in job.snippets.items() if number not in outcomes}
        device, finished, ending = _run_once(replace(job, snippets=waiting), max(deadline - time.monotonic(), 0.001))
        outcomes |= finished
        left = [number for number in waiting if number not in finished]
        if ending.stopped:
            stopped = ending.stopped if time.monotonic() < deadline else f"reached the time limit of {timeout:g} s"
            return device, outcomes | dict.fromkeys(left, SnippetOutcome(failure=f"the run {stopped}")), True
        # A process that has lost its CUDA context ends well, after the outcome of the snippet that was to blame.
        if left and (ending.fault or not finished):
            outcomes[left.pop(0)] = SnippetOutcome(failure=f"its process {ending.fault or 'ended'}")
        if not left:
            return device, outcomes, False


def _run_once(job: SnippetJob, timeout: float) -> tuple[str, dict[int, SnippetOutcome], process.Ending]:
    with tempfile.TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / JOB_FILE).write_bytes(pickle.dumps(job))
        (scratch := folder / "scratch").mkdir()
        with (folder / "log").open("wb") as log:
            command = [sys.executable, "-m", snippets.__name__, name]
            with process.started(
                command, _environment(), folder=scratch, output=log, stdin=subprocess.DEVNULL
            ) as child:
                ending = process.wait(child, timeout)
        if (folder / REFUSAL_FILE).exists():
            raise UsageError((folder / REFUSAL_FILE).read_text(encoding="utf-8") + ".")
        if not (folder / DEVICE_FILE).exists():
            if ending.stopped:
                return "", {}, ending
            last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"torch could not be started: its process {ending.fault}. {last_words}")
        outcomes = {int(path.stem): pickle.loads(path.read_bytes()) for path in folder.glob(f"*{OUTCOME_SUFFIX}")}
        return (folder / DEVICE_FILE).read_text(), outcomes, ending


def _environment() -> dict[str, str]:
    """The child starts in another folder, from which it must still find this torchlint."""
    entries = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    home = Path(torchlint.__file__).parent.parent
    if home.name not in ("site-packages", "dist-packages"):
        entries.append(str(home))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(entries)}
