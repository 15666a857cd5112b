"""The ATen ops that make the host wait on CUDA. Most do so inside their kernel, where no mode can see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...knowledge import ops
from ...knowledge.ops import Cause
from .device import TorchCall
from .operators import Operator

Holds = Callable[[torch.Tensor], bool]

_LONGEST_FUSED_MODE = 2048
INDEXING = frozenset({"index", "index_put", "index_put_", "_index_put_impl_"})


def causes(
    operator: Operator, call: TorchCall | None, args: Sequence[Any], kwargs: dict[str, Any], holds: Holds
) -> list[Cause]:
    """One cause for each sync of an op that has an input on the device. Transfers are counted elsewhere."""
    name = operator.name
    if (row := ops.ATEN_WAITS.get(name)) is not None:
        return [ops.WAITS[row]] if waits(row, dict(zip(operator.parameters, args, strict=False)) | kwargs) else []
    if name in INDEXING:
        return _indexing(args, kwargs, holds)
    if name in ops.TAKES_VALUE:
        given = (args[position] for position in ops.TAKES_VALUE[name].values() if position < len(args))
        return [Cause.READ for value in given if isinstance(value, torch.Tensor) and holds(value)]
    if name in ops.UPLOADS_OPERANDS:
        given = (args[position] for position in ops.UPLOADS_OPERANDS[name].values() if position < len(args))
        on_host = [value for value in given if isinstance(value, torch.Tensor) and not holds(value)]
        return [Cause.UPLOAD for value in on_host if call is not None and call.was_given(value)]
    if name in ops.CHECKS_STD and len(args) > 1 and isinstance(args[1], torch.Tensor) and holds(args[1]):
        return [Cause.CHECK]
    return []


def waits(row: str, given: dict[str, Any]) -> bool:
    """Whether an op of the table waits with these arguments."""

    def is_given(name: str) -> bool:
        return isinstance(given.get(name), torch.Tensor) or bool(given.get(name))

    if row == "isin":  # Below this size it compares all pairs, and above it sorts.
        elements, tested = (torch.as_tensor(each).numel() for each in list(given.values())[:2])
        return bool(tested >= 10 * elements**0.145)
    if row == "mode":
        return bool(given["self"].dim() and given["self"].size(given.get("dim", -1)) > _LONGEST_FUSED_MODE)
    is_spared = any(given.get(name) not in (None, 0) for name in ops.WAITS_UNLESS.get(row, ()))
    return not is_spared and all(map(is_given, ops.WAITS_WHEN.get(row, ())))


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
