"""TL701 and TL702. Each break has work on both sides of it, so that it shows as one more graph."""

import copy
import random

import torch
import torch.nn.functional as F
from pairs import after, before, counting
from torch import Tensor, distributions, nn


@before("TL701", "Keep the value as a Python number, or compute with the detached tensor", "graphs")
@torch.compile(backend=counting)
def item(x: Tensor, counts: Tensor):
    return x.exp() * counts.max().item()


@after
@torch.compile(backend=counting)
def python_number(x: Tensor, numbers: list[int]):
    return x.exp() * max(numbers)


@after
@torch.compile(backend=counting)
def tensor_itself(x: Tensor, counts: Tensor):
    return x.exp() * counts.max()


@before("TL701", "or skip it with `if not torch.compiler.is_compiling():`", "graphs")
@torch.compile(backend=counting)
def printed(x: Tensor):
    x = x.exp()
    print("step")
    return x.sin()


@after
def printed_outside(x: Tensor):
    print("step")
    return silent(x)


@torch.compile(backend=counting)
def silent(x: Tensor):
    return x.exp().sin()


@after
@torch.compile(backend=counting)
def printed_if_eager(x: Tensor):
    x = x.exp()
    if not torch.compiler.is_compiling():
        print("step")
    return x.sin()


@before("TL701", "Do it outside the compiled function", "graphs")
@torch.compile(backend=counting)
def seeded(y: Tensor):
    y = y.exp()
    torch.manual_seed(7)
    return y + torch.rand_like(y)


@after
def seeded_outside(y: Tensor):
    torch.manual_seed(7)
    return noisy(y)


@torch.compile(backend=counting)
def noisy(y: Tensor):
    return y.exp() + torch.rand_like(y)


@before("TL701", "choose with `torch.cond`", "graphs")
@torch.compile(backend=counting)
def branched(x: Tensor, y: Tensor):
    return x.sin() if y.sum() > 0 else x.cos()


@after
@torch.compile(backend=counting)
def cond(x: Tensor, y: Tensor):
    return torch.cond(y.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))


@after
def decided_outside(x: Tensor, y: Tensor):
    return told(x, bool(y.sum() > 0))


@torch.compile(backend=counting)
def told(x: Tensor, is_positive: bool):
    return x.sin() if is_positive else x.cos()


@before("TL701", "Keep the full shape", "graphs")
@torch.compile(backend=counting)
def masked(x: Tensor, y: Tensor):
    return x[y > 0].exp().sum()


@after
@torch.compile(backend=counting)
def full_shape(x: Tensor, y: Tensor):
    return torch.where(y > 0, x.exp(), 0).sum()


@after
def selected_outside(x: Tensor, y: Tensor):
    return selected(x[y > 0])


@torch.compile(backend=counting)
def selected(x: Tensor):
    return x.exp().sum()


@before("TL701", "Draw it with torch", "graphs")
@torch.compile(backend=counting)
def drawn_by_python(y: Tensor):
    y = y.exp()
    if random.random() < 0.5:
        return y.sin()
    return y.cos()


@after(differs="It draws from another generator")
@torch.compile(backend=counting)
def drawn_by_torch(y: Tensor):
    y = y.exp()
    return torch.where(torch.rand((), device=y.device) < 0.5, y.sin(), y.cos())


@before("TL701", "Do it outside the compiled function", "graphs")
@torch.compile(backend=counting)
def backward_inside(x: Tensor):
    loss = x.exp().sum()
    loss.backward()
    return loss.detach() / 8


@after
def backward_outside(x: Tensor):
    loss, mean = losses(x)
    loss.backward()
    return mean


@torch.compile(backend=counting)
def losses(x: Tensor):
    loss = x.exp().sum()
    return loss, loss.detach() / 8


@before("TL701", "Use the tensor's own method", "graphs")
@torch.compile(backend=counting)
def deep_copy(y: Tensor):
    return copy.deepcopy(y.exp()).sin()


@after
@torch.compile(backend=counting)
def clone(y: Tensor):
    return y.exp().clone().sin()


@before("TL701", "as `num_classes=`", "graphs")
@torch.compile(backend=counting)
def one_hot(counts: Tensor):
    return F.one_hot(counts - 1) * 2


@after
@torch.compile(backend=counting)
def one_hot_sized(counts: Tensor):
    return F.one_hot(counts - 1, num_classes=3) * 2


@before("TL701", "as `output_size=`", "graphs")
@torch.compile(backend=counting)
def interleaved(x: Tensor, counts: Tensor):
    return x.exp().repeat_interleave(counts, dim=1).sin()


@after
@torch.compile(backend=counting)
def interleaved_sized(x: Tensor, counts: Tensor):
    return x.exp().repeat_interleave(counts, dim=1, output_size=8).sin()


@before("TL701", "Leave out `validate_args=True`", "graphs")
@torch.compile(backend=counting)
def validated(x: Tensor):
    return distributions.Exponential(x.exp(), validate_args=True).entropy()


@after
@torch.compile(backend=counting)
def not_validated(x: Tensor):
    return distributions.Exponential(x.exp()).entropy()


@before("TL701", "Select with `index_select` or `gather`", "graphs")
@torch.compile(backend=counting)
def scalar_index(x: Tensor, v: Tensor):
    return x[v.argmax()].exp()


@after
@torch.compile(backend=counting)
def scalar_selected(x: Tensor, v: Tensor):
    return x.index_select(0, v.argmax()[None]).exp()


@after
@torch.compile(backend=counting)
def scalar_gathered(x: Tensor, v: Tensor):
    return x.gather(0, v.argmax().expand(1, 4)).exp()


@before("TL701", "Give it a constant message", "graphs")
@torch.compile(backend=counting)
def formatted_message(x: Tensor):
    assert x.isfinite().all(), f"not finite: {x.shape}"
    return x.exp()


@after
@torch.compile(backend=counting)
def constant_message(x: Tensor):
    assert x.isfinite().all(), "not finite"
    return x.exp()


@before("TL702", "collect it outside the compiled function", "compilations")
class CollectedInside(nn.Module):
    def __init__(self):
        super().__init__()
        self.means = []

    @torch.compile(backend=counting)
    def forward(self, y: Tensor):
        self.means.append(y.mean())
        return y.exp()


@after
class CollectedOutside(nn.Module):
    def __init__(self):
        super().__init__()
        self.means = []

    def forward(self, y: Tensor):
        result, mean = with_mean(y)
        self.means.append(mean)
        return result


@torch.compile(backend=counting)
def with_mean(y: Tensor):
    return y.exp(), y.mean()


@before("TL702", "Count in an int64 buffer", "compilations")
class CountedInside(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    @torch.compile(backend=counting)
    def forward(self, y: Tensor):
        self.steps += 1
        return y / self.steps


@after
class CountedInBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64), persistent=False)

    @torch.compile(backend=counting)
    def forward(self, y: Tensor):
        self.steps += 1
        return y / self.steps


@before("TL702", "Use whole-tensor ops", "compilations")
@torch.compile(backend=counting)
def unrolled(grown: Tensor):
    total = 0
    for i in range(grown.shape[0]):
        total = total + grown * i
    return total


@after
@torch.compile(backend=counting)
def whole(grown: Tensor):
    return (grown * torch.arange(len(grown), device=grown.device)[:, None, None]).sum(0)
