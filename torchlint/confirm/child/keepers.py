"""Tells optimizers apart, and models. One that is made in place of another goes on with that one's steps."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .steps import Keeper

_NUMBERS = itertools.count(1)


@dataclass(slots=True)
class _Holder:
    thing: weakref.ref[Any]
    origin: object
    parameters: list[weakref.ref[Any]]
    acted: int = 0


class Keepers:
    """The optimizers and models that have ended a step. It keeps none of them alive."""

    def __init__(self) -> None:
        self._holders: dict[Keeper, _Holder] = {}
        self._by_id: dict[int, Keeper] = {}

    def known(self, thing: object) -> Keeper | None:
        keeper = self._by_id.get(id(thing))
        if keeper is None or self._holders[keeper].thing() is not thing:
            return None
        self._holders[keeper].acted = moment()
        return keeper

    def of_model(self, model: object, origin: object) -> Keeper:
        """`origin` is where it is first called. It follows a model that was called there, and is gone."""
        gone = (key for key, each in self._holders.items() if each.origin is origin and each.thing() is None)
        keeper = next((key for key in gone if key.name == type(model).__name__), None)
        return self._hold(keeper, model, origin, [])

    def of_optimizer(
        self, optimizer: object, origin: object, made: int, parameters: Iterable[object]
    ) -> tuple[Keeper, bool]:
        """Also says whether it follows another: one with its parameters or its origin, idle since it was made."""
        own = {id(each): weakref.ref(each) for each in parameters}
        for keeper, other in self._holders.items():
            if other.acted < made and (other.origin is origin or any(id(each()) in own for each in other.parameters)):
                return self._hold(keeper, optimizer, origin, list(own.values())), True
        return self._hold(None, optimizer, origin, list(own.values())), False

    def _hold(self, keeper: Keeper | None, thing: object, origin: object, parameters: list[weakref.ref[Any]]) -> Keeper:
        keeper = keeper or Keeper(moment(), type(thing).__name__)
        self._holders[keeper] = _Holder(weakref.ref(thing), origin, parameters, moment())
        self._by_id[id(thing)] = keeper
        return keeper


def moment() -> int:
    """A number that is larger each time."""
    return next(_NUMBERS)
