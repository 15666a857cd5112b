"""Numbers in words."""

from __future__ import annotations

import math


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("es" if noun.endswith("x") else "s") * (count != 1)


def mean(amount: float, places: int = 1) -> str:
    """With no trailing zeros, and with two digits of what is under 1."""
    if 0 < amount < 1:
        places = max(places, 1 - math.floor(math.log10(amount)))
    return f"{amount:,.{places}f}".rstrip("0").rstrip(".")


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"
