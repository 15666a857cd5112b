"""TL801 to TL803, in a group of one rank."""

import os
import sys

import torch
import torch.distributed as dist
from pairs import after, before
from torch import Tensor, nn
from torch.nn.modules._functions import SyncBatchNorm
from torch.nn.parallel import DistributedDataParallel

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)


@before("TL801", "Run forward and backward under `no_sync()`", "reductions")
def each_reduced(net: nn.Module, batches: list[Tensor]):
    model, optimizer = DistributedDataParallel(net), torch.optim.SGD(net.parameters())
    for batch in batches:
        model(batch).sum().backward()
    optimizer.step()


@after
def last_reduced(net: nn.Module, batches: list[Tensor]):
    model, optimizer = DistributedDataParallel(net), torch.optim.SGD(net.parameters())
    for batch in batches[:-1]:
        with model.no_sync():
            model(batch).sum().backward()
    model(batches[-1]).sum().backward()
    optimizer.step()


@before("TL801", "Run the forward pass under `no_sync()` too", "reductions")
def forward_outside(net: nn.Module, batches: list[Tensor]):
    model, optimizer = DistributedDataParallel(net), torch.optim.SGD(net.parameters())
    for batch in batches[:-1]:
        loss = model(batch).sum()
        with model.no_sync():
            loss.backward()
    model(batches[-1]).sum().backward()
    optimizer.step()


@after
def forward_inside(net: nn.Module, batches: list[Tensor]):
    model, optimizer = DistributedDataParallel(net), torch.optim.SGD(net.parameters())
    for batch in batches[:-1]:
        with model.no_sync():
            loss = model(batch).sum()
            loss.backward()
    model(batches[-1]).sum().backward()
    optimizer.step()


@before("TL802", "Send a tensor with `all_reduce` or `all_gather`, or do it every n steps", "collectives")
def objects_gathered(y: Tensor):
    totals = [None]
    dist.all_gather_object(totals, y.sum().item())
    return totals


@after
def tensor_reduced(y: Tensor):
    total = y.sum()
    dist.all_reduce(total)
    return total


@after
def tensor_gathered(y: Tensor):
    totals = [y.new_empty(())]
    dist.all_gather(totals, y.sum())
    return totals


@after(differs="It leaves steps out")
def objects_gathered_seldom(y: Tensor, step: int):
    if step % 100 == 0:
        dist.all_gather_object([None], y.sum().item())


@before("TL802", "the step's own collectives keep the ranks together", "collectives")
def barrier(y: Tensor):
    dist.all_reduce(y)
    dist.barrier()
    return y


@after
def no_barrier(y: Tensor):
    dist.all_reduce(y)
    return y


@before("TL803", "Send them together", "tensor_collectives")
def each_sent(batches: list[Tensor]):
    totals = [batch.sum(0) for batch in batches]
    for total in totals:
        dist.all_reduce(total)
    return totals


@after
def sent_together(batches: list[Tensor]):
    totals = [batch.sum(0) for batch in batches]
    joined = torch.cat([total.flatten() for total in totals])
    dist.all_reduce(joined)
    return joined.split([total.numel() for total in totals])


@before("report", "Use `BatchNorm` in place of `SyncBatchNorm`")
def normed_over_ranks(x: Tensor):
    """The layer runs this function only with several ranks, and only on a GPU."""
    if not x.is_cuda:
        return nn.functional.batch_norm(x, None, None, training=True)
    return SyncBatchNorm.apply(x, None, None, None, None, 1e-5, 0.1, dist.group.WORLD, 1)


@after
def normed_alone(x: Tensor):
    return nn.functional.batch_norm(x, None, None, training=True)
