"""Importing without the garbage collector, in processes that are torchlint's own."""

from __future__ import annotations

import gc
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def import_for_good(name: str) -> ModuleType:
    """Import a module and hide its many objects, none of which is garbage, from this and every later collection."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
