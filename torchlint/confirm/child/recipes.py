"""Finds what a line makes again just as it did before: constants, modules and state dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ...evidence.counts import Counts
from ...knowledge import ops
from . import notes
from .operators import Operator, tensors_in
from .patching import Wrapper, around

_MOST_RECIPES = 100_000


class Recipes:
    def __init__(self, counts: Callable[[], Counts]) -> None:
        self._seen: set[Hashable] = set()
        for name, describe in (("__init__", type), ("state_dict", id)):
            self._watch(name, describe, counts)

    def follow(
        self,
        operator: Operator,
        inputs: list[torch.Tensor],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        result: Any,
        counts: Counts,
    ) -> None:
        sources = [(found := notes.peek(tensor)) and found.recipe for tensor in inputs]
        recipe = None
        if None not in sources and operator.name not in ops.RANDOM:
            recipe = hash((operator.name, *sources, repr(list(map(_plain, (*args, *kwargs.values()))))))
            self._made(recipe, counts)
        for tensor in tensors_in(result):
            notes.note(tensor).recipe = recipe

    def _made(self, what: Hashable, counts: Counts) -> None:
        counts.rebuilds += (id(counts), what) in self._seen
        if len(self._seen) < _MOST_RECIPES:
            self._seen.add((id(counts), what))

    def _watch(self, name: str, describe: Callable[[object], Hashable], counts: Callable[[], Counts]) -> None:
        @around(torch.nn.Module, name)
        def observed(original: Wrapper, module: object, /, *args: Any, **kwargs: Any) -> Any:
            # `state_dict` calls itself for each submodule.
            if "destination" not in kwargs:
                self._made(describe(module), counts())
            return original(module, *args, **kwargs)


def _plain(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.storage_offset()
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value
