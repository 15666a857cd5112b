"""The values that an input may take, likeliest first."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .job import Hint, InputUse, Sort

EXTENT = 4
"""The size of every dimension, so that any two inputs fit together. It exceeds the laps of a lifted loop."""
_DTYPES = ("float32", "int64", "bool", "float16", "int32")
_RANKS = (2, 1, 3, 0, 4, 5)


class Guess(NamedTuple):
    sort: Sort
    value: object = None
    shape: tuple[int, ...] = ()
    dtype: str = ""

    def describe(self, on_host: bool) -> str:
        """A noun phrase, or nothing for what is not worth telling."""
        if self.sort is Sort.TENSOR:
            return f"{self.dtype}{list(self.shape)} on the {'CPU' if on_host else 'GPU'}"
        if self.sort is Sort.ARRAY:
            return f"a {self.dtype}{list(self.shape)} ndarray"
        if self.sort is Sort.LIST:
            return f"a list of {self.value}"
        if self.sort is Sort.DEVICE:
            return "the CPU" if on_host else "the GPU"
        return "" if self.sort in (Sort.STAND_IN, Sort.NONE) else repr(self.value)


_STAND_IN = Guess(Sort.STAND_IN)
_INTS = [Guess(Sort.INT, value) for value in (EXTENT, 1, 2, 0)]
_FLOAT = Guess(Sort.FLOAT, 0.5)
_PLAIN = {
    Sort.FLOAT: [_FLOAT],
    Sort.BOOL: [Guess(Sort.BOOL, True), Guess(Sort.BOOL, False)],
    Sort.STRING: [Guess(Sort.STRING, "mean")],
    Sort.NONE: [Guess(Sort.NONE)],
    Sort.DEVICE: [Guess(Sort.DEVICE)],
    Sort.DTYPE: [Guess(Sort.DTYPE, dtype) for dtype in (torch.float32, torch.int64)],
    Sort.STAND_IN: [_STAND_IN],
}


def guesses(hint: Hint) -> list[Guess]:
    if hint.sort in _PLAIN:
        return _PLAIN[hint.sort]
    if hint.sort is Sort.TENSOR:
        return _tensors(hint)
    if hint.sort is Sort.ARRAY:
        return _arrays(hint)
    if hint.sort is Sort.INT:
        return [*_ints(hint), _FLOAT]
    if hint.sort is Sort.SHAPE:
        return _shapes(hint)
    if hint.sort is Sort.LIST:
        return [_list(hint)]
    return _from_uses(hint)


def _from_uses(hint: Hint) -> list[Guess]:
    uses = hint.uses
    if uses == {InputUse.DROPPED}:
        return _PLAIN[Sort.NONE]
    if uses & {InputUse.CALLED, InputUse.KEYED} or not all(hasattr(torch.Tensor, name) for name in hint.attributes):
        return [_list(hint)] if hint.attributes and hint.attributes <= set(dir(list)) else [_STAND_IN, *_arrays(hint)]
    if InputUse.JOINED in uses or (hint.length is not None and not hint.least_rank):
        return [_list(hint), *_tensors(hint)]
    tensors, numbers = _tensors(hint), [*_ints(hint), _FLOAT]
    rest = [_list(hint), _STAND_IN, *_shapes(hint)[:2], *_PLAIN[Sort.BOOL], *_PLAIN[Sort.STRING], *_PLAIN[Sort.NONE]]
    if InputUse.DEVICE in uses and not hint.least_rank:
        return [*_PLAIN[Sort.DEVICE], *tensors[:1]]
    if InputUse.DTYPE in uses and not hint.least_rank:
        return [*_PLAIN[Sort.DTYPE], *tensors[:1]]
    if hint.attributes or hint.least_rank or (hint.likely_tensor and not uses & {InputUse.SIZE, InputUse.DIMENSION}):
        return [*tensors, *numbers, *rest]
    if InputUse.DATA in uses:
        return [*_arrays(hint), *numbers, *rest]
    if uses & {InputUse.OPERAND, InputUse.MASK, InputUse.ITERATED} and not uses & {InputUse.SIZE, InputUse.DIMENSION}:
        return [*tensors, *numbers, *rest]
    return [*numbers[:2], *tensors[:4], *numbers[2:], *rest, *tensors[4:]]


def _tensors(hint: Hint) -> list[Guess]:
    dtypes = hint.dtypes or _DTYPES
    if not hint.dtypes and hint.uses & {InputUse.MASK, InputUse.INDEX, InputUse.SIZE}:
        dtypes = ("bool", "int64", "float32") if InputUse.MASK in hint.uses else ("int64", "bool", "int32", "float32")
    # A guess must not be the reason why a cast changes nothing.
    dtypes = tuple(dtype for dtype in dtypes if dtype not in hint.cast_to) or dtypes
    shapes = _tensor_shapes(hint)
    ranked = sorted((row + column, column, row) for row in range(len(shapes)) for column in range(len(dtypes[:3])))
    return [Guess(Sort.TENSOR, shape=shapes[row], dtype=dtypes[column]) for _, column, row in ranked]


def _tensor_shapes(hint: Hint) -> list[tuple[int, ...]]:
    ranks: tuple[int, ...] = (0, *_RANKS) if hint.uses & {InputUse.SCALAR, InputUse.SIZE} else _RANKS
    if hint.least_rank:
        ranks = (hint.least_rank, *(rank for rank in _RANKS if rank > hint.least_rank))
        ranks = (hint.least_rank + 1, *ranks) if InputUse.ROWS in hint.uses else ranks
    shapes = [(EXTENT,) * rank for rank in dict.fromkeys(ranks if hint.rank is None else (hint.rank,))]
    if hint.length is not None:
        return [(hint.length, *shape[1:]) for shape in shapes if shape] or shapes
    return shapes + [(*shape[:-1], 1) for shape in shapes[:2] if shape]


def _arrays(hint: Hint) -> list[Guess]:
    shapes = [(EXTENT,) * rank for rank in (1, 2, 3) if rank >= hint.least_rank]
    return [Guess(Sort.ARRAY, shape=shape, dtype=dtype) for dtype in ("float32", "int64") for shape in shapes]


def _ints(hint: Hint) -> list[Guess]:
    return [*_INTS[1:], _INTS[0]] if hint.uses & {InputUse.INDEX, InputUse.DIMENSION} else _INTS


def _shapes(hint: Hint) -> list[Guess]:
    return [Guess(Sort.SHAPE, (EXTENT,) * rank) for rank in ((2, 1, 3, 4) if hint.length is None else (hint.length,))]


def _list(hint: Hint) -> Guess:
    return Guess(Sort.LIST, EXTENT if hint.length is None else hint.length)
