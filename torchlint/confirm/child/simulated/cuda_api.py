"""`torch.cuda` and `torch.accelerator`, answering as one idle GPU would."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import torch

from ..patching import Wrapper, answer, around
from . import memory, sides, streams

_CUDA_VERSION, _CUDNN_VERSION = "12.8", 91002
_PROPERTIES = SimpleNamespace(
    name="Simulated CUDA device",
    major=8,
    minor=0,
    total_memory=memory.TOTAL,
    multi_processor_count=108,
    warp_size=32,
    is_integrated=False,
    is_multi_gpu_board=False,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=163 << 10,
    shared_memory_per_multiprocessor=164 << 10,
    L2_cache_size=40 << 20,
    clock_rate=1_410_000,
    memory_clock_rate=1_593_000,
    memory_bus_width=5120,
    pci_bus_id=0,
    pci_device_id=0,
    pci_domain_id=0,
    gcnArchName="Simulated CUDA device",
    uuid="simulated",
)


def _count() -> int:
    """One for each rank on this machine, or as many as the program was told of."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").count(",") + 1
    return max(visible, int(os.environ.get("LOCAL_WORLD_SIZE", 1)), _current() + 1)


def _current(*_: object) -> int:
    return sides.own().index


_SHARED: dict[str, object] = {
    **dict.fromkeys(("synchronize", "empty_cache")),
    "is_available": True,
    "device_count": _count,
    "current_stream": streams.current,
    "set_stream": streams.choose,
}
_CUDA: dict[str, object] = {
    **_SHARED,
    **dict.fromkeys(("init", "_lazy_init", "_lazy_call", "_sleep", "ipc_collect", "set_sync_debug_mode")),
    **dict.fromkeys(("set_per_process_memory_fraction", "caching_allocator_enable", "_set_allocator_settings")),
    **dict.fromkeys(("_record_memory_history", "reset_peak_host_memory_stats", "reset_accumulated_host_memory_stats")),
    "caching_allocator_disabled": contextlib.nullcontext(),
    "get_allocator_backend": "native",
    "get_per_process_memory_fraction": 1.0,
    "_snapshot": lambda *args, **kwargs: {"segments": [], "device_traces": [[]]},
    "memory_snapshot": lambda *args, **kwargs: [],
    "host_memory_stats_as_nested_dict": {},
    "list_gpu_processes": "No processes run on the simulated device.",
    "can_device_access_peer": True,
    "graph_pool_handle": (0, 1),
    "cudart": SimpleNamespace(cudaProfilerStart=lambda: 0, cudaProfilerStop=lambda: 0),
    "check_error": None,
    **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), _current),
    "set_device": sides.choose,
    "get_sync_debug_mode": 0,
    **dict.fromkeys(("memory_usage", "utilization", "temperature", "power_draw", "clock_rate"), 0),
    "device_memory_used": memory.used,
    **dict.fromkeys(("is_initialized", "is_bf16_supported", "is_tf32_supported"), True),
    # Random ops draw from the CPU's generator, which keeps the values of a plain CPU run. This state is never used.
    **dict.fromkeys(("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all")),
    "is_current_stream_capturing": False,
    "default_stream": streams.DEFAULT,
    "get_device_properties": _PROPERTIES,
    "get_device_name": _PROPERTIES.name,
    "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
    "get_arch_list": ["sm_80"],
    "mem_get_info": memory.free_and_total,
}
_ACCELERATOR: dict[str, object] = {
    **_SHARED,
    **dict.fromkeys(("set_device_index", "set_device_idx"), sides.choose),
    "empty_host_cache": None,
    **dict.fromkeys(("current_device_index", "current_device_idx"), _current),
    "current_accelerator": torch.device("cuda"),
    "device_index": contextlib.nullcontext(),
}
# What torch's functions for memory statistics come down to. A build for the CPU lacks those of CUDA.
_ALLOCATOR: dict[str, Wrapper] = {
    **dict.fromkeys(("_cuda_memoryStats", "_accelerator_getDeviceStats"), memory.nested_stats),
    **dict.fromkeys(("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"), memory.reset_peak),
    **dict.fromkeys(
        ("_cuda_resetAccumulatedMemoryStats", "_accelerator_resetAccumulatedStats"), memory.reset_accumulated
    ),
    "_accelerator_getMemoryInfo": memory.free_and_total,
    "_accelerator_isAllocatorInitialized": lambda: True,
}


def install() -> None:
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.graphs):
        answer(module, _CUDA)
    if hasattr(torch, "accelerator"):
        answer(torch.accelerator, _ACCELERATOR)
        answer(getattr(torch.accelerator, "memory", None), _ACCELERATOR)
    answer(torch.cuda.nvtx, dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), 0))
    answer(torch.autograd.profiler.emit_nvtx, {"__enter__": lambda region: region, "__exit__": None})
    answer(type(torch.backends.cuda.cufft_plan_cache[0]), {"clear": None})
    answer(torch.cuda.nccl, {"version": (2, 27, 0)})
    answer(torch.cuda.profiler, dict.fromkeys(("start", "stop")))
    answer(torch._C, {"_get_accelerator": torch.device("cuda"), "_cuda_clearCublasWorkspaces": None})
    vars(torch._C).update({name: functools.partial(function) for name, function in _ALLOCATOR.items()})
    vars(torch.version).update(cuda=torch.version.cuda or _CUDA_VERSION)

    @around(torch.backends.cuda, "is_built")
    def is_built(original: Wrapper) -> Any:
        """torch's own modules go on to import what a build for the CPU lacks, so they are told the truth."""
        return original() or not sys._getframe(2).f_globals.get("__name__", "").startswith("torch.")

    answer(torch.backends.cudnn, {"is_available": True, "version": _CUDNN_VERSION})
    answer(torch.Tensor, {"record_stream": None})
    for module in (torch.cuda, torch.cuda.streams):
        vars(module).update(Stream=streams.Stream, Event=streams.Event)
    vars(torch).update(Stream=streams.Stream, Event=streams.Event, Generator=streams.Generator)
    vars(torch.cuda).update(default_generators=defaultdict(lambda: streams.Generator("cuda")))  # type: ignore[call-arg]
