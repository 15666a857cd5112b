"""One run of one variant of a snippet."""

from __future__ import annotations

import contextlib
import marshal
import random
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from . import libraries
from .comparison import snapshot
from .inputs import Inputs, Name
from .job import INPUT, RETURN, SKIP, Snippet, Variant


class _Return(BaseException):
    """Not an `Exception`, so that the snippet's own handlers let it pass."""


class _Namespace(dict[str, Any]):
    """A name that the snippet has not bound is a safe import, a safe builtin, or else an input."""

    def __init__(self, imports: dict[str, str], inputs: Inputs) -> None:
        self._imports, self._inputs = imports, inputs

    def __missing__(self, name: str) -> Any:
        if libraries.is_library(self._imports.get(name, "")):
            return libraries.resolve(self._imports[name], self.input)
        if name in libraries.BUILTINS and name not in self._imports:
            return libraries.BUILTINS[name]
        return self.input(name)

    def input(self, path: str) -> Any:
        return self._inputs.get(Name(path, path))


class Harness:
    def __init__(
        self,
        snippet: Snippet,
        variant: Variant,
        inputs: Inputs,
        device: torch.device,
        untraced: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._snippet, self._imports, self._device, self._untraced = snippet, variant.imports, device, untraced
        self.code = marshal.loads(variant.code)
        self.inputs = inputs
        self.seen: dict[tuple[str, int], Any] = {}
        """Each value that the rest of the program would have seen, by its label and its turn."""
        self._turns: Counter[str] = Counter()

    def run(self) -> None:
        """Run, and take a snapshot of all that comes out."""
        _seed()
        self._execute(self._observe)
        for (key, generation), value in list(self.inputs.values.items()):
            with self._untraced():
                self.seen[f"`{key}`", -1 - generation] = snapshot(value)

    def replay(self) -> None:
        """Run again on the inputs of `run`, with as little else as can be."""
        self.inputs.rewind()
        self._execute(lambda label, value: None)

    def _execute(self, observe: Callable[[str, Any], None]) -> None:
        for _ in range(self._snippet.calls):
            self._call(observe)
            for name in self._snippet.parameters:
                self.inputs.renew(name)

    def _call(self, observe: Callable[[str, Any], None]) -> None:
        names = _Namespace(self._imports, self.inputs)

        def skip(label: str, reads: tuple[str, ...], writes: tuple[str, ...]) -> None:
            for name in filter(names.__contains__, reads):
                observe(f"`{name}` as `{label}` sees it", names[name])
            for name in writes:
                names.pop(name, None)
                self.inputs.renew(name)

        # C code, such as NumPy's printing, imports through the builtins of the running frame.
        names.update({"__builtins__": {"__import__": __import__}, SKIP: skip, INPUT: names.input, RETURN: _Return})
        self.inputs.observe = observe
        default_device = self._device if self._snippet.default_device else contextlib.nullcontext()
        try:
            with default_device, torch.set_grad_enabled(not self._snippet.no_grad):
                exec(self.code, names)
        except _Return as returned:
            observe("the returned value", returned.args)

    def _observe(self, label: str, value: Any) -> None:
        """Taking the snapshot also tells the tracer that the value was read."""
        self._turns[label] += 1
        with self._untraced():
            self.seen[label, self._turns[label]] = snapshot(value)


def _seed() -> None:
    random.seed(0)
    torch.default_generator.manual_seed(0)
    torch.cuda.manual_seed(0)
    with contextlib.suppress(ImportError):
        import numpy

        numpy.random.seed(0)
