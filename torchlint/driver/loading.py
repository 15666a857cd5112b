"""Loading what is to stay without the garbage collector, which would go through all of it again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType


@contextmanager
def collector_paused() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@cache
def import_for_good(name: str) -> ModuleType:
    """Import a module and hide its many objects, none of which is garbage, from this and every later collection.

    It is only for processes that are torchlint's own.
    """
    with collector_paused():
        try:
            return import_module(name)
        finally:
            gc.freeze()
