"""A place for deep recursion: the parser, its code generator and the analysis all descend the tree."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

# Address space, of which only the pages that are reached take memory. The second is for a tight `ulimit -v`.
_STACK_BYTES = (255 << 20, 32 << 20)
_RECURSION_LIMIT = 150_000

# The recursion limit and the collector belong to the whole process, so one caller at a time changes them.
_turn = threading.Lock()
_here = threading.local()


def on_large_stack(work: Callable[[], Result]) -> Result:
    """The result of `work`, run on a large stack with the garbage collector paused. Both are as before afterwards."""
    if getattr(_here, "is_large", False):
        return work()
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        _here.is_large = True
        with _turn:
            limit, collecting = sys.getrecursionlimit(), gc.isenabled()
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
            # A tree is a great many objects that all stay alive, so collecting while it grows only costs time.
            gc.disable()
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)
            finally:
                sys.setrecursionlimit(limit)
                if collecting:
                    gc.enable()

    _start(run).join()
    if errors:
        raise errors.pop()
    return results[0]


def _start(run: Callable[[], None]) -> threading.Thread:
    for size in _STACK_BYTES:
        thread = threading.Thread(target=run, name="torchlint", daemon=True)
        usual = threading.stack_size(size)
        try:
            thread.start()
        except RuntimeError:
            continue
        finally:
            threading.stack_size(usual)
        return thread
    raise MemoryError
