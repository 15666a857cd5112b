"""Advice that takes a sync away, beside a copy that may count on one. A file of its own, as such a copy colours all."""

import torch
from pairs import DEVICE, after, before
from torch import Tensor


@before("TL101", "first give it a wait of its own")
class ReadsGuardCopy:
    def __call__(self, y: Tensor, v: Tensor):
        copy = y.to("cpu", non_blocking=True)
        total = self.forward(y, v)
        return total + copy.sum()

    def forward(self, y: Tensor, v: Tensor):
        return y.sum().item() + v.sum().item()


@after
class CopyHasItsWait:
    def __call__(self, y: Tensor, v: Tensor):
        copy = y.to("cpu", non_blocking=True)
        total = self.forward(y, v)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return total + copy.sum()

    def forward(self, y: Tensor, v: Tensor):
        return (y.sum() + v.sum()).detach()


@before("TL106", "not from pinned memory that is edited later")
def pinned_index(y: Tensor):
    order = torch.zeros(8, dtype=torch.long, pin_memory=y.is_cuda)
    rows = y[order]
    order += 1
    return rows, order


@after
def pageable_index(y: Tensor):
    order = torch.zeros(8, dtype=torch.long)
    rows = y[order.to(DEVICE, non_blocking=True)]
    order += 1
    return rows, order
