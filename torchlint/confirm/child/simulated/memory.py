"""Memory statistics, from the storages that the simulated device holds. Nothing is cached or fragmented."""

from __future__ import annotations

from typing import Any

from .. import notes

TOTAL = 80 << 30
_BLOCK = 512
_PEAK_ERROR = 1 / 16
"""A free is seen only by going through every storage, so the peak may be too low by this share."""
_BYTES = ("allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes")
_BLOCKS = ("allocation", "active", "segment")
_UNUSED = ("inactive_split", "inactive_split_bytes")
_EVENTS = ("num_alloc_retries", "num_ooms", "num_sync_all_streams", "num_device_alloc", "num_device_free")


class _Stat:
    def __init__(self) -> None:
        self.current = self.peak = self.allocated = self.at_reset = 0

    def add(self, amount: int) -> None:
        self.current += amount
        self.allocated += amount

    def settle(self, current: int) -> None:
        self.current, self.peak = current, max(self.peak, current)

    def to_dict(self) -> dict[str, int]:
        freed = max(self.at_reset + self.allocated - self.current, 0)
        return {"current": self.current, "peak": self.peak, "allocated": self.allocated, "freed": freed}


_bytes, _blocks = _Stat(), _Stat()


def hold(note: notes.Note, on_device: bool) -> None:
    """Put a storage on a side."""
    is_new, note.on_device = on_device and not note.on_device, on_device
    if is_new:
        _bytes.add(_rounded(note.size))
        _blocks.add(note.size > 0)
        if _bytes.current > _bytes.peak * (1 + _PEAK_ERROR):
            _settle()


def _rounded(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _settle() -> None:
    sizes = [_rounded(note.size) for note in notes.alive() if note.on_device and note.size]
    _bytes.settle(sum(sizes))
    _blocks.settle(len(sizes))


def nested_stats(device: object = None) -> dict[str, Any]:
    """What torch's own `memory_stats`, `memory_summary` and the rest are made from."""
    _settle()
    zero = _Stat().to_dict()
    pooled = dict.fromkeys(_BYTES, _bytes) | dict.fromkeys(_BLOCKS, _blocks) | dict.fromkeys(_UNUSED, _Stat())
    return {
        **{
            name: {"all": each.to_dict(), "large_pool": each.to_dict(), "small_pool": zero}
            for name, each in pooled.items()
        },
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), zero),
        **dict.fromkeys(_EVENTS, 0),
        "max_split_size": -1,
    }


def free_and_total(device: object = None) -> tuple[int, int]:
    return max(TOTAL - used(), 0), TOTAL


def used(device: object = None) -> int:
    _settle()
    return _bytes.current


def reset_peak(device: object = None) -> None:
    _settle()
    for stat in (_bytes, _blocks):
        stat.peak = stat.current


def reset_accumulated(device: object = None) -> None:
    _settle()
    for stat in (_bytes, _blocks):
        stat.allocated, stat.at_reset = 0, stat.current
