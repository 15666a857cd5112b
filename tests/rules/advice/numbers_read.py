"""TL106, where code that wants a Python number is given a GPU tensor, or the other way round."""

import operator
from types import SimpleNamespace

import torch
from pairs import DEVICE, after, before
from torch import Tensor, nn
from torch.distributions import Normal

# Like flash-attn's binding, it takes whatever can be an integer.
kernels = SimpleNamespace(varlen_attention=lambda x, max_seqlen: x * operator.index(max_seqlen))


@before("TL106", "Work it out once for the batch")
def length_on_the_gpu(x: Tensor, counts: Tensor):
    for _ in range(3):
        x = kernels.varlen_attention(x, max_seqlen=counts.max())
    return x


@after
def length_on_the_cpu(x: Tensor, numbers: list[int]):
    longest = max(numbers)
    for _ in range(3):
        x = kernels.varlen_attention(x, max_seqlen=longest)
    return x


@before("TL106", "Read the sizes with one `.tolist()`")
def each_size_read(counts: Tensor):
    return counts.new_zeros(torch.Size(counts))


@after
def sizes_listed(counts: Tensor):
    return counts.new_zeros(counts.tolist())


@before("TL106", "Index with a Python number")
def table_on_the_cpu(x: Tensor):
    table, ticks = torch.linspace(1, 2, 4), torch.arange(4, device="cuda" if x.is_cuda else "cpu")
    for tick in ticks:
        x = x * table[tick]
    return x


@after
def ticks_listed(x: Tensor):
    table, ticks = torch.linspace(1, 2, 4), torch.arange(4, device=DEVICE)
    for tick in ticks.tolist():
        x = x * table[tick]
    return x


@after
def table_on_the_gpu(x: Tensor):
    table, ticks = torch.linspace(1, 2, 4, device=DEVICE), torch.arange(4, device=DEVICE)
    for tick in ticks:
        x = x * table.index_select(0, tick)
    return x


@before("TL106", "Pass `other.new_full((), number)`")
def number_as_scale(x: Tensor, y: Tensor):
    return Normal(x, 0.5, validate_args=False).log_prob(y)


@after
def tensor_as_scale(x: Tensor, y: Tensor):
    return Normal(x, x.new_full((), 0.5), validate_args=False).log_prob(y)


@before("TL106", "Remove the scaler")
def scaled_bfloat16(net: nn.Module, x: Tensor):
    optimizer, scaler = torch.optim.SGD(net.parameters()), torch.amp.GradScaler()
    optimizer.zero_grad()
    with torch.autocast(DEVICE, dtype=torch.bfloat16):
        loss = net(x.detach()).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    return list(net.parameters())


@after
def plain_bfloat16(net: nn.Module, x: Tensor):
    optimizer = torch.optim.SGD(net.parameters())
    optimizer.zero_grad()
    with torch.autocast(DEVICE, dtype=torch.bfloat16):
        loss = net(x.detach()).sum()
    loss.backward()
    optimizer.step()
    return list(net.parameters())
