"""Streams, events and generators for a device on which all work is done at once. `flights` follows their order."""

from __future__ import annotations

import itertools
import threading
import time
from typing import Any

import torch

from .sides import CPU, means_cuda, own

_CpuGenerator = torch.Generator


class Event:
    device = property(lambda _: own())

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._recorded = 0.0

    def record(self, stream: object = None) -> None:
        self._recorded = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        """Milliseconds on the CPU, so that a program that divides by them goes on."""
        return (end._recorded - self._recorded) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    device = property(lambda _: own())
    device_index = property(lambda _: own().index)
    cuda_stream = property(lambda self: self.stream_id)
    _ids = itertools.count()

    def __init__(self, device: object = None, priority: int = 0, **kwargs: Any) -> None:
        self.stream_id, self.priority = next(self._ids), priority

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def synchronize(self) -> None:
        pass

    def __enter__(self) -> Stream:
        _CURRENT.outer.append(_CURRENT.stream)
        choose(self)
        return self

    def __exit__(self, *error: object) -> None:
        choose(_CURRENT.outer.pop())


DEFAULT = Stream()


class _Current(threading.local):
    def __init__(self) -> None:
        self.stream = DEFAULT
        self.outer: list[Stream] = []


_CURRENT = _Current()


def current(device: object = None) -> Stream:
    return _CURRENT.stream


def choose(stream: Stream) -> None:
    _CURRENT.stream = stream


class _CudaGenerator(_CpuGenerator):
    device = property(lambda _: own())


class _GeneratorType(type(_CpuGenerator)):  # type: ignore[misc]
    def __call__(cls, device: Any = CPU) -> torch.Generator:
        return _CudaGenerator() if means_cuda(device) else _CpuGenerator(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _CpuGenerator)


class Generator(metaclass=_GeneratorType):
    """Stands in for `torch.Generator`. A CUDA generator draws the numbers that a CPU one would."""
