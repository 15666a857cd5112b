"""Runs the user's command with torchlint in each of its Python processes, to its end or to that of its steps."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

from torchlint.confirm import process
from torchlint.confirm.child.launchers import with_tracer
from torchlint.confirm.child.protocol import FOLDER_VARIABLE
from torchlint.confirm.descendants import Descendants
from torchlint.confirm.run_folder import EarlyEnd


class Streams(NamedTuple):
    """Those of the program. By default it reads torchlint's stdin, and all that it writes goes to stderr."""

    stdin: int | None = None
    output: int | IO[bytes] = process.STDERR
    errors: int | IO[bytes] | None = None


SHARED_STREAMS = Streams()


@contextmanager
def supervised(
    command: Sequence[str],
    folder: str,
    timeout: float,
    has_step_limit: bool,
    streams: Streams = SHARED_STREAMS,
    defaults: Mapping[str, str] | None = None,
) -> Iterator[tuple[process.Ending, Descendants]]:
    """The block runs once the wait is over, and before what is left is killed. `defaults` are for the environment."""
    environment = {**(defaults or {}), **with_tracer(os.environ, folder), FOLDER_VARIABLE: folder}
    with process.started(command, environment, **streams._asdict()) as child:
        descendants, early = Descendants(child.pid), EarlyEnd(folder)

        def is_done() -> bool:
            descendants.look()
            return has_step_limit and early.is_over()

        try:
            yield process.wait(child, timeout, is_done), descendants
        finally:
            descendants.kill_pythons()
