"""Follows what ops make, to tell which results are never read whole, and which are a detour to a cheaper one."""

from __future__ import annotations

from typing import Any

import torch

from ...evidence.counts import Counts
from . import notes

_PRODUCTS = frozenset({"mm", "bmm", "mv", "addmm"})
_COSTLY = _PRODUCTS | {"mul", "div", "_softmax", "_log_softmax"}
_CONVERSIONS = frozenset({"_to_copy", "clone"})
_ARITHMETIC = frozenset({"mul", "div", "add", "add_"})
_SELECTIONS = frozenset({"gather", "topk", "argmax"})
_DETOURS = {"linalg_inv_ex": _PRODUCTS, "diag_embed": _PRODUCTS, "one_hot": {"mul"}, "sort": {"sort"}}
"""For each op, those that make a detour of its result by reading it."""


def follow(name: str, inputs: list[torch.Tensor], result: Any, counts: Counts) -> None:
    sources = [found for found in map(notes.peek, inputs) if found is not None]
    counts.detours += any(name in _DETOURS.get(source.form, ()) for source in sources)
    made = result[name == "sort"] if name in ("sort", "linalg_inv_ex") else result
    unread = [work for tensor in inputs for work in _take(tensor)] if name not in _SELECTIONS else []
    # What a cast, a scaling or a bias reads is needed only as far as its own result is.
    is_minor = name in _ARITHMETIC and len({each.numel() for each in inputs}) == len(inputs)
    if not (name in _CONVERSIONS or is_minor) or not isinstance(made, torch.Tensor):
        _settle(unread)
        unread = []
    if isinstance(made, torch.Tensor) and made.layout is torch.strided and not made.is_nested:
        if name in _COSTLY:
            counts.unread_bytes += made.nbytes
            unread.append((counts, made.nbytes))
        found = notes.note(made)
        found.form = sources[0].form if name in _CONVERSIONS and sources else name
        found.unread = [*(found.unread or ()), *unread]


def read(tensor: torch.Tensor) -> None:
    """Python reads it."""
    _settle(_take(tensor))


def _take(tensor: torch.Tensor) -> list[tuple[Counts, int]]:
    """The work that went into the tensor's memory, if the tensor covers all of that."""
    found = notes.peek(tensor)
    if found is None or not found.unread or tensor.numel() * tensor.element_size() < found.size:
        return []
    unread, found.unread = found.unread, None
    return unread


def _settle(work: list[tuple[Counts, int]]) -> None:
    for counts, size in work:
        counts.unread_bytes -= size
