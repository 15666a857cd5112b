"""Real CUDA, with the tracer's table of syncs checked against what `set_sync_debug_mode` reports."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .device import Device, TorchCall
from .patching import Wrapper, around

_SYNC_WARNING = "called a synchronizing CUDA operation"


class WarningCounter:
    """Takes each warning that starts with some text away from the program, whatever filters the program sets."""

    def __init__(self, text: str, count: Callable[[], None]) -> None:
        self._text = text
        self._filter: object = None

        # Not `showwarning`: pytest and `catch_warnings` replace that.
        @around(warnings, "_showwarnmsg")
        def show(original: Wrapper, warning: warnings.WarningMessage) -> None:
            if str(warning.message).startswith(text):
                count()
            else:
                original(warning)

    def insist(self) -> None:
        """Go back to the front of the filters. Behind them, a warning is shown once, ignored or raised."""
        if not warnings.filters or warnings.filters[0] is not self._filter:
            warnings.filterwarnings("always", re.escape(self._text))
            self._filter = warnings.filters[0]


class CheckedCuda(Device):
    def __init__(self, reported: Callable[[], None]) -> None:
        super().__init__()
        self._warnings = WarningCounter(_SYNC_WARNING, reported)
        # Deferred, because setting the mode starts CUDA, and the program may want to fork first.
        torch.cuda._lazy_call(lambda: _set_mode("warn"))  # type: ignore[no-untyped-call]

    def run(self, call: TorchCall) -> Any:
        self._warnings.insist()
        return call.func(*call.args, **call.kwargs)


@contextmanager
def unchecked() -> Iterator[None]:
    """Switches off CUDA's warnings of syncs, which would distort a timing."""
    _set_mode("default")
    try:
        yield
    finally:
        _set_mode("warn")


def _set_mode(mode: str) -> None:
    with warnings.catch_warnings():
        # It warns that it is a prototype.
        warnings.simplefilter("ignore")
        torch.cuda.set_sync_debug_mode(mode)
