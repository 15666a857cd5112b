"""As verdicts.py, for `torch.compile`, processes and threads, and where the simulation could lose the device."""

import io
import threading

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader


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
        dist.all_reduce(x)  # TL803 confirmed: dist.all_reduce(x)
        dist.all_reduce(x, async_op=True).wait()  # TL803 refuted: dist.all_reduce(x, async_op=True)
    dist.barrier()  # TL802 inconclusive: dist.barrier()


def results(x):
    head, states = nn.Linear(4, 8).cuda(), x.expand(2, 3, 4)
    head(states).float()[:, -1].sum()  # TL407 confirmed: head(states)
    (head(states) / 2).sum()  # TL407 refuted: head(states)
    (x / 2).topk(1)  # TL407 confirmed: x / 2
    states @ torch.diag(x)  # TL408 confirmed: states @ torch.diag(x)
    states @ x  # TL408 refuted: states @ x
    order = x.argsort()
    order.argsort()  # TL408 confirmed: order.argsort()
    x[x > 0]  # TL703 confirmed: x[x > 0]
    x.clamp(min=0)  # TL703 refuted: x.clamp(min=0)
    file = io.BytesIO()
    torch.save(head.state_dict(), file)
    torch.load(io.BytesIO(file.getvalue()))  # TL307 confirmed: torch.load(io.BytesIO(file.getvalue()))
    file.seek(0)
    torch.load(file, map_location="cpu")  # TL307 refuted: torch.load(file, map_location="cpu")


def bucket_views(x):
    net = nn.parallel.DistributedDataParallel(nn.Linear(4, 1).cuda(), device_ids=[0], gradient_as_bucket_view=True)
    for _ in range(3):
        net(x).backward()
    nn.utils.clip_grad_norm_(net.parameters(), 1.0).item()  # TL101 confirmed: .item()


def spawned(rank, net, x, host):
    net(x).item()  # TL101 confirmed: net(x).item()
    host.sum().item()  # TL101 refuted: host.sum().item()


@torch.jit.script
def beside(x: torch.Tensor, host: torch.Tensor):
    return torch.zeros(2, device=x.device), host.to(x.device), x * 2


def compiled_code(x):
    made, moved, computed = beside(x, torch.ones(2))
    made.sum().item()  # TL101 inconclusive: made.sum().item()
    moved.tolist()  # TL101 inconclusive: moved.tolist()
    made[made > 0]  # TL104 inconclusive: made[made > 0]
    computed.tolist()  # TL101 confirmed: computed.tolist()
    made.cuda().cpu().tolist()  # TL102 confirmed: made.cuda().cpu()
    torch.from_dlpack(x).tolist()  # TL101 confirmed: .tolist()
    saved = io.BytesIO(torch.jit.script(nn.Linear(2, 2).cuda()).save_to_buffer())
    torch.jit.load(saved).bias.tolist()  # TL101 inconclusive: .tolist()


def legacy_constructors():
    torch.Tensor(2).zero_().tolist()  # TL101 refuted: .tolist()
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    torch.Tensor(2).zero_().tolist()  # TL101 inconclusive: .tolist()
    torch.Tensor([1.0]).tolist()  # TL101 inconclusive: .tolist()
    torch.set_default_tensor_type("torch.FloatTensor")


class Wide(torch.distributions.Normal):
    def __init__(self, mean):
        super().__init__(mean, mean * 2, validate_args=True)


def rebuilt_loader(x):
    Wide(x)  # TL106 confirmed: Wide(x)
    for _ in range(2):
        loader = DataLoader(range(2), num_workers=1, pin_memory=True)  # TL305 confirmed: num_workers=1
        for batch in loader:
            batch.cuda(non_blocking=True)


class Nested(torch.autograd.Function):
    """Past a depth of 60, autograd goes on in a thread of its own, as it always would on CUDA."""

    @staticmethod
    def forward(ctx, x, depth):
        ctx.depth = depth
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        if ctx.depth:
            with torch.enable_grad():
                Nested.apply(gradient.detach().requires_grad_(), ctx.depth - 1).sum().backward()
        else:
            gradient.tolist()  # TL101 confirmed: gradient.tolist()
            assert threading.get_ident() != threading.main_thread().ident
            [1.0].copy()  # TL101 refuted: [1.0].copy()
        return gradient, None


if __name__ == "__main__":
    compiling(torch.ones(4, device="cuda"))
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    ranks(torch.ones(4))
    x = torch.ones(4, device="cuda")
    bucket_views(x)
    dist.destroy_process_group()
    torch.multiprocessing.spawn(spawned, (nn.Linear(4, 1).cuda(), x, torch.ones(2)))
    results(x)
    compiled_code(x)
    legacy_constructors()
    rebuilt_loader(x)
    Nested.apply(x.clone().requires_grad_(), 62).sum().backward()
