"""`torch.cuda` and `torch.accelerator`, answering as one idle GPU would."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import torch

from . import sides, streams

_MEMORY = 80 << 30
_PROPERTIES = SimpleNamespace(
    name="Simulated CUDA device",
    major=8,
    minor=0,
    total_memory=_MEMORY,
    multi_processor_count=108,
    warp_size=32,
    is_integrated=False,
    uuid="simulated",
)
_MEMORY_USE = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
_COMMANDS = ("synchronize", "empty_cache", "reset_peak_memory_stats", "reset_accumulated_memory_stats")


def _count() -> int:
    """One for each rank on this machine, or as many as the program was told of."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").count(",") + 1
    return max(visible, int(os.environ.get("LOCAL_WORLD_SIZE", 1)), _current() + 1)


def _current(*_: object) -> int:
    return sides.own().index


# What each function returns, whatever its arguments. A function here is called for the answer.
_SHARED: dict[str, object] = {
    **dict.fromkeys(_COMMANDS),
    **dict.fromkeys(_MEMORY_USE, 0),
    "is_available": True,
    "device_count": _count,
    "current_stream": streams.current,
    "set_stream": streams.choose,
    "memory_stats": defaultdict(int),
}
_CUDA: dict[str, object] = {
    **_SHARED,
    **dict.fromkeys(("init", "_lazy_init", "_lazy_call", "_sleep", "ipc_collect", "set_sync_debug_mode")),
    **dict.fromkeys(("reset_max_memory_allocated", "reset_max_memory_cached", "set_per_process_memory_fraction")),
    **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), _current),
    "set_device": sides.choose,
    "get_sync_debug_mode": 0,
    **dict.fromkeys(("memory_cached", "max_memory_cached", "memory_usage", "utilization"), 0),
    **dict.fromkeys(("is_initialized", "is_bf16_supported", "is_tf32_supported"), True),
    # Random ops draw from the CPU's generator, which keeps the values of a plain CPU run. This state is never used.
    **dict.fromkeys(("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all")),
    "is_current_stream_capturing": False,
    "default_stream": streams.DEFAULT,
    **dict.fromkeys(("stream", "StreamContext"), streams.within),
    "get_device_properties": _PROPERTIES,
    "get_device_name": _PROPERTIES.name,
    "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
    "get_arch_list": ["sm_80"],
    "mem_get_info": (_MEMORY, _MEMORY),
    "memory_summary": "The simulated device keeps no memory statistics.",
}
_ACCELERATOR: dict[str, object] = {
    **_SHARED,
    **dict.fromkeys(("set_device_index", "set_device_idx"), sides.choose),
    "empty_host_cache": None,
    **dict.fromkeys(("current_device_index", "current_device_idx"), _current),
    "current_accelerator": torch.device("cuda"),
    "device_index": contextlib.nullcontext(),
    "get_memory_info": (_MEMORY, _MEMORY),
}


def install() -> None:
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.graphs):
        _answer(module, _CUDA)
    if hasattr(torch, "accelerator"):
        _answer(torch.accelerator, _ACCELERATOR)
        _answer(getattr(torch.accelerator, "memory", None), _ACCELERATOR)
    _answer(torch.cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), 0))
    _answer(torch.cuda.nccl, {"version": (2, 27, 0)})
    _answer(torch.cuda.profiler, dict.fromkeys(("start", "stop")))
    _answer(torch._C, {"_get_accelerator": torch.device("cuda"), "_cuda_clearCublasWorkspaces": None})
    _answer(torch.Tensor, {"record_stream": None})
    for module in (torch.cuda, torch.cuda.streams):
        vars(module).update(Stream=streams.Stream, Event=streams.Event)
    vars(torch).update(Stream=streams.Stream, Event=streams.Event, Generator=streams.Generator)
    vars(torch.cuda).update(default_generators=defaultdict(lambda: streams.Generator("cuda")))  # type: ignore[call-arg]


def _answer(module: object, answers: dict[str, object]) -> None:
    for name, answer in answers.items():
        if hasattr(module, name):
            setattr(module, name, _returning(name, answer))


def _returning(name: str, answer: object) -> Callable[..., Any]:
    """A new function for each name, because dynamo rejects one object that stands under two."""

    def stub(*args: Any, **kwargs: Any) -> Any:
        return answer(*args, **kwargs) if isinstance(answer, FunctionType) else answer

    stub.__name__ = stub.__qualname__ = name
    return stub
