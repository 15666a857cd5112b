"""The calls that can take a tensor from one side to the other. On the CPU they would return it unchanged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import notes
from ..device import TorchCall
from . import legacy
from .sides import CPU, CUDA, asks_for_cuda, holds, own, put


class _Crossing(torch.autograd.Function):
    """A copy to the other side, whose gradient comes back. A plain copy would leave it on the wrong side."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, options: dict[str, Any]) -> Tensor:
        return tensor.to(copy=True, **options)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.origin = CUDA if holds(inputs[0]) else CPU, inputs[0].dtype

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0].to(*ctx.origin), None


def move(call: TorchCall, tensor: Tensor, to_device: bool, copy: bool = False, **options: Any) -> Tensor:
    """Does what `tensor.to(side, **options)` would do with a real GPU."""
    options = {name: value for name, value in options.items() if value is not None}
    if tensor.is_meta or holds(tensor) == to_device:
        return tensor.to(CPU, copy=copy, **options)
    call.to_device = to_device
    # No autograd function takes a strided nested tensor.
    if tensor.requires_grad and torch.is_grad_enabled() and not (tensor.is_nested and tensor.layout is torch.strided):
        return _Crossing.apply(tensor, options)  # type: ignore[no-any-return,no-untyped-call]
    return tensor.to(copy=True, **options)


def _parse_to(call: TorchCall) -> Any:
    return _parse(call.args, call.kwargs)


def _parse(args: Any, kwargs: dict[str, Any]) -> Any:
    """The device, dtype, `non_blocking` and memory format that the arguments of `to` ask for."""

    def named(device: Any) -> Any:
        return torch.device("cuda", device) if type(device) is int else device

    if args:
        args = (named(args[0]), *args[1:])
    if "device" in kwargs:
        kwargs = kwargs | {"device": named(kwargs["device"])}
    device, *rest = torch._C._nn._parse_to(*args, **kwargs)
    like = args[0] if args else kwargs.get("tensor")
    return own() if isinstance(like, Tensor) and holds(like) else device, *rest


def _to(call: TorchCall) -> Any:
    (tensor, *args), kwargs = call.args, dict(call.kwargs)
    copy = kwargs.pop("copy", False)
    if len(args) > 1 and isinstance(args[-1], bool) and isinstance(args[-2], bool):
        copy = args.pop()
    device, dtype, non_blocking, layout = _parse(args, kwargs)
    if device is None or device.type not in ("cpu", "cuda"):
        return tensor.to(*call.args[1:], **call.kwargs)
    to_device = asks_for_cuda(device)
    return move(call, tensor, to_device, copy, dtype=dtype, non_blocking=non_blocking, memory_format=layout)


def _cuda(call: TorchCall) -> Tensor:
    def cuda(tensor: Tensor, device: object = None, non_blocking: bool = False, **options: Any) -> Tensor:
        asks_for_cuda(device)
        return move(call, tensor, True, non_blocking=non_blocking, **options)

    return cuda(*call.args, **call.kwargs)


def _cpu(call: TorchCall) -> Tensor:
    return move(call, call.args[0], False, **call.kwargs)


def _type_as(call: TorchCall) -> Tensor:
    tensor, like = (*call.args, *call.kwargs.values())
    return tensor.type_as(like) if like.is_meta else move(call, tensor, holds(like), dtype=like.dtype)


def _type(call: TorchCall) -> Any:
    def convert(tensor: Tensor, dtype: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        if dtype is None:
            return tensor.type().replace("torch.", "torch.cuda.", holds(tensor))
        if isinstance(dtype, torch.dtype):
            return tensor.type(dtype, non_blocking, **options)
        on_device, dtype = legacy.meaning(dtype)
        return move(call, tensor, on_device, dtype=dtype, non_blocking=non_blocking, **options)

    return convert(*call.args, **call.kwargs)


def _construct(call: TorchCall) -> Tensor:
    """`tensor`, `as_tensor` and their kin build on the host and then upload, as they do for CUDA."""
    kwargs = dict(call.kwargs)
    given = [*call.args, *(kwargs[name] for name in ("data", "obj") if name in kwargs)]
    device = kwargs.pop("device", None)
    if device is None:
        to_device = isinstance(given[0], Tensor) and holds(given[0])
        if not to_device and not kwargs.get("pin_memory"):
            return call.func(*call.args, **kwargs)  # type: ignore[no-any-return]
    elif not (to_device := asks_for_cuda(device)) and torch.device(device).type != "cpu":
        return call.func(*call.args, **call.kwargs)  # type: ignore[no-any-return]
    pinned, requires_grad = kwargs.pop("pin_memory", False), kwargs.pop("requires_grad", False)
    built = move(call, call.func(*call.args, **kwargs, device=CPU), to_device)
    if pinned:
        notes.note(built).pinned = True
    return built.requires_grad_() if requires_grad else built


def _new(call: TorchCall) -> Tensor:
    """`x.new(3)` allocates, and `x.new([3])` uploads."""
    like, *args = call.args
    built: Tensor = like.new(*args)
    to_device = asks_for_cuda(call.kwargs["device"]) if "device" in call.kwargs else holds(like)
    if args and not isinstance(args[0], (int, torch.Size, Tensor)):
        return move(call, built, to_device)
    put(built, to_device)
    return built


HANDLERS: dict[Any, Callable[[TorchCall], Any]] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: _cpu,
    Tensor.type: _type,
    Tensor.type_as: _type_as,
    Tensor.new: _new,
    torch._C._nn._parse_to: _parse_to,
    **dict.fromkeys((torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor), _construct),
}
