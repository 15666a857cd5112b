"""Reduces a value to a few numbers. A number, a list, an array and a tensor that hold the same get the same sketch."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from .exchange import Sketch

_SIZE = 8
"""How many numbers stand for an array."""
_WIDTH = 1021
_MOST_ELEMENTS = 1 << 22
"""Of a larger array, so many are sampled."""
_MOST_MEMBERS = 4096
_DEEPEST = 5
_HUGE = 1e8
"""What a mask fills in would drown out the values beside it, so such numbers get a sketch of their own."""
_SINGLE = torch.finfo(torch.float32).eps


def sketches(value: Any, depth: int = 0) -> Iterator[Sketch | str]:
    """Nothing for an object that is not data."""
    if isinstance(value, str):
        yield value
    elif (array := _as_array(value, depth)) is not None:
        yield from _sketch(*array)
    elif depth < _DEEPEST:
        for member in islice(_members(value), _MOST_MEMBERS):
            yield from sketches(member, depth + 1)


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        yield from value
    elif isinstance(value, dict) or (isinstance(value, Mapping) and hasattr(value, "data")):
        # Another kind of mapping may compute its values.
        yield from value.values()
    elif isinstance(value, torch.nn.Module):
        yield from (*value.parameters(), *value.buffers())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from getattr(value, "__dict__", {}).values()


def _as_array(value: Any, depth: int) -> tuple[Tensor, float] | None:
    """The value's numbers, in float64 on the CPU, and the epsilon of their dtype."""
    if isinstance(value, (int, float)):
        # A Python float has nearly always come out of a float32 tensor.
        return _doubles(value), _SINGLE if isinstance(value, float) else 0
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        if value.dtype.kind not in "biuf":
            return None
        epsilon = float(numpy.finfo(value.dtype).eps) if value.dtype.kind == "f" else 0
        sample = value.flat[:: _stride(value.size)] if value.size > _MOST_ELEMENTS else value
        return torch.from_numpy(numpy.array(sample, dtype=float, order="C")), epsilon
    if isinstance(value, Tensor):
        return _of_tensor(value)
    if not isinstance(value, (list, tuple)) or depth >= _DEEPEST:
        return None
    value = value[-_MOST_MEMBERS:]
    if all(isinstance(member, (int, float)) for member in value):
        return _doubles(value), _SINGLE if any(isinstance(member, float) for member in value) else 0
    return _stacked(value, depth)


def _stacked(members: Any, depth: int) -> tuple[Tensor, float] | None:
    arrays: list[tuple[Tensor, float]] = []
    for member in members:
        array = _as_array(member, depth + 1)
        if array is None or (arrays and (array[0].shape, array[1]) != (arrays[0][0].shape, arrays[0][1])):
            return None
        if array[0].numel() * len(members) > _MOST_ELEMENTS:
            return None
        arrays.append(array)
    return torch.stack([data for data, _ in arrays]), arrays[0][1]


def _of_tensor(tensor: Tensor) -> tuple[Tensor, float] | None:
    # Of a sharded tensor, each rank has its own part.
    tensor = getattr(tensor, "_local_tensor", tensor).detach()
    if tensor.is_meta or tensor.is_nested or tensor.is_quantized:
        return None
    if tensor.layout is not torch.strided:
        tensor = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.numel() > _MOST_ELEMENTS:
        tensor = tensor.reshape(-1)[:: _stride(tensor.numel())]
    return tensor.to("cpu", torch.float64), torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0


def _stride(size: int) -> int:
    """Odd, so that it does not keep to a few columns."""
    return (size // _MOST_ELEMENTS + 1) | 1


def _doubles(numbers: Any) -> Tensor:
    return torch.tensor(numbers, dtype=torch.float64, device="cpu")


def _sketch(array: Tensor, epsilon: float) -> Iterator[Sketch]:
    # `.item()` takes one element of any rank, and `tolist` leaves no shape to what is empty.
    form = str([size for size in array.shape if size != 1] if array.numel() else [0])
    flat = array.reshape(-1)
    if float(flat.norm()) < _HUGE:
        yield Sketch(form, _projected(flat), float(flat.norm()), epsilon)
        return
    is_finite = bool(flat.isfinite().all())
    if not is_finite:
        kinds = flat.isnan() + 2 * flat.isposinf() + 3 * flat.isneginf()
        places = torch.arange(1, len(flat) + 1, device="cpu")
        form += f" with NaN or infinity ({int((kinds * places**2).sum())})"
        flat = flat.nan_to_num(0, 0, 0)
    huge = flat.abs() >= _HUGE
    # The square of a float64's largest number would overflow.
    for part in (flat * ~huge, (flat * huge).clamp(-1e150, 1e150)):
        yield Sketch(form, _projected(part), float(part.norm()), epsilon, is_finite)


def _projected(flat: Tensor) -> list[float]:
    if len(flat) > _SIZE:
        rows = torch.constant_pad_nd(flat, [0, -len(flat) % _WIDTH]).view(-1, _WIDTH)
        of_rows, of_columns = _weights()
        flat = of_rows[: len(rows)] @ rows @ of_columns
    numbers: list[float] = flat.tolist()
    return numbers


@cache
def _weights() -> tuple[Tensor, Tensor]:
    """Each element gets a weight that is far from 0, and equal elements that change places are noticed."""
    generator = torch._C.Generator("cpu").manual_seed(0)

    def draw(*shape: int) -> Tensor:
        centred = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu") - 0.5
        return centred + 0.75 * centred.sign()

    return draw(_MOST_ELEMENTS // _WIDTH + 1), draw(_WIDTH, _SIZE) / _SIZE**0.5
