"""The loops of a nest as axes, and the ints that bound them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from torchlint.fixing.proofs.linear import Linear


class Refusal(Exception):
    """The nest has no whole-tensor form that is certainly right."""


@dataclass(frozen=True)
class Quantity:
    """An int that the nest does not change."""

    spelled: Linear
    """Its unknowns are pieces of code."""
    proved: Linear
    """Its unknowns are those of `proofs.sizes`."""

    @classmethod
    def exactly(cls, number: int) -> Quantity:
        return cls(Linear(number), Linear(number))

    def __add__(self, other: Quantity) -> Quantity:
        return Quantity(self.spelled + other.spelled, self.proved + other.proved)

    def __mul__(self, factor: int) -> Quantity:
        return Quantity(self.spelled * factor, self.proved * factor)

    def __str__(self) -> str:
        terms = sorted(self.spelled.terms.items(), key=lambda term: term[1] < 0)
        parts = [(factor, str(code) if abs(factor) == 1 else f"{abs(factor)} * {code}") for code, factor in terms]
        if self.spelled.constant or not parts:
            parts.append((self.spelled.constant, str(abs(self.spelled.constant))))
        signed = " ".join(f"{'-' if factor < 0 else '+'} {code}" for factor, code in parts)
        return signed[2:] if signed.startswith("+") else f"-{signed[2:]}"


ZERO = Quantity.exactly(0)


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    depth: int
    start: Quantity
    stop: Quantity
    step: int = 1
    runs_backwards: bool = False
    """Only a list can tell: all else that is vectorised is independent of the order."""

    @property
    def has_items(self) -> bool:
        return ((self.stop.proved - self.start.proved).value or 0) > 0

    @property
    def test(self) -> str:
        """The code that asks whether the loop would run."""
        return f"{self.stop} > {self.start}"


class Rest(NamedTuple):
    """All the dimensions that are left of a tensor of unknown rank. Equal ones have the same shape."""

    shape: Hashable
    taken: int


Dim = Axis | int | Rest
"""An int is a dimension of one iteration's value, counted from its end, as broadcasting does."""


def in_order(dims: set[Dim]) -> tuple[Dim, ...]:
    """Axes from the outermost in, and then the dimensions of an iteration's value."""
    axes = sorted((dim for dim in dims if isinstance(dim, Axis)), key=lambda axis: axis.depth)
    rests = [dim for dim in dims if isinstance(dim, Rest)]
    return (*axes, *sorted(dim for dim in dims if isinstance(dim, int)), *rests)
