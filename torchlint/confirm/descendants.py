"""Finds the Python processes under a command from outside, and so also those that the tracer did not get into.

It reads Linux's /proc, and finds none elsewhere.
"""

from __future__ import annotations

import contextlib
import os
import signal
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

_FEWEST_LOOKS = 3
"""Between its fork and its exec, any child of a Python process is Python too."""
_LOOKS_TO_START = 30
"""One that still runs may have only just started."""


class _Process(NamedTuple):
    parent: int
    session: int
    start: int


class Descendants:
    def __init__(self, root: int) -> None:
        self._root = root
        self._strangers: set[int] = set()
        self._members: dict[int, _Process] = {}
        self._commands: dict[int, str] = {}
        self._looks: Counter[int] = Counter()

    def look(self) -> None:
        running = {int(path.name) for path in Path("/proc").glob("[0-9]*")}
        self._strangers &= running
        for number in sorted(running - self._strangers - self._members.keys()):
            found = _describe(number)
            if found is not None and (found.session == self._root or found.parent in self._members):
                self._members[number] = found
            else:
                self._strangers.add(number)
        for number in running & self._members.keys():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{number}/exe").readlink().name.startswith("python"):
                    words = Path(f"/proc/{number}/cmdline").read_text(errors="replace").split("\0")
                    self._commands[number] = " ".join([os.path.basename(words[0]), *words[1:]]).strip()
                    self._looks[number] += 1

    def pythons_besides(self, traced: Collection[int]) -> list[str]:
        """The command lines of the Python processes that were seen and not traced."""
        lasting = (
            number
            for number, looks in self._looks.items()
            if looks >= (_LOOKS_TO_START if _describe(number) else _FEWEST_LOOKS)
        )
        return sorted({self._commands[number] for number in lasting if number not in traced})

    def kill_pythons(self) -> None:
        """Those in a session of their own, such as torchrun's workers, get no signal from the command's group."""
        for number in self._commands:
            found = _describe(number)
            # The start tells it from a later process with the same id.
            if found is not None and found.start == self._members[number].start:
                with contextlib.suppress(OSError):
                    os.kill(number, signal.SIGKILL)


def _describe(number: int) -> _Process | None:
    try:
        fields = Path(f"/proc/{number}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return _Process(int(fields[1]), int(fields[3]), int(fields[19]))
