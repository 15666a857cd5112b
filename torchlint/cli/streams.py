"""Writing to a standard stream that may be closed, full, or unable to encode a character."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from torchlint.errors import UsageError, cause
from torchlint.output.terminal import printable


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def write_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    text = "".join(line + "\n" for line in lines)
    with _writing(stream):
        stream.write(text)
        stream.flush()


def write_bytes(data: bytes) -> None:
    with _writing(sys.stdout):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def tell(message: str) -> None:
    """Writes one line to stderr. If that fails, there is nowhere left to say so."""
    with contextlib.suppress(UsageError):
        write_lines([printable(message)], sys.stderr)


@contextlib.contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """A reader that has left, such as `head`, is no error."""
    try:
        yield
    except OSError as error:
        # What is still buffered would fail again, with a traceback, when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise UsageError(f"the output cannot be written: {cause(error)}.") from None
