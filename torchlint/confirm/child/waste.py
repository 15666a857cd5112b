"""Follows results to their readers, to tell work that was needed from work that was not."""

from __future__ import annotations

import ctypes
import zlib
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from ...evidence.counts import Counts
from . import notes
from .operators import Operator

_TAKE_A_DTYPE = frozenset({"_softmax", "_log_softmax", "sum", "mean", "prod", "cumsum", "linalg_vector_norm"})
_JOINS = frozenset({"cat", "stack"})
# A table that is sliced afresh on every step would otherwise have a note that grows without end.
_MOST_COPIES = 4096
# Most large uploads are batches, which come once. So those are summed only when they come again.
_MOST_BYTES_AT_FIRST = 1 << 20


def follow(
    operator: Operator,
    inputs: list[torch.Tensor],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    result: Any,
    counts: Counts,
    on_device: bool,
) -> None:
    """Note what an op that is not a view read, wrote and made."""
    name = operator.name
    if name in _JOINS:
        _joined(inputs, result, counts)
    for tensor in inputs:
        read(tensor, name)
    for tensor in operator.edited(args, kwargs) if operator.written else ():
        if found := notes.peek(tensor):
            found.copies = None
            found.rewritten = found.uploads is not None
    if not on_device and isinstance(result, torch.Tensor) and result.is_floating_point() and any(map(is_bytes, inputs)):
        notes.note(result).widened = True
    counts.softmaxes += on_device and name in ("_softmax", "_safe_softmax")
    if on_device and name == "repeat":
        sizes = (1,) * (len(args[1]) - args[0].dim()) + tuple(args[0].shape)
        counts.broadcast_copies += result.numel() > args[0].numel() and all(
            1 in pair for pair in zip(sizes, args[1], strict=True)
        )
    elif on_device and name in ("max", "min") and operator.overload == "dim":
        _paired(result[0], result[1], counts)
    elif on_device and name == "sort":
        _sorted(result, counts)


def is_bytes(tensor: torch.Tensor) -> bool:
    """Whether it holds bytes, or floats that were made of them."""
    return tensor.dtype is torch.uint8 or ((found := notes.peek(tensor)) is not None and found.widened)


def read(tensor: torch.Tensor, reader: str = "") -> None:
    found = notes.peek(tensor)
    if found is None:
        return
    if found.cast_at is not None:
        found.cast_at.fusable_casts += reader in _TAKE_A_DTYPE
        found.cast_at = None
    # What backward reads, the program did not ask for.
    if found.on_read is not None and torch._C._current_graph_task_id() == -1 and found.on_read(tensor):
        found.on_read = None


def cast(source: torch.Tensor, result: torch.Tensor, counts: Counts) -> None:
    counts.casts += 1
    counts.repeated_casts += _cast_before(source, result.dtype)
    counts.chained_casts += notes.note(source).cast_at is not None
    notes.note(result).cast_at = counts


def upload(source: torch.Tensor, counts: Counts) -> None:
    """It compares the bytes, since NumPy and other processes write with no op."""
    if source.layout is not torch.strided or source.is_nested:
        return
    found, view = notes.note(source), _view(source)
    if found.uploads is None or len(found.uploads) > _MOST_COPIES:
        found.uploads = {}
    is_again, before = view in found.uploads, found.uploads.get(view)
    now = found.uploads[view] = _checksum(source, None if is_again else _MOST_BYTES_AT_FIRST)
    if found.rewritten or (before is not None and before != now):
        counts.changed_uploads += 1
    elif is_again:
        # Memory that torch shares with other code cannot be resized.
        counts.repeated_uploads += before is not None or (source.untyped_storage().resizable() and not found.lent)


def _checksum(tensor: torch.Tensor, most_bytes: int | None) -> int | None:
    """A checksum of the memory from the tensor's first element to its last, if one can be taken."""
    if not tensor.is_cpu or not tensor.numel() or not tensor.data_ptr():
        return None
    last = sum((size - 1) * stride for size, stride in zip(tensor.size(), tensor.stride(), strict=True))
    span = (last + 1) * tensor.element_size()
    if most_bytes is not None and span > most_bytes:
        return None
    return zlib.crc32((ctypes.c_char * span).from_address(tensor.data_ptr()))


def _view(tensor: torch.Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.size(), tensor.stride(), tensor.dtype


def _cast_before(source: torch.Tensor, target: torch.dtype) -> bool:
    """Whether these very elements were already cast to this dtype, and have not been written since."""
    if source.layout is not torch.strided or source.is_nested:
        return False
    found = notes.note(source)
    if found.copies is None or len(found.copies) > _MOST_COPIES:
        found.copies = set()
    copy = _view(source), target
    seen = copy in found.copies
    found.copies.add(copy)
    return seen


def _joined(inputs: list[torch.Tensor], result: torch.Tensor, counts: Counts) -> None:
    for tensor in inputs:
        found = notes.peek(tensor)
        if found is not None and found.joined_at is counts:
            counts.regrown += 1
            counts.regrown_bytes += tensor.nbytes
    notes.note(result).joined_at = counts


def _paired(values: torch.Tensor, indices: torch.Tensor, counts: Counts) -> None:
    def read_values(_: torch.Tensor) -> bool:
        counts.values_read += 1
        return True

    def read_indices(_: torch.Tensor) -> bool:
        counts.indices_read += 1
        return True

    counts.pairs += 1
    notes.note(values).on_read = read_values
    notes.note(indices).on_read = read_indices


def _sorted(halves: Sequence[torch.Tensor], counts: Counts) -> None:
    size, whole = halves[0].numel(), False

    def read_part(part: torch.Tensor) -> bool:
        nonlocal whole
        if not whole and part.numel() >= size:
            whole = True
            counts.sorts_read_whole += 1
        return whole

    counts.sorts += 1
    for half in halves:
        notes.note(half).on_read = read_part
