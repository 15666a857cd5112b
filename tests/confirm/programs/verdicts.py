"""For each rule, a line that shows its cost and one that does not. The comments are read by marked_findings.py."""

import gc
import time
from time import perf_counter as now

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


def syncs(x, host):
    x[0].item()  # TL101 confirmed: x[0].item()
    host[0].item()  # TL101 refuted: host[0].item()
    np.ones(1).item()  # TL101 refuted: np.ones(1).item()
    f"é {x}"  # TL101 confirmed: x
    x[: x.argmax()]  # TL101 confirmed: x.argmax()
    x.cpu()  # TL102 confirmed: x.cpu()
    x.to("cpu", non_blocking=True)  # TL102 refuted: x.to("cpu", non_blocking=True)
    x[x > 0]  # TL104 confirmed: x[x > 0]
    x[x.argsort()]  # TL104 refuted: x[x.argsort()]
    gc.collect()  # TL105 confirmed: gc.collect()
    x.sum()  # TL105 refuted: x.sum()
    x[[0, 1]]  # TL106 confirmed: x[[0, 1]]
    host[[0, 1]]  # TL106 refuted: host[[0, 1]]
    if x is not None and x.any():  # TL103 confirmed: x.any()
        host[0].item()  # TL101 refuted: host[0].item()
    if host.any():  # TL103 refuted: host.any()
        pass


def reach(x, host):
    if x.dim() > 5:
        x.sum().item()  # TL101 not-reached: x.sum().item()
    x.sum().item() if x.dim() > 5 else None  # TL101 inconclusive: x.sum().item()
    str(
        x[0].item(),  # TL101 confirmed: x[0].item()
    )


@torch.jit.script
def scripted(x):
    return float(x.sum())  # TL101 inconclusive: float(x.sum())


def loops(x, host):
    def double(value):
        return value * 2

    for value in x:  # TL201 confirmed: for value in x
        double(value)
    for value in host:  # TL201 refuted: for value in host
        double(value)
    for value in x[:1]:  # TL201 inconclusive: for value in x[:1]
        double(value)
    [value + 1 for value in x]  # TL201 confirmed: [value + 1 for value in x]
    sum(x)  # TL202 confirmed: sum(x)
    sum(x.shape)  # TL202 refuted: sum(x.shape)
    grown = x
    for _ in range(2):
        grown = torch.cat([grown, x])  # TL203 confirmed: torch.cat([grown, x])
        torch.cat([x, x])  # TL203 refuted: torch.cat([x, x])


def uploads(x, host):
    torch.tensor([(1, 2), (3, 4)], device="cuda")  # TL301 confirmed: torch.tensor([(1, 2), (3, 4)], device="cuda")
    torch.FloatTensor([np.ones(2)] * 2)  # TL301 confirmed: torch.FloatTensor([np.ones(2)] * 2)
    torch.tensor(np.ones(4), device="cuda")  # TL301 refuted: torch.tensor(np.ones(4), device="cuda")
    x.new_tensor(1.0)  # TL302 confirmed: x.new_tensor(1.0)
    host.new_tensor(1.0)  # TL302 refuted: host.new_tensor(1.0)
    torch.zeros(2).to(x.device)  # TL303 confirmed: torch.zeros(2).to(x.device)
    torch.zeros(2).to(host.device)  # TL303 refuted: torch.zeros(2).to(host.device)
    changing = host.clone()
    host.cuda()  # TL304 confirmed: host.cuda()
    changing.cuda()  # TL304 refuted: changing.cuda()
    x.cuda()  # TL304 refuted: x.cuda()
    frame, slab, table = np.zeros(4), torch.zeros(4), torch.ones(4)
    borrowed, view, still = torch.from_numpy(frame), slab.numpy(), torch.from_numpy(np.ones(4))
    large = np.zeros(1 << 18)
    whole = torch.from_numpy(large)
    for step in range(4):
        frame += 1
        view[0] = large[-1] = step
        borrowed.cuda()  # TL304 refuted: borrowed.cuda()
        slab.cuda()  # TL304 refuted: slab.cuda()
        whole.cuda()  # TL304 refuted: whole.cuda()
        still.cuda()  # TL304 confirmed: still.cuda()
        table.cuda()  # TL304 refuted: table.cuda()
        if step == 1:
            table *= 0.5


def waste(x, host):
    rows = x.view(2, 2).clone().requires_grad_()
    rows.max(1)[0].sum().backward()  # TL401 confirmed: rows.max(1)[0]
    values, indices = rows.max(1)  # TL401 refuted: rows.max(1)
    values.add(indices)
    x.double()  # TL402 confirmed: x.double()
    x.float()  # TL402 confirmed: x.float()
    (x + 1).double().exp()  # TL402 refuted: (x + 1).double()
    host.double()  # TL402 refuted: host.double()
    x.sort()[0][:2].sum()  # TL403 confirmed: x.sort()[0][:2]
    x.sort()[0][:9].sum()  # TL403 refuted: x.sort()[0][:9]


def parameters(x, host):
    near, far = nn.Linear(2, 1).cuda(), nn.Linear(2, 1)
    for weight in near.parameters():  # TL204 confirmed: for weight in near.parameters()
        weight.data.mul_(0.9)
    for weight in far.parameters():  # TL204 refuted: for weight in far.parameters()
        weight.data.mul_(0.9)


def widths(x, host):
    pixels = host.byte()
    (pixels / 255).cuda()  # TL306 confirmed: (pixels / 255).cuda()
    pixels.to("cuda", torch.float32)  # TL306 confirmed: pixels.to("cuda", torch.float32)
    pixels.cuda().float()  # TL306 refuted: pixels.cuda()
    host.cuda()  # TL306 inconclusive: host.cuda()


def rebuilds(x, host):
    net = nn.Linear(2, 2)  # TL404 confirmed: nn.Linear(2, 2)
    torch.ones(2, 2, device="cuda").tril()  # TL404 confirmed: torch.ones(2, 2, device="cuda").tril()
    torch.rand(2, 2, device="cuda").tril()  # TL404 refuted: torch.rand(2, 2, device="cuda").tril()
    for key in ("weight", "bias"):
        net.state_dict()[key]  # TL404 confirmed: net.state_dict()


def copies(x, host):
    x[None].repeat(3, 1)  # TL405 confirmed: x[None].repeat(3, 1)
    x.tile((3, 1))  # TL405 confirmed: x.tile((3, 1))
    x.repeat(3)  # TL405 refuted: x.repeat(3)
    q, on_host = x.view(2, 2), host.view(2, 2)
    (q @ q.T).softmax(-1) @ q  # TL406 confirmed: (q @ q.T).softmax(-1)
    on_host.softmax(-1) @ on_host  # TL406 refuted: on_host.softmax(-1)


def graphs():
    net, x = nn.Linear(2, 1).cuda(), torch.ones(2, device="cuda")
    logged, history, detached, trained = 0, [], [], 0
    for _ in range(2):
        loss = net(x).sum()
        logged = logged + loss  # TL501 confirmed: logged + loss
        history.append(loss)  # TL501 confirmed: history.append(loss)
        loss.backward()
        loss = loss.detach()
        detached.append(loss)  # TL501 refuted: detached.append(loss)
        trained = trained + net(x).sum()  # TL501 refuted: trained + net(x).sum()
    trained.backward()
    net(x)  # TL502 confirmed: net(x)
    net(x).backward()  # TL502 refuted: net(x)
    with torch.no_grad():
        net(x)  # TL502 refuted: net(x)


def timers(x, host):
    torch.cuda.synchronize()
    start = now()
    x.sum()
    now() - start  # TL601 confirmed: now() - start
    before = time.time()
    host.cuda()
    time.time() - before  # TL601 confirmed: time.time() - before
    idle = now()
    x.sum().item()
    now() - idle  # TL601 refuted: now() - idle


class Numbers(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.ones(1).item()  # TL101 refuted: torch.ones(1).item()


def copies_in_flight(x):
    early = x.to("cpu", non_blocking=True)
    early.sum()  # TL107 confirmed: early.sum()
    f"{early}"  # TL107 confirmed: early
    torch.cuda.synchronize()  # TL105 refuted: torch.cuda.synchronize()
    early.sum()  # TL107 refuted: early.sum()
    staging = torch.zeros(2, pin_memory=True)
    staging.cuda(non_blocking=True)
    staging[0] = 1  # TL107 confirmed: staging[0]
    refilled = torch.zeros(2, pin_memory=True)
    refilled.cuda()  # TL305 refuted: refilled.cuda()
    refilled.zero_()


def loaders():
    slow = DataLoader(range(2))  # TL305 confirmed: DataLoader(range(2))
    tuned = {"num_workers": 1, "pin_memory": True}
    fast = DataLoader(Numbers(), **tuned)  # TL305 refuted: DataLoader(Numbers(), **tuned)
    DataLoader(range(3))  # TL305 inconclusive: DataLoader(range(3))
    for _, batch in zip(slow, fast, strict=True):
        batch.cuda()  # TL305 confirmed: batch.cuda()
        batch.cuda(non_blocking=True)  # TL305 refuted: batch.cuda(non_blocking=True)


def modes(x):
    with torch.autograd.profiler.profile():  # TL602 confirmed: torch.autograd.profiler.profile()
        x.sum()
    with torch.autograd.set_detect_anomaly(True):  # TL503 confirmed: torch.autograd.set_detect_anomaly(True)
        x.sum()


if __name__ == "__main__":
    on_device, on_host = torch.arange(4.0, device="cuda"), torch.arange(4.0)
    for scenario in (syncs, reach, loops, uploads, waste, parameters, widths, rebuilds, copies, timers):
        for _ in range(2):
            scenario(on_device, on_host)
    scripted(on_device)
    graphs()
    loaders()
    copies_in_flight(on_device)
    modes(on_device)
