"""Counts in words. The GPU benchmark uses this where only torch is installed."""

from __future__ import annotations

from torchlint.evidence.counts import Counts
from torchlint.wording import plural, size

DEVICE_NAMES = {"cuda": "CUDA", "simulated": "a simulated CUDA device"}


def costs(counts: Counts) -> str:
    """As in `20 syncs, 40 ops, 1.2 kB moved`, leaving out what is zero."""
    counted = {"sync": counts.syncs, "op": counts.ops, "cast": counts.casts, "Python element": counts.elements}
    parts = [plural(count, noun) for noun, count in counted.items() if count]
    if counts.bytes:
        parts.append(f"{size(counts.bytes)} moved")
    return ", ".join(parts) or "no GPU work"
