"""Writes a process's values to a file as they come, so that nothing is lost if it is killed."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .exchange import JOURNAL_SUFFIX, Record, Result, Sketch
from .seeds import process_name

_IN_FULL = 1024
"""So many of a stream's values are all recorded. After that, so many in each doubling of its length."""
_IN_FULL_OF_A_MODEL = 32


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.sketch: Callable[[Any], Iterable[Sketch | str]] = lambda value: ()
        """It is set once torch has been imported."""
        self._begin()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._path = os.path.join(self._folder, f"{time.time_ns():020}-{os.getpid()}{JOURNAL_SUFFIX}")
        self._turns: Counter[str] = Counter()
        self._lock, self._is_named = threading.RLock(), False

    def record(self, stream: str, value: Any) -> Any:
        with self._lock:
            self._turns[stream] += 1
            turn = self._turns[stream]
            in_full = _IN_FULL_OF_A_MODEL if stream in (Result.GRADIENTS, Result.PARAMETERS) else _IN_FULL
            if turn % (1 << (turn // in_full).bit_length()) == 0:
                self._write(Record(stream, turn, list(self.sketch(value))))
        return value

    def _write(self, record: Record) -> None:
        # The folder is gone if the run is over. The program must not fail for that.
        with contextlib.suppress(OSError), open(self._path, "a", encoding="utf-8") as file:
            if not self._is_named:
                self._is_named = True
                file.write(json.dumps(f"{next(iter(sys.argv), '')} {process_name()}") + "\n")
            file.write(json.dumps(record) + "\n")
