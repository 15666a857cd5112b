"""TL301 to TL304, and TL306."""

import numpy as np
import torch
from pairs import DEVICE, after, before
from torch import Tensor, nn


@before("TL301", "Join them with `np.array` or `np.stack`", "elements")
def of_arrays(rows):
    return torch.tensor([np.asarray(row) for row in rows], device=DEVICE)


@after
def arrays_joined(rows):
    return torch.tensor(np.array([np.asarray(row) for row in rows]), device=DEVICE)


@after
def arrays_stacked(rows):
    return torch.tensor(np.stack([np.asarray(row) for row in rows]), device=DEVICE)


@before("TL301", "Use `torch.stack`")
def of_tensors(batches: list[Tensor]):
    return torch.tensor([batch.sum() for batch in batches], device=DEVICE)


@after
def tensors_stacked(batches: list[Tensor]):
    return torch.stack([batch.sum() for batch in batches])


@before("TL301", "Use `torch.stack`")
def of_trained_tensors(x: Tensor):
    return x * torch.tensor([column.sum() for column in x.unbind(1)], device=DEVICE)


@after
def trained_tensors_stacked(x: Tensor):
    return x * torch.stack([column.sum() for column in x.unbind(1)]).detach()


@before("TL301", "Convert it with `np.array` first", "elements")
def of_tuples(rows):
    return torch.tensor([(row[0], row[1]) for row in rows], device=DEVICE)


@after
def tuples_converted(rows):
    return torch.tensor(np.array([(row[0], row[1]) for row in rows], dtype=np.float32), device=DEVICE)


@before("TL301", "Use `torch.full`, `zeros` or `ones`", "elements")
def of_repeats(x: Tensor):
    return torch.tensor([1.0] * len(x), device=x.device)


@after
def full(x: Tensor):
    return torch.full((len(x),), 1.0, device=x.device)


@after
def ones(x: Tensor):
    return torch.ones(len(x), device=x.device)


@after
def zeros(x: Tensor):
    return torch.zeros(len(x), device=x.device) + 1


@before("TL302", "Use `torch.full`, or the Python number itself", "uploads")
def number_uploaded(x: Tensor):
    return x * torch.tensor(0.5, device=x.device)


@after
def number_filled(x: Tensor):
    return x * torch.full((), 0.5, device=x.device)


@after
def number_itself(x: Tensor):
    return x * 0.5


@before("TL302", "Create it once, as a buffer", "uploads")
def constant_uploaded(x: Tensor):
    return x * torch.tensor([1.0, 2.0, 3.0, 4.0], device=x.device)


@after
class ConstantKept(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor([1.0, 2.0, 3.0, 4.0], device=DEVICE))

    def forward(self, x: Tensor):
        return x * self.scale


@before("TL302", "call `pin_memory()`, and move it with `non_blocking=True`")
def list_uploaded(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers, device=x.device)


@after
def list_pinned(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers).to(x.device, non_blocking=True)


@before("TL303", "Use torch's own factory", "uploads")
def filled_by_numpy(x: Tensor):
    return x * torch.from_numpy(np.arange(4)).to(x.device)


@after
def filled_by_torch(x: Tensor):
    return x * torch.arange(4, device=x.device)


@before("TL303", "Have it build the tensor on the device, or build it once", "uploads")
def filled_by_helper(x: Tensor):
    return x * ramp(4).to(x.device)


def ramp(size):
    return torch.arange(size)


@after
def helper_given_device(x: Tensor):
    return x * ramp_on(4, x.device)


def ramp_on(size, device):
    return torch.arange(size, device=device)


@after
class HelperCalledOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.ramp = ramp(4).to(DEVICE)

    def forward(self, x: Tensor):
        return x * self.ramp


@before("TL303", "Use a factory that takes `device=`", "uploads")
def legacy_moved(x: Tensor):
    return x * torch.FloatTensor(8, 4).fill_(2).to(DEVICE)


@after
def legacy_replaced(x: Tensor):
    return x * torch.full((8, 4), 2.0, device=DEVICE)


@before("TL303", "Pass `device=` to `torch.ones`", "uploads")
def ones_moved(x: Tensor):
    return x * torch.ones(8, 4).to(x.device)


@after
def ones_placed(x: Tensor):
    return x * torch.ones(8, 4, device=x.device)


@before("TL303", "Use `torch.full` with `device=`, or the Python number itself", "uploads")
def number_moved(x: Tensor):
    return x * torch.tensor(0.5).to(x.device)


@after
def number_placed(x: Tensor):
    return x * torch.full((), 0.5, device=x.device)


@after
def number_not_moved(x: Tensor):
    return x * 0.5


@before("TL303", "Create it once, as a buffer", "uploads")
def constant_moved(x: Tensor):
    return x * torch.tensor([1.0, 2.0, 3.0, 4.0]).to(x.device)


@after
class ConstantMovedOnce(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.tensor([1.0, 2.0, 3.0, 4.0]))
        self.to(DEVICE)

    def forward(self, x: Tensor):
        return x * self.scale


@before("TL303", "Call `pin_memory()` on it")
def list_moved(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers).to(x.device)


@after
def list_moved_pinned(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers).to(x.device, non_blocking=True)


@before("TL304", "Move it once, before the loop", "uploads")
def moved_in_loop(batches: list[Tensor]):
    scale = torch.arange(4)
    return [batch * scale.to(DEVICE) for batch in batches]


@after
def moved_before_loop(batches: list[Tensor]):
    scale = torch.arange(4).to(DEVICE)
    return [batch * scale for batch in batches]


@before("TL304", "`register_buffer(..., persistent=False)`", "uploads")
class KeptOnHost(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.arange(4)
        self.to(DEVICE)

    def forward(self, x: Tensor):
        return x * self.scale.to(x.device)


@after
class KeptOnDevice(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.arange(4), persistent=False)
        self.to(DEVICE)

    def forward(self, x: Tensor):
        return x * self.scale


@before("TL306", "Upload the bytes", "bytes")
def widened_first():
    return (torch.arange(32, dtype=torch.uint8) / 255).to(DEVICE)


@after
def widened_last():
    return torch.arange(32, dtype=torch.uint8).to(DEVICE) / 255
