"""Runs a child process under a time limit, and leaves none of its descendants behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from torchlint.errors import UsageError, cause

_GRACE_SECONDS = 3
STDERR = 2


@dataclass(frozen=True, slots=True)
class Ending:
    status: int
    stopped: str = ""
    """Why torchlint ended the process, as a predicate. Empty if it ended by itself."""

    @property
    def fault(self) -> str:
        """What went wrong, as a predicate. Empty if nothing did."""
        if self.stopped:
            return self.stopped
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}" if self.status else ""


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    timeout: float,
    *,
    folder: Path | None = None,
    output: int | IO[bytes] = STDERR,
    stdin: int | None = None,
) -> Ending:
    try:
        # In a session of its own, the whole tree can be signalled, and Ctrl-C reaches torchlint alone.
        child = subprocess.Popen(
            command, env=environment, cwd=folder, stdin=stdin, stdout=output, stderr=output, start_new_session=True
        )
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {cause(error)}.") from error
    try:
        return Ending(child.wait(timeout))
    except subprocess.TimeoutExpired:
        return _interrupt(child, f"was stopped at the time limit of {timeout:g} s")
    except KeyboardInterrupt:
        return _interrupt(child, "was interrupted")
    finally:
        _kill(child)


def _interrupt(child: subprocess.Popen[bytes], why: str) -> Ending:
    """Ask first, so that the program can clean up and the tracer can save its last counts."""
    if os.name == "posix":
        _signal_group(child, signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        child.wait(_GRACE_SECONDS)
    return Ending(child.returncode or 0, why)


def _kill(child: subprocess.Popen[bytes]) -> None:
    if os.name == "posix":
        _signal_group(child, signal.SIGKILL)
    child.kill()
    child.wait()


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
