"""Whether a snippet and its fix gave the same values."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import torch

from .inputs import StandIn

_DEEPEST = 6


class Match(IntEnum):
    EXACT = 0
    CLOSE = 1
    DIFFERENT = 2


class _Tensor:
    """A copy on the host, which later edits of the original do not reach."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.side = tensor.device.type
        self.data = tensor.detach().cpu().clone()


def snapshot(value: Any, depth: int = 0) -> Any:
    if isinstance(value, torch.Tensor):
        return _Tensor(value)
    if isinstance(value, (list, tuple)) and depth < _DEEPEST:
        return [snapshot(member, depth + 1) for member in value]
    if isinstance(value, dict) and depth < _DEEPEST:
        return [[key if isinstance(key, str) else None, snapshot(each, depth + 1)] for key, each in value.items()]
    if isinstance(value, (int, float, str)):
        return value
    if not isinstance(value, StandIn) and hasattr(value, "__array_interface__"):
        return [str(value.dtype), value.tolist()]
    return None


def compare(before: Mapping[tuple[str, int], Any], after: Mapping[tuple[str, int], Any]) -> tuple[bool | None, str]:
    """Whether the snapshots that both runs took agree, and a sentence that says how."""
    shared = [key for key in before if key in after and before[key] is not None]
    if not shared:
        return None, "It ran, but left no value to compare."
    match, (label, _) = max(((_match(before[key], after[key]), key) for key in shared), key=lambda each: each[0])
    if match is Match.DIFFERENT:
        return False, f"The results differ, in {label}."
    return True, "The results agree." if match is Match.EXACT else "The results agree up to rounding."


def _match(a: Any, b: Any) -> Match:
    if type(a) is not type(b):
        return Match.DIFFERENT
    if isinstance(a, list):
        return max(map(_match, a, b), default=Match.EXACT) if len(a) == len(b) else Match.DIFFERENT
    if isinstance(a, _Tensor):
        return _match_tensors(a.data, b.data) if a.side == b.side else Match.DIFFERENT
    if isinstance(a, float) and a != b:
        # A Python float here has nearly always come out of a float32 tensor.
        return max(Match.CLOSE, _match_tensors(torch.tensor(a), torch.tensor(b)))
    return Match.EXACT if a == b else Match.DIFFERENT


def _match_tensors(a: torch.Tensor, b: torch.Tensor) -> Match:
    tolerances: list[tuple[Match, dict[str, Any]]] = [(Match.EXACT, {"rtol": 0, "atol": 0}), (Match.CLOSE, {})]
    for match, tolerance in tolerances:
        try:
            torch.testing.assert_close(a, b, equal_nan=True, **tolerance)
        except AssertionError:
            continue
        return match
    return Match.DIFFERENT
