"""Runs a child process under a time limit, and leaves none of its descendants behind."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from torchlint.errors import UsageError, cause

GRACE_SECONDS = 3
_POLL_SECONDS = 0.1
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


@contextlib.contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """A CI runner's SIGTERM and a closed terminal's SIGHUP then act as Ctrl-C does. Under `nohup` the latter won't."""
    numbers = [number for name, number in signal.Signals.__members__.items() if name in ("SIGTERM", "SIGHUP")]
    taken = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def started(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    folder: Path | None = None,
    output: int | IO[bytes] = STDERR,
    errors: int | IO[bytes] | None = None,
    stdin: int | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    # Windows would look beside this process's own executable first. In a virtual environment that is the base
    # interpreter, which has none of the environment's packages.
    program = shutil.which(command[0]) or command[0]
    try:
        # In a session of its own, the whole tree can be signalled, and Ctrl-C reaches torchlint alone.
        child = subprocess.Popen(
            [program, *command[1:]],
            env=environment,
            cwd=folder,
            stdin=stdin,
            stdout=output,
            stderr=output if errors is None else errors,
            start_new_session=True,
            # A script's background job ignores SIGINT, and would hand that on.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL) if os.name == "posix" else None,
        )
    except OSError as error:
        raise UsageError(f"cannot run {command[0]}: {cause(error)}.") from error
    try:
        yield child
    finally:
        if os.name == "posix":
            _signal_group(child, signal.SIGKILL)
        child.kill()
        child.wait()


def wait(child: subprocess.Popen[bytes], timeout: float, is_done: Callable[[], bool] = lambda: False) -> Ending:
    """`is_done` is asked ten times a second, and says that the rest of the program is not wanted."""
    with _noted_interrupts() as interrupts:
        deadline = time.monotonic() + timeout
        if _ends(child, lambda: bool(interrupts) or is_done() or time.monotonic() >= deadline) and not interrupts:
            return Ending(child.returncode)
        if not interrupts and time.monotonic() < deadline:
            return Ending(0)
        why = "was interrupted" if interrupts else f"was stopped at the time limit of {timeout:g} s"
        # Ask first, so that the program can clean up and the tracer can save its last counts.
        if os.name == "posix":
            _signal_group(child, signal.SIGINT)
        seen, deadline = len(interrupts), time.monotonic() + GRACE_SECONDS
        _ends(child, lambda: len(interrupts) > seen or time.monotonic() >= deadline)
        return Ending(child.returncode or 0, why)


def _ends(child: subprocess.Popen[bytes], gives_up: Callable[[], bool]) -> bool:
    while not gives_up():
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
            return True
    return False


@contextlib.contextmanager
def _noted_interrupts() -> Iterator[list[int]]:
    """A `KeyboardInterrupt` within `Popen.wait` can leave its lock held, and the next wait would never end."""
    noted: list[int] = []
    taken = [number for number in signal.Signals if signal.getsignal(number) is signal.default_int_handler]
    for number in taken:
        signal.signal(number, lambda number, frame: noted.append(number))
    try:
        yield noted
    finally:
        for number in taken:
            signal.signal(number, signal.default_int_handler)


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
