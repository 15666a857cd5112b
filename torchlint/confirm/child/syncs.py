"""The ATen ops that make the host wait on CUDA. Most do so inside their kernel, where no mode can see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...knowledge.torch_table import Cause
from .operators import Operator

Holds = Callable[[torch.Tensor], bool]

_ALWAYS = {
    **dict.fromkeys(("_local_scalar_dense", "equal", "allclose"), Cause.READ),
    **dict.fromkeys(("nonzero", "masked_select", "bincount"), Cause.SHAPE),
    **dict.fromkeys(("_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"), Cause.SHAPE),
    **dict.fromkeys(("_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_pinv"), Cause.CHECK),
    **dict.fromkeys(("linalg_eig", "linalg_eigvals", "_linalg_eigvals", "cholesky"), Cause.CHECK),
}
INDEXING = frozenset({"index", "index_put", "index_put_", "_index_put_impl_"})
_FILLS_FROM_SCALAR = frozenset({"masked_fill", "masked_fill_", "index_fill", "index_fill_"})


def causes(operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], holds: Holds) -> list[Cause]:
    """One cause for each sync of an op that has an input on the device. Transfers are counted elsewhere."""
    name = operator.name
    if name in _ALWAYS:
        return [_ALWAYS[name]]
    if name in INDEXING:
        return _indexing(args, kwargs, holds)
    if name in _FILLS_FROM_SCALAR and isinstance(args[-1], torch.Tensor) and holds(args[-1]):
        return [Cause.READ]
    if name == "repeat_interleave" and kwargs.get("output_size") is None:
        return [Cause.SHAPE]
    if name == "normal" and len(args) > 1 and isinstance(args[1], torch.Tensor):
        # It checks that no standard deviation is negative.
        return [Cause.CHECK]
    return []


def _indexing(args: Sequence[Any], kwargs: dict[str, Any], holds: Holds) -> list[Cause]:
    indices = [index for index in args[1] if index is not None]
    value = args[2] if len(args) > 2 else None
    accumulates = args[3] if len(args) > 3 else kwargs.get("accumulate", False)
    from_host = value is not None and not holds(value)
    one_number = value is not None and value.numel() == 1
    if from_host and one_number and not accumulates and len(indices) == 1 and _is_mask(indices[0]):
        # This runs as masked_fill_.
        return [] if holds(indices[0]) else [Cause.UPLOAD]
    found = [Cause.UPLOAD] if from_host else []
    for index in indices:
        if _is_mask(index):
            found += [Cause.SHAPE] if holds(index) else []
        elif not holds(index):
            found.append(Cause.UPLOAD)
    return found


def _is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)
