"""Fills uninitialised memory, so that a snippet and its fix are compared on what they compute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

FILLER = 3
"""Every dtype holds it, it is a valid index, and neither `zeros` nor `ones` gives it."""
_ALLOCATE = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})


class FilledMemory(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """It goes under the tracer's mode, which therefore does not count the fills."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = func(*args, **kwargs or {})
            if func.__name__.partition(".")[0] in _ALLOCATE and result.layout is torch.strided:
                result.fill_(FILLER)
        return result


def filled(allocate: Any) -> Any:
    """Wraps NumPy's `empty` or `empty_like`, so that the new array is filled."""

    def allocate_filled(*args: Any, **kwargs: Any) -> Any:
        array = allocate(*args, **kwargs)
        if array.dtype.kind in "biufc":
            array.fill(FILLER)
        return array

    return allocate_filled
