"""For two ranks of `torchrun`; it never ends. A comment gives a line's syncs on one rank, if it has any."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

rank = int(os.environ["LOCAL_RANK"])
device = torch.device("cuda", rank)
dist.init_process_group("nccl", device_id=device)
torch.cuda.set_device(rank)
assert (dist.get_backend(), torch.cuda.device_count(), torch.cuda.current_device()) == ("nccl", 2, rank)
x = torch.full((2, 4), float(rank), device=rank)
assert x.device == device

dist.barrier(device_ids=[rank])  # syncs=1
dist.barrier(dist.new_group(backend="gloo"))
total = x.clone()
dist.all_reduce(total, group=dist.new_group([0, 1]))
assert total[0].tolist() == [1] * 4  # syncs=1
ranks = [None, None]
dist.all_gather_object(ranks, rank)  # syncs=8
assert ranks == [0, 1]

for options in ({"find_unused_parameters": True}, {"static_graph": True}):
    net = DistributedDataParallel(nn.Linear(4, 1, device=device), **options)
    for _ in range(3):
        net(x).sum().backward()
net = nn.Linear(4, 1, device=device)
net.spare = nn.Linear(4, 1, device=device)
net = DistributedDataParallel(net, find_unused_parameters=True)
net(x).sum().backward()  # syncs=1
normed = nn.SyncBatchNorm(4, device=device)(x.clone().requires_grad_())  # syncs=4
normed.sum().backward()
assert round(normed[0, 0].item()) == 2 * rank - 1  # syncs=1
sharded = fully_shard(nn.Linear(4, 2, device=device))
sharded(x).sum().backward()
assert sharded.weight.grad.to_local().device == device

net = DistributedDataParallel(nn.Linear(4, 1).to(rank), device_ids=[rank])  # syncs=2
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
while True:
    loss = net(x).sum()
    loss.backward()
    loss.item()  # syncs=5
    optimizer.step()
