"""TL105 and TL107, in torch itself."""

import gc
import time

import torch
from pairs import after, before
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
    torch.cuda.synchronize()
    return result


@after
def not_synchronized(x: Tensor):
    return x.exp()


@before("TL105", "Time many steps at once, or record CUDA events")
def each_step_timed(net: nn.Module, batches: list[Tensor]):
    loader, seconds = iter(batches), []
    for _ in range(len(batches)):
        start = time.perf_counter()
        net(next(loader)).sum().backward()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)


@after
def all_steps_timed(net: nn.Module, batches: list[Tensor]):
    loader, start = iter(batches), time.perf_counter()
    for _ in range(len(batches)):
        net(next(loader)).sum().backward()
    torch.cuda.synchronize()
    print(time.perf_counter() - start)


@after
def steps_timed_by_events(net: nn.Module, batches: list[Tensor]):
    loader, events = iter(batches), [torch.cuda.Event(enable_timing=True) for _ in range(len(batches) + 1)]
    events[0].record()
    for done in events[1:]:
        net(next(loader)).sum().backward()
        done.record()
    events[-1].synchronize()
    print([events[0].elapsed_time(done) for done in events[1:]])
