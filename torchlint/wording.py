"""Numbers in words."""

from __future__ import annotations

import math


def plural(count: int, noun: str) -> str:
    return counted(f"{count:,}", noun)


def counted(amount: str, noun: str) -> str:
    """For an amount that is already in words, such as a mean."""
    return f"{amount} {noun}" + ("" if amount == "1" else "es" if noun.endswith(("ch", "ss", "x")) else "s")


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


def duration(microseconds: float) -> str:
    """With three digits at most."""
    for unit, scale in (("s", 10**6), ("ms", 10**3)):
        if (amount := microseconds / scale) >= 0.9995:
            return f"{amount:,.{0 if amount >= 10 else 1}f} {unit}"
    return f"{microseconds:.0f} µs"


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0095 else f"{share:.0%}"
