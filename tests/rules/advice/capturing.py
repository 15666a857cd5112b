"""TL703. The simulated device runs a graphed function eagerly, so what would end its capture shows as a sync."""

import torch
import torch.nn.functional as F
from pairs import DEVICE, after, before
from torch import Tensor


@before("TL703", "Keep the value as a tensor")
def read(y: Tensor):
    def step(y: Tensor):
        return y * y.max().item()

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@after
def kept(y: Tensor):
    def step(y: Tensor):
        return y * y.max()

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@before("TL703", "choose with `torch.where`")
def branch(y: Tensor):
    def step(y: Tensor):
        return y * 2 if y.sum() > 0 else y

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@after
def chosen(y: Tensor):
    def step(y: Tensor):
        return torch.where(y.sum() > 0, y * 2, y)

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@before("TL703", "Keep the full shape")
def selected(x: Tensor):
    def step(x: Tensor):
        return x[x > 0].sum()

    return (torch.cuda.make_graphed_callables(step, (x,)) if x.is_cuda else step)(x)


@after
def masked(x: Tensor):
    def step(x: Tensor):
        return torch.where(x > 0, x, 0).sum()

    return (torch.cuda.make_graphed_callables(step, (x,)) if x.is_cuda else step)(x)


@before("TL703", "num_classes=")
def classes_counted(ids: Tensor):
    def step(ids: Tensor):
        return F.one_hot(ids).sum()

    return (torch.cuda.make_graphed_callables(step, (ids,)) if ids.is_cuda else step)(ids)


@after
def classes_given(ids: Tensor):
    def step(ids: Tensor):
        return F.one_hot(ids, num_classes=4).sum()

    return (torch.cuda.make_graphed_callables(step, (ids,)) if ids.is_cuda else step)(ids)


@before("TL703", "output_size=")
def repeats_summed(counts: Tensor):
    def step(counts: Tensor):
        return counts.repeat_interleave(counts)

    return (torch.cuda.make_graphed_callables(step, (counts,)) if counts.is_cuda else step)(counts)


@after
def repeats_given(counts: Tensor):
    def step(counts: Tensor):
        return counts.repeat_interleave(counts, output_size=8)

    return (torch.cuda.make_graphed_callables(step, (counts,)) if counts.is_cuda else step)(counts)


@before("TL703", "Select with `index_select`")
def indexed(v: Tensor):
    def step(v: Tensor):
        return v[v.argmax()]

    return (torch.cuda.make_graphed_callables(step, (v,)) if v.is_cuda else step)(v)


@after
def gathered(v: Tensor):
    def step(v: Tensor):
        return v.index_select(0, v.argmax()[None])

    return (torch.cuda.make_graphed_callables(step, (v,)) if v.is_cuda else step)(v)


@before("TL703", "Put it on the GPU before the capture")
def uploaded(y: Tensor):
    def step(y: Tensor):
        return y * torch.tensor([1.0, 2.0, 3.0, 4.0], device=y.device)

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@after
def put_there(y: Tensor):
    def step(y: Tensor):
        return y * WEIGHTS

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


WEIGHTS = torch.tensor([1.0, 2.0, 3.0, 4.0], device=DEVICE)


@before("TL703", "Do it outside the capture")
def downloaded(y: Tensor):
    def step(y: Tensor):
        return y.sum(0).cpu(), y.sum(1).cpu()

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y)


@after
def downloaded_afterwards(y: Tensor):
    def step(y: Tensor):
        return torch.cat([y.sum(0), y.sum(1)])

    return (torch.cuda.make_graphed_callables(step, (y,)) if y.is_cuda else step)(y).cpu()
