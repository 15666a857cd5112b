"""TL501 to TL602. `graph_nodes` counts the autograd nodes that a step's results keep alive."""

import os
import time

import torch
from pairs import DEVICE, after, before
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

DEBUG = False


@before("TL501", "Keep `.detach()` of it", "graph_nodes")
def graphs_kept(net: nn.Module, batches: list[Tensor]):
    total = 0
    for batch in batches:
        loss = net(batch).sum()
        loss.backward()
        total += loss
    return total


@after
def graphs_dropped(net: nn.Module, batches: list[Tensor]):
    total = 0
    for batch in batches:
        loss = net(batch).sum()
        loss.backward()
        total += loss.detach().float()
    return total


@before("TL502", "Run it under `torch.no_grad()`", "graph_nodes")
class Evaluated:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        net.eval()
        return [net(batch) for batch in batches]


@after
class EvaluatedWithoutGrad:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        net.eval()
        with torch.no_grad():
            return [net(batch) for batch in batches]


@before("TL502", "in a `torch.no_grad()` block", "saved")
class GoalDetached:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        return [net(batch).detach() for batch in batches]


@after
class GoalWithoutGrad:
    def __call__(self, net: nn.Module, batches: list[Tensor]):
        with torch.no_grad():
            return [net(batch) for batch in batches]


@before("TL503", "only behind a debug flag", "debug_ops")
def always_checked(x: Tensor):
    torch.autograd.set_detect_anomaly(True)
    return x.exp()


@after
def checked_by_flag(x: Tensor):
    torch.autograd.set_detect_anomaly(DEBUG)
    return x.exp()


@before("TL503", "only behind a debug flag", "debug_ops")
def always_blocking(x: Tensor):
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    return x.exp()


@after
def blocking_by_flag(x: Tensor):
    if DEBUG:
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    return x.exp()


@before("TL601", "`if torch.cuda.is_available(): torch.cuda.synchronize()` before both", "early_clock_reads")
def launch_timed(x: Tensor):
    x = x.to(DEVICE)
    start = time.perf_counter()
    result = x @ x.T
    print(time.perf_counter() - start)
    return result


@after
def work_timed(x: Tensor):
    x = x.to(DEVICE)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    start = time.perf_counter()
    result = x @ x.T
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    print(time.perf_counter() - start)
    return result


@before("TL601", "time n steps at once", "early_clock_reads")
def each_lap_timed(net: nn.Module, batches: list[Tensor]):
    for batch in batches:
        batch = batch.to(DEVICE)
        start = time.perf_counter()
        net(batch).sum().backward()
        print(time.perf_counter() - start)


@after
def laps_timed_together(net: nn.Module, batches: list[Tensor]):
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    start = time.perf_counter()
    for batch in batches:
        net(batch.to(DEVICE)).sum().backward()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    print(time.perf_counter() - start)


@before("TL602", "`ProfilerActivity.CUDA` among its `activities`", "unprofiled_ops")
def host_profiled(x: Tensor):
    with profile(activities=[ProfilerActivity.CPU]):
        return x.to(DEVICE).exp()


@after
def both_profiled(x: Tensor):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]):
        return x.to(DEVICE).exp()
