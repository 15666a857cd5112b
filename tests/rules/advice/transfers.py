"""TL301 to TL304, and TL306."""

import functools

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


@before("TL301", "Use `torch.stack(...).detach()`")
def of_tensors(batches: list[Tensor]):
    return torch.tensor([batch.sum() for batch in batches], device=DEVICE)


@after
def tensors_stacked(batches: list[Tensor]):
    return torch.stack([batch.sum() for batch in batches])


@before("TL301", "Use `torch.stack(...).detach()`")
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
    return torch.tensor(np.array([(row[0], row[1]) for row in rows]), dtype=torch.float32, device=DEVICE)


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


@before("TL302", "Use `torch.full`", "uploads")
def number_uploaded(x: Tensor):
    return x * torch.tensor(0.5, device=x.device)


@after
def number_filled(x: Tensor):
    return x * torch.full((), 0.5, device=x.device)


@before("TL302", "under `@functools.cache`", "uploads")
def constant_uploaded(x: Tensor, step: int):
    with torch.inference_mode(step == 0):
        return x * torch.tensor([1.0, 2.0, 3.0, 4.0], device=x.device)


@after
def constant_cached(x: Tensor, step: int):
    with torch.inference_mode(step == 0):
        return x * constant((1.0, 2.0, 3.0, 4.0), torch.float32, x.device)


@functools.cache
@torch.inference_mode(False)
def constant(values, dtype, device):
    return torch.tensor(values, dtype=dtype, device=device)


@before("TL302", "Make it once, before the loop", "uploads")
class ConstantInLoop:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        for batch in batches:
            net(batch * torch.tensor([1.0, 2.0, 3.0, 4.0], device=DEVICE)).sum().backward()


@after
class ConstantBeforeLoop:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        scale = torch.tensor([1.0, 2.0, 3.0, 4.0], device=DEVICE)
        for batch in batches:
            net(batch * scale).sum().backward()


@before("TL302", "Build it on the CPU in the same dtype")
def list_uploaded(x: Tensor, numbers: list[int]):
    return x * x.new_tensor(numbers)


@after
def list_sent(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers, dtype=x.dtype).to(x.device, non_blocking=True)


@before("TL302", "Build it on the CPU in the same dtype")
def constant_edited(y: Tensor):
    total = torch.tensor([1.0, 2.0, 3.0, 4.0], device=y.device)
    total += y[0]
    return total * 2


@after
def constant_sent(y: Tensor):
    total = torch.tensor([1.0, 2.0, 3.0, 4.0]).to(y.device, non_blocking=True)
    total += y[0]
    return total * 2


@before("TL302", "If it is one number")
class SettingsUploaded(nn.Module):
    def __init__(self, **settings):
        super().__init__()
        self.marker, self.ends = settings.get("marker", 2), settings.get("ends", (0, 1))

    def forward(self, ids: Tensor):
        marker, ends = torch.tensor(self.marker, device=ids.device), torch.tensor(self.ends, device=ids.device)
        return ids == marker, ids[:, None] == ends


@after
class SettingsSent(SettingsUploaded):
    def forward(self, ids: Tensor):
        marker = torch.full((), self.marker, device=ids.device)
        return ids == marker, ids[:, None] == torch.tensor(self.ends).to(ids.device, non_blocking=True)


@before("TL303", "Use torch's own factory", "uploads")
def filled_by_numpy(x: Tensor):
    return x * torch.from_numpy(np.arange(4)).to(x.device)


@after
def filled_by_torch(x: Tensor):
    return x * torch.arange(4, device=x.device)


@before("TL303", "Have it build the tensor on the GPU", "uploads")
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


@before("TL303", "Use `torch.full`", "uploads")
def number_moved(x: Tensor):
    return x * torch.tensor(0.5).to(x.device)


@after
def number_placed(x: Tensor):
    return x * torch.full((), 0.5, device=x.device)


@before("TL303", "Use `torch.arange` on the GPU", "uploads")
def range_moved(x: Tensor):
    return x * torch.FloatTensor([[range(1, 5)]]).to(x.device)


@after
def range_placed(x: Tensor):
    return x * torch.arange(1, 5, dtype=torch.float32, device=x.device).view(1, 1, -1)


@before("TL303", "and to each other factory", "uploads")
def two_factories_moved(x: Tensor):
    return x * (torch.arange(4) + torch.ones(4)).to(x.device)


@after
def two_factories_placed(x: Tensor):
    return x * (torch.arange(4, device=x.device) + torch.ones(4, device=x.device))


@before("TL303", "The GPU draws other random numbers", "uploads")
def noise_moved(x: Tensor):
    return x + torch.randn(8, 4).to(x.device)


@after(differs="A real GPU has a generator of its own")
def noise_placed(x: Tensor):
    return x + torch.randn(8, 4, device=x.device)


@before("TL303", "move it with `.to(device, non_blocking=True)`")
def list_moved(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers).to(x.device)


@after
def list_moved_without_blocking(x: Tensor, numbers: list[int]):
    return x * torch.tensor(numbers).to(x.device, non_blocking=True)


@before("TL304", "Move it once, before the loop", "uploads")
def moved_in_loop(batches: list[Tensor]):
    scale = torch.arange(4)
    return [batch * scale.to(DEVICE) for batch in batches]


@after
def moved_before_loop(batches: list[Tensor]):
    scale = torch.arange(4).to(DEVICE)
    return [batch * scale for batch in batches]


@before("TL304", "Take a `clone()` each time", "uploads")
def moved_and_edited(batches: list[Tensor]):
    start, results = torch.arange(4.0), []
    for batch in batches:
        total = start.to(DEVICE, copy=True)
        total += batch[0]
        results.append(total)
    return results


@after
def moved_and_cloned(batches: list[Tensor]):
    start, results = torch.arange(4.0).to(DEVICE), []
    for batch in batches:
        total = start.clone()
        total += batch[0]
        results.append(total)
    return results


@before("TL304", "in a function of the tensor and the device", "uploads")
class TablesOnHost(nn.Module):
    """As buffers, the cast would round one table and drop the imaginary part of the other."""

    def __init__(self):
        super().__init__()
        self.angles = torch.arange(1001.0, 1005.0)
        self.turns = torch.polar(torch.ones(4), torch.arange(4.0))
        self.to(DEVICE, torch.bfloat16)

    def forward(self, x: Tensor):
        return x * self.angles.to(x.device).sin(), (x * self.turns.to(x.device)).imag


@after
class TablesCached(TablesOnHost):
    def forward(self, x: Tensor):
        return x * moved(self.angles, x.device).sin(), (x * moved(self.turns, x.device)).imag


@functools.cache
@torch.inference_mode(False)
def moved(tensor, device):
    return tensor.to(device)


@before("TL304", "`register_buffer(..., persistent=False)`", "uploads")
class KeptOnHost(nn.Module):
    def __init__(self):
        super().__init__()
        self.places = torch.arange(1001, 1005)
        self.to(DEVICE, torch.bfloat16)

    def forward(self, x: Tensor):
        return x * self.places.to(x.device)


@after
class KeptOnDevice(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.arange(1001, 1005), persistent=False)
        self.to(DEVICE, torch.bfloat16)

    def forward(self, x: Tensor):
        return x * self.scale


@before("TL306", "Upload the bytes", "bytes")
def widened_first():
    return (torch.arange(32, dtype=torch.uint8) / 255).to(DEVICE)


@after
def widened_last():
    return torch.arange(32, dtype=torch.uint8).to(DEVICE) / 255


@before("TL306", "cast to `torch.uint8` on the GPU", "bytes")
def narrowed_last(y: Tensor):
    return (y.sigmoid().cpu() * 255).to(torch.uint8)


@after
def narrowed_first(y: Tensor):
    return (y.sigmoid() * 255).clamp(0, 255).to(torch.uint8).cpu()
