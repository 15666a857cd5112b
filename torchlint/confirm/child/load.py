"""Weighs what the models compute on each side, to tell a program on the device from one that only touches it."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from ...knowledge import ops

if TYPE_CHECKING:
    import torch

_KERNELS = ("convolution", "rnn", "attention")
"""Parts of the names that ATen has for layers, which differ from one backend to the next."""


@cache
def is_product(name: str) -> bool:
    """Whether an ATen op is of the kind that applies a model's weights."""
    return name in ops.PRODUCTS or name in ops.LAYERS or any(part in name for part in _KERNELS)


class Depth(threading.local):
    """How many calls of one kind this thread is in."""

    depth = 0


class Load:
    def __init__(self) -> None:
        self.models = Depth()
        self.sides = [[0, 0] for _ in range(6)]
        """The host's and the device's, by how much an op says about a model: a product more than any other op, and
        one in a backward pass more than one in a model's call. So a policy may act on the host, if it learns on the
        device."""
        self._taken: Counter[tuple[int, int]] = Counter()

    def take(self) -> Counter[tuple[int, int]]:
        """What has been added since the last call, by the indices of `sides`."""
        now = Counter({(kind, side): n for kind, sides in enumerate(self.sides) for side, n in enumerate(sides) if n})
        added, self._taken = now - self._taken, now
        return added

    def add(self, name: str, inputs: Iterable[torch.Tensor], on_device: bool, in_backward: bool) -> None:
        within = 2 if in_backward else self.models.depth > 0
        if is_product(name):
            self.sides[3 + within][on_device] += sum(tensor.numel() for tensor in inputs)
        elif within:
            self.sides[within][on_device] += 1
