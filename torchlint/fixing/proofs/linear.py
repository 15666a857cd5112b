"""Sums of unknowns with whole coefficients, for comparing sizes and indices."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Linear:
    constant: int = 0
    terms: dict[Hashable, int] = field(default_factory=dict, hash=False)
    """The coefficient of each unknown, never 0."""

    @classmethod
    def of(cls, unknown: Hashable) -> Linear:
        return cls(0, {unknown: 1})

    @property
    def value(self) -> int | None:
        return None if self.terms else self.constant

    def __add__(self, other: Linear) -> Linear:
        sums = {key: self.terms.get(key, 0) + other.terms.get(key, 0) for key in (*self.terms, *other.terms)}
        return Linear(self.constant + other.constant, {key: factor for key, factor in sums.items() if factor})

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        return Linear(self.constant * factor, {key: own * factor for key, own in self.terms.items() if factor})
