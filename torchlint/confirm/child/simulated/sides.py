"""Which side a tensor is on, and which side a device argument means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .. import notes
from ..operators import tensors_in
from . import memory

CPU = torch.device("cpu")
CUDA = torch.device("cuda")


class _Own:
    """A process has one device, whose index is the one that it has set, or else the one that it last named."""

    device = torch.device("cuda", 0)
    is_set = False


def own() -> torch.device:
    return _Own.device


def choose(device: object) -> None:
    if (index := _index(device)) is not None:
        _Own.device, _Own.is_set = torch.device("cuda", index), True


def asks_for_cuda(device: object) -> bool:
    """Whether the argument that says where a tensor goes means CUDA. If so, its index is remembered."""
    if not means_cuda(device):
        return False
    if not _Own.is_set and (index := _index(device)) not in (None, _Own.device.index):
        _Own.device = torch.device("cuda", index)
    return True


def holds(tensor: torch.Tensor) -> bool:
    found = notes.peek(tensor)
    return found is not None and found.on_device


def holds_any(values: Any) -> bool:
    """Whether any tensor in the values, however they are nested, is on the simulated device."""
    with torch._C.DisableTorchFunction():
        return any(isinstance(leaf, torch.Tensor) and holds(leaf) for leaf in tree_leaves(values))


def put(result: Any, on_device: bool) -> None:
    for tensor in tensors_in(result):
        found = notes.note(tensor)
        memory.hold(found, on_device)
        found.stray = False


def is_stray(tensor: torch.Tensor) -> bool:
    found = notes.peek(tensor)
    return found is not None and found.stray


def lose(result: Any) -> None:
    """Note that those of its tensors which count as the host's may not be."""
    for tensor in tensors_in(result):
        found = notes.note(tensor)
        found.stray = not found.on_device


def means_cuda(device: object) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return names_cuda(device) or type(device) is int


def names_cuda(argument: object) -> bool:
    return isinstance(argument, torch.device) and argument.type == "cuda"


def for_cpu(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with the CPU for each CUDA device."""
    options = {name: CPU if names_cuda(value) else value for name, value in kwargs.items()}
    return [CPU if names_cuda(value) else value for value in args], options


def _index(device: object) -> int | None:
    if isinstance(device, str):
        device = torch.device(device)
    index = device.index if isinstance(device, torch.device) else device
    return index if isinstance(index, int) and index >= 0 else None
