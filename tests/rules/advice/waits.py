"""TL105 and TL107, in torch itself."""

import gc
import time

import torch
from pairs import DEVICE, after, before
from torch import Tensor, nn


@before("TL105", "only after running out of memory", "cleanups")
def cache_emptied(x: Tensor):
    torch.cuda.empty_cache()
    return x.exp()


@after
def cache_kept(x: Tensor):
    return x.exp()


@after
def cache_emptied_in_need(x: Tensor):
    try:
        return x.exp()
    except torch.OutOfMemoryError:
        torch.cuda.empty_cache()
        return x.exp()


@before("TL105", "collect every n steps", "cleanups")
def collected():
    gc.collect(0)


@after
def not_collected():
    pass


@after
def collected_seldom(step: int):
    if step % 100 == 0:
        gc.collect(0)


@before("TL105", "work on one stream is already ordered")
def synchronized(x: Tensor):
    result = x.exp()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result


@after
def not_synchronized(x: Tensor):
    return x.exp()


@before("TL105", "Time many steps at once")
def each_step_timed(net: nn.Module, batches: list[Tensor]):
    loader, seconds = iter(batches), []
    for _ in range(len(batches)):
        start = time.perf_counter()
        net(next(loader)).sum().backward()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)


@after
def all_steps_timed(net: nn.Module, batches: list[Tensor]):
    loader, start = iter(batches), time.perf_counter()
    for _ in range(len(batches)):
        net(next(loader)).sum().backward()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    print(time.perf_counter() - start)


@after
def steps_timed_by_events(net: nn.Module, batches: list[Tensor]):
    loader, events = iter(batches), []
    for _ in range(len(batches)):
        net(next(loader)).sum().backward()
        if torch.cuda.is_available():
            events.append(torch.cuda.Event(enable_timing=True))
            events[-1].record()
    if events:
        events[-1].synchronize()
    print([events[0].elapsed_time(done) for done in events[1:]])


@before("TL107", "Make that download blocking", "races")
def read_early(x: Tensor):
    on_cpu = x.detach().exp().to("cpu", non_blocking=True)
    return on_cpu.sum()


@after
def downloaded(x: Tensor):
    on_cpu = x.detach().exp().to("cpu")
    return on_cpu.sum()


@after
def download_awaited(x: Tensor):
    on_cpu = x.detach().exp().to("cpu", non_blocking=True)
    if torch.cuda.is_available():
        done = torch.cuda.Event()
        done.record()
        done.synchronize()
    return on_cpu.sum()


@before("TL107", "Make that upload blocking", "races")
def refilled_early(net: nn.Module):
    staging, results = torch.empty(8, 4, pin_memory=torch.cuda.is_available()), []
    for _ in range(3):
        staging.normal_()
        results.append(net(staging.to(DEVICE, non_blocking=True)).detach())
    return results


@after
def uploaded(net: nn.Module):
    staging, results = torch.empty(8, 4, pin_memory=torch.cuda.is_available()), []
    for _ in range(3):
        staging.normal_()
        results.append(net(staging.to(DEVICE)).detach())
    return results


@after
def upload_awaited(net: nn.Module):
    staging, results, sent = torch.empty(8, 4, pin_memory=torch.cuda.is_available()), [], None
    for _ in range(3):
        if sent is not None:
            sent.synchronize()
        staging.normal_()
        batch = staging.to(DEVICE, non_blocking=True)
        if torch.cuda.is_available():
            sent = torch.cuda.Event()
            sent.record()
        results.append(net(batch).detach())
    return results
