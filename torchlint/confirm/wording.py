"""Counts in words."""

from __future__ import annotations

from torchlint.output.terminal import plural
from torchlint.runtime.protocol import Counts


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"


def costs(counts: Counts) -> str:
    """As in `20 syncs, 40 ops, 1.2 kB moved`, leaving out what is zero."""
    counted = {"sync": counts.syncs, "op": counts.ops, "cast": counts.casts, "Python element": counts.elements}
    parts = [plural(count, noun) for noun, count in counted.items() if count]
    if counts.bytes:
        parts.append(f"{size(counts.bytes)} moved")
    return ", ".join(parts) or "no device work"
