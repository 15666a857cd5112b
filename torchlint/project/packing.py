"""Summaries and questions as bytes, for the way from a worker and for the cache.

The format is pickle's, which is read several times faster than JSON can be turned into these types. A cache may come
with a repository, so the reader knows only the project's own records and enumerations, and can run nothing else.
"""

from __future__ import annotations

import io
import pickle
import re
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from torchlint.project import terms
from torchlint.project.summary import Input, Spot
from torchlint.symbols import Symbol
from torchlint.values import Value

_OWN_MODULE = re.compile(r"torchlint\.(?:values|project\.[a-z_]+)")
_RECURRING = (
    *(Value, Spot, Input, terms.Known, terms.Imported, terms.Variable, terms.Defined, terms.Inherited),
    *(terms.Parameter, terms.Result, terms.Attribute, terms.Item, terms.Declared),
)
"""They recur all over a project, and take memory once."""


def pack(data: object) -> bytes:
    stream = io.BytesIO()
    _Writer(stream).dump(data)
    return stream.getvalue()


def unpack(packed: bytes) -> Any:
    """Raises `pickle.UnpicklingError` if it names any other class or function."""
    return _Reader(io.BytesIO(packed)).load()


class _Writer(pickle.Pickler):
    def reducer_override(self, each: object) -> Any:
        if isinstance(each, tuple):
            return type(each), tuple(each)
        return (type(each), (each.name,)) if isinstance(each, (Symbol, Enum)) else NotImplemented


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _maker(module, name)


@cache
def _maker(module: str, name: str) -> Callable[..., object]:
    cls: Any = vars(import_module(module)).get(name) if _OWN_MODULE.fullmatch(module) else None
    if isinstance(cls, type) and issubclass(cls, (Symbol, Enum)):
        return {each.name: each for each in vars(cls).values() if type(each) is cls}.__getitem__
    if not hasattr(cls, "_fields"):
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a summary")

    def make(*fields: object) -> object:
        return tuple.__new__(cls, fields)

    return lru_cache(maxsize=1 << 15, typed=True)(make) if cls in _RECURRING else make
