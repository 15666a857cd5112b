"""The time and memory of a command, with those of the processes that it waits for."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    """The peak resident size of the largest process."""
    output: bytes


def measure(command: Command, cwd: Path) -> Cost:
    """Stops the benchmark if the command fails, since a linter that gives up early would look fast."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        complaints = errors.read().decode(errors="replace")
        if process.returncode not in (0, 1) or "Traceback" in complaints:
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{complaints}")
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Cost(wall, usage.ru_utime + usage.ru_stime, megabytes, output.read())


def compare(commands: Sequence[Command], cwd: Path, rounds: int) -> list[Cost]:
    """The least times and the most memory of each command. They take turns, so that a busy spell slows all alike."""
    runs = [[measure(command, cwd) for command in commands] for _ in range(rounds)]
    return [
        Cost(min(c.wall for c in costs), min(c.cpu for c in costs), max(c.megabytes for c in costs), costs[0].output)
        for costs in zip(*runs, strict=True)
    ]
