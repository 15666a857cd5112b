"""Bounds on what one snippet may take. Where the system lacks one, the parent's time limit still holds."""

from __future__ import annotations

import contextlib
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

MEMORY_BYTES = 2 << 30
CPU_SECONDS = 3


class TooSlow(BaseException):
    """Not an `Exception`, so that the snippet's own handlers let it pass."""


def limit_memory() -> None:
    """Limits the memory beyond what torch has taken. Address space stays free, since CUDA reserves terabytes."""
    if sys.platform == "linux":
        import resource

        taken = re.search(r"VmData:\s*(\d+) kB", Path("/proc/self/status").read_text())
        with contextlib.suppress(ValueError):
            limit = int(taken[1] if taken else 0) * 1024 + MEMORY_BYTES
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


@contextlib.contextmanager
def limited_time() -> Iterator[None]:
    """Limits the CPU time of a block, and not its wall time, so that a busy machine changes no verdict."""
    if sys.platform == "win32":
        yield
        return

    def expire(number: int, frame: object) -> None:
        raise TooSlow(f"it took over {CPU_SECONDS} s")

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
