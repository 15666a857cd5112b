"""The parts of torch that would reach for a real GPU, or read a tensor's device where no mode can answer."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd.profiler import profile

from ..patching import Wrapper, around
from .sides import CUDA, for_cpu, holds, own


def install() -> None:
    # In a CUDA build, recurrent layers would hand their weights to cuDNN.
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    _profile_the_cpu()
    _group_by_side()
    _keep_attention_possible()
    _wrap_on_the_cpu()
    _parallel_on_one_device()


def _parallel_on_one_device() -> None:
    @around(torch.nn.DataParallel, "__init__")
    def build(original: Wrapper, wrapper: Any, module: Any, device_ids: Any = None, *args: Any, **kwargs: Any) -> None:
        original(wrapper, module, (device_ids or [own().index])[:1], *args, **kwargs)

    vars(torch._C).update(
        _scatter=lambda tensor, *_: [tensor.to(CUDA)], _gather=lambda parts, dim, _: torch.cat(parts, dim)
    )


def _profile_the_cpu() -> None:
    @around(profile, "__init__")
    def build(original: Wrapper, profiler: Any, /, *args: Any, **kwargs: Any) -> None:
        original(profiler, *args, **kwargs | {"use_cpu": True})
        profiler.kineto_activities = {torch.profiler.ProfilerActivity.CPU}
        profiler.profiler_kind = torch._C._profiler.ProfilerState.KINETO

    # Without this, `torch.profiler.profile()` would look as if it had been told to record the host alone.
    for module in (torch.profiler, torch.profiler.profiler):

        @around(module, "supported_activities")
        def supported(original: Wrapper) -> Any:
            return original() | {torch.profiler.ProfilerActivity.CUDA}


def _keep_attention_possible() -> None:
    """`sdpa_kernel` may leave only kernels that the CPU lacks, so the plain one stays on, unknown to the program."""
    asked = [True]
    vars(torch._C).update(_set_sdp_use_math=lambda on: asked.__setitem__(0, on), _get_math_sdp_enabled=lambda: asked[0])


def _wrap_on_the_cpu() -> None:
    """A jagged tensor takes its device from the one inside it, and autograd would then look for a real GPU."""
    original = torch.Tensor._make_wrapper_subclass

    def make(*args: Any, **kwargs: Any) -> Any:
        on_host, options = for_cpu(args, kwargs)
        return original(*on_host, **options)

    torch.Tensor._make_wrapper_subclass = staticmethod(make)  # type: ignore[method-assign]


def _group_by_side() -> None:
    """Optimizers and `clip_grad_norm_` move tensors to the devices that this C++ function reports."""

    @around(torch._C, "_group_tensors_by_device_and_dtype")
    def group(original: Wrapper, lists: list[list[torch.Tensor | None]], with_indices: bool = False) -> Any:
        groups = {}
        with torch._C.DisableTorchFunction():
            for (device, dtype), (_, indices) in original(lists, True).items():
                sides: dict[torch.device, list[int]] = {}
                for index in indices:
                    first = lists[0][index]
                    sides.setdefault(own() if first is not None and holds(first) else device, []).append(index)
                for side, members in sides.items():
                    columns = [[column[index] for index in members] if column else [] for column in lists]
                    groups[side, dtype] = columns, members if with_indices else []
        return groups
