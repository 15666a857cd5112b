"""Probes on the standard library. They go in before the program starts, so that `from time import time` gets them."""

from __future__ import annotations

import functools
import gc
import sys
import time
from collections.abc import Callable, Collection
from typing import Any

from ...evidence.counts import Probe
from .recorder import Recorder

_CLOCKS = ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns")


class _Observed:
    """A builtin with a side effect. Like a builtin, and unlike a function, it does not bind when a class holds it."""

    def __init__(self, builtin: Callable[..., Any], observe: Callable[[], None]) -> None:
        functools.update_wrapper(self, builtin)
        self._builtin, self._observe = builtin, observe

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._observe()
        return self._builtin(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._builtin.__name__


def install(recorder: Recorder, probes: Collection[Probe]) -> None:
    def read_clock() -> None:
        # A logger or a progress bar reads the clock for itself, not for the line that called it.
        if recorder.is_project(sys._getframe(2).f_code.co_filename):
            counts = recorder.counts()
            counts.clock_reads += 1
            counts.early_clock_reads += recorder.queued

    def collect() -> None:
        recorder.counts().cleanups += 1

    if Probe.CLOCKS in probes:
        for name in _CLOCKS:
            setattr(time, name, _Observed(getattr(time, name), read_clock))
    if Probe.COLLECTIONS in probes:
        gc.collect = _Observed(gc.collect, collect)
