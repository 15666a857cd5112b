"""NumPy views of memory that a copy may be using. No mode sees NumPy, so the array itself tells of each use."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

from torch.utils._pytree import tree_leaves, tree_map

OnUse = Callable[[Any, bool], None]
"""Told of the plain array that was used, and whether it was edited."""

_READS = (
    *("__array__", "__bool__", "__contains__", "__copy__", "__deepcopy__", "__float__", "__format__", "__index__"),
    *("__int__", "__reduce_ex__", "__repr__", "__str__", "argmax", "argmin", "argsort", "astype", "copy", "dot"),
    *("flatten", "item", "nonzero", "repeat", "round", "take", "tobytes", "tofile", "tolist"),
)
_EDITS = ("fill", "partition", "put", "sort")
_FUNCTIONS_THAT_EDIT = frozenset({"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"})
_FUNCTIONS_OF_SHAPE = frozenset({"empty_like", "full_like", "ndim", "ones_like", "shape", "size", "zeros_like"})


def watched(array: Any, on_use: OnUse, on_death: Callable[[], None]) -> Any:
    """A view that acts as the array does. What is computed from it is a plain array."""
    view = array.view(_watched_type(array.__class__))
    view._on_use = on_use
    weakref.finalize(view, on_death).atexit = False
    return view


@cache
def _watched_type(ndarray: Any) -> type:
    """Made from the class, because the traced interpreter need not have NumPy."""

    def plain(value: Any) -> Any:
        return ndarray.view(value, ndarray) if isinstance(value, kind) else value

    def use(values: Any, edits: bool = False) -> None:
        for value in tree_leaves(values):
            if isinstance(value, kind) and value._on_use is not None:
                value._on_use(plain(value), edits)

    def method(name: str, edits: bool) -> Callable[..., Any]:
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            use(self, edits)
            return getattr(plain(self), name)(*args, **kwargs)

        return call

    def finalize(self: Any, source: Any) -> None:
        self._on_use = getattr(source, "_on_use", None) if self.base is not None else None

    def get(self: Any, index: Any) -> Any:
        found = ndarray.__getitem__(self, index)
        if isinstance(found, kind) and _shares_memory(found, self):
            return found
        use(self)
        return plain(found)

    def put(self: Any, index: Any, value: Any) -> None:
        part = ndarray.__getitem__(self, index)
        use(part if isinstance(part, kind) and _shares_memory(part, self) else self, edits=True)
        plain(self)[index] = value

    def ufunc(self: Any, func: Any, how: str, *inputs: Any, **kwargs: Any) -> Any:
        use(inputs)
        use(inputs[0] if how == "at" else kwargs.get("out"), edits=True)
        found = getattr(func, how)(*tree_map(plain, inputs), **tree_map(plain, kwargs))
        return kwargs["out"][0] if len(kwargs.get("out", ())) == 1 else found

    def function(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func.__name__ not in _FUNCTIONS_OF_SHAPE:
            use(args)
            use(args[:1] if func.__name__ in _FUNCTIONS_THAT_EDIT else kwargs.get("out"), edits=True)
        return ndarray.__array_function__(plain(self), func, (ndarray,), tree_map(plain, args), tree_map(plain, kwargs))

    members = {name: method(name, name in _EDITS) for name in (*_READS, *_EDITS)} | {
        # torch's collate function goes by these names.
        "__module__": ndarray.__module__,
        "__array_finalize__": finalize,
        "__array_ufunc__": ufunc,
        "__array_function__": function,
        "__getitem__": get,
        "__setitem__": put,
    }
    kind: Any = type(ndarray.__name__, (ndarray,), members)
    return kind  # type: ignore[no-any-return]


def addresses(array: Any) -> range:
    """The addresses from the array's first byte to its last."""
    first = last = array.__array_interface__["data"][0]
    for length, stride in zip(array.shape, array.strides, strict=True):
        first, last = first + min((length - 1) * stride, 0), last + max((length - 1) * stride, 0)
    return range(first, last + array.itemsize) if array.size else range(0)


def _shares_memory(part: Any, whole: Any) -> bool:
    return addresses(part).start in addresses(whole)
