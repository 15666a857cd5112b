"""As verdicts.py, for the rules that need `torch.compile` or a process group."""

import torch
import torch.distributed as dist
from torch import nn


@torch.compiler.disable
def kept_out(x):
    x.sum().item()  # TL701 refuted: x.sum().item()


def helper(x):
    x.sum().item()  # TL701 confirmed: x.sum().item()


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1  # TL702 confirmed: self.calls += 1
        helper(x)
        kept_out(x)

    def count(self):
        self.calls += 1  # TL702 refuted: self.calls += 1


def compiling(x):
    net = Counting()
    torch.compile(net)(x)
    net.count()
    x.sum().item()  # TL701 refuted: x.sum().item()


def ranks(x):
    net = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(2):
        net(x).backward()  # TL801 confirmed: net(x).backward()
        loss = net(x)
        with net.no_sync():
            loss.backward()  # TL801 confirmed: loss.backward()
        with net.no_sync():
            net(x).backward()
        net(x).backward()  # TL801 refuted: net(x).backward()
        optimizer.step()
        net.module(x).backward()  # TL801 inconclusive: net.module(x).backward()
        dist.barrier()  # TL802 confirmed: dist.barrier()
        dist.all_gather_object([None], "name")  # TL802 confirmed: dist.all_gather_object([None], "name")
        dist.all_reduce(x)  # TL802 refuted: dist.all_reduce(x)
    dist.barrier()  # TL802 inconclusive: dist.barrier()


if __name__ == "__main__":
    compiling(torch.ones(4, device="cuda"))
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    ranks(torch.ones(4))
    dist.destroy_process_group()
