"""Whether CUDA would reject an op for taking tensors from both sides. In doubt it would not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .device import Device, TorchCall
from .operators import Operator, tensors_in
from .syncs import INDEXING

_TAKE_BOTH_SIDES = INDEXING - {"index"} | {"bernoulli", "bernoulli_"}
# The parameters that CUDA's kernels read on the host: lengths, CTC's targets, nested layouts and factors.
_READ_ON_HOST = re.compile(
    r".*lengths|targets|batch_sizes|.*nested_(size|stride|shape).*|offsets|scalars|.*_or_sections"
)


def is_rejected(
    operator: Operator, call: TorchCall | None, args: Sequence[Any], kwargs: dict[str, Any], device: Device
) -> bool:
    if operator.name == "index":
        args = args[:1]  # Its indices may be on the CPU, but the tensor that they index may not.
    if call is None or operator.name in _TAKE_BOTH_SIDES:
        return False
    return any(
        tensor.dim() and not device.holds(tensor) and not device.is_stray(tensor) and call.was_given(tensor)
        for name, value in (*zip(operator.parameters, args, strict=False), *kwargs.items())
        if not _READ_ON_HOST.fullmatch(name)
        for tensor in tensors_in(value)
    )
