"""Which side a tensor is on, and which side a device argument means."""

from __future__ import annotations

from typing import Any

import torch

from .. import notes
from ..operators import tensors_in

CPU = torch.device("cpu")
CUDA = torch.device("cuda", 0)


def holds(tensor: torch.Tensor) -> bool:
    found = notes.peek(tensor)
    return found is not None and found.on_device


def put(result: Any, on_device: bool) -> None:
    for tensor in tensors_in(result):
        notes.note(tensor).on_device = on_device


def means_cuda(device: object) -> bool:
    if isinstance(device, torch.device):
        return device.type == "cuda"
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return type(device) is int
