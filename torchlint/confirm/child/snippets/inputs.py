"""Makes up each value that a snippet reaches for, when it does. Two runs get equal values for the same name."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch

from .guesses import EXTENT, Guess, guesses
from .job import Hint, Sort

_DEEPEST_LIST = 4
_LOG_METHODS = (".debug", ".info", ".warning", ".error", ".critical")


class Name(NamedTuple):
    path: str
    """What hints and guesses go by: `layers[]()`."""
    key: str
    """Which one of those it is: `layers[2](5)`."""

    def extended(self, path: str, key: str | None = None) -> Name:
        return Name(self.path + path, self.key + (path if key is None else key))


class Inputs:
    def __init__(
        self,
        hints: Mapping[str, Hint],
        choices: Mapping[str, int],
        device: torch.device,
        untraced: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`choices` says which guess a path takes, where it is not the first."""
        self._hints, self._choices, self._device, self._untraced = hints, choices, device, untraced
        self.options: dict[str, list[Guess]] = {}
        """The guesses for each path that was reached, in the order of reaching."""
        self.values: dict[tuple[str, int], Any] = {}
        """By key and generation."""
        self.observe: Callable[[str, Any], None] = lambda label, value: None
        """Told of each value that leaves the snippet through a stand-in."""
        self._computed: set[str] = set()
        self.rewind()

    def rewind(self) -> None:
        """Serve the same values again."""
        self._renewals: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()

    def renew(self, key: str) -> None:
        """From now on this name, and all that is reached through it, holds another value."""
        self._renewals[key] += 1

    def get(self, name: Name) -> Any:
        slot = self._slot(name.key)
        if slot not in self.values:
            with self._untraced():
                self.values[slot] = self._make(name, zlib.crc32(repr(slot).encode()))
        return self.values[slot]

    def put(self, name: Name, value: Any) -> None:
        self.values[self._slot(name.key)] = value

    def result(self, name: Name, arguments: list[Any]) -> Any:
        """What a call gives. One that makes a device tensor from another must have cost an op, and gets that one."""
        self._calls[name.key] += 1
        made = self.get(name.extended("()", f"({self._calls[name.key]})"))
        if _is_on_device(made) and any(map(_is_on_device, arguments)):
            self._computed.add(name.path + "()")
            return made.clone()
        return made

    def assumptions(self) -> tuple[str, ...]:
        chosen = ((path, self._guess(path).describe(self._hint(path).on_host)) for path in self.options)
        return tuple(f"`{path}` is {what}{', at one op' * (path in self._computed)}" for path, what in chosen if what)

    def _slot(self, key: str) -> tuple[str, int]:
        renewals = self._renewals.items()
        return key, sum(n for root, n in renewals if key.startswith(root) and key[len(root) : len(root) + 1] in ".[(")

    def _hint(self, path: str) -> Hint:
        return self._hints.get(path) or Hint()

    def _guess(self, path: str) -> Guess:
        if path not in self.options:
            self.options[path] = guesses(self._hint(path))
        return self.options[path][self._choices.get(path, 0)]

    def _make(self, name: Name, seed: int) -> Any:
        guess, hint = self._guess(name.path), self._hint(name.path)
        device = torch.device("cpu") if hint.on_host else self._device
        match guess:
            case Guess(Sort.TENSOR):
                tensor = _random(guess, seed).to(device)
                if "grad" in hint.attributes:
                    tensor.grad = _random(guess, seed + 1).to(device)
                    return tensor
                # Not a leaf, so that it may be edited in place, as a model's output may.
                return tensor.requires_grad_().clone() if hint.needs_grad and tensor.is_floating_point() else tensor
            case Guess(Sort.ARRAY):
                return _random(guess, seed).numpy()
            case Guess(Sort.LIST, int(length)) if name.path.count("[]") < _DEEPEST_LIST:
                return [self.get(name.extended("[]", f"[{index}]")) for index in range(length)]
            case Guess(Sort.DEVICE):
                return device
            case Guess(Sort.STAND_IN | Sort.LIST):
                return StandIn(self, name)
        return guess.value


def _is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cuda


def _random(guess: Guess, seed: int) -> torch.Tensor:
    """Values that are fit to be indices, probabilities, and the arguments of `log`."""
    dtype = getattr(torch, guess.dtype)
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        uniform = torch.rand(guess.shape, generator=torch.Generator().manual_seed(seed))
        if dtype is torch.bool:
            return uniform > 0.3
        return (uniform * 0.9 + 0.05 if dtype.is_floating_point else uniform * (EXTENT - 1) + 1).to(dtype)


class StandIn:
    """Takes the place of an object or a function of the program. It does nothing, and all that it gives is an input."""

    __slots__ = ("_inputs", "_name")
    _inputs: Inputs
    _name: Name

    def __init__(self, inputs: Inputs, name: Name) -> None:
        object.__setattr__(self, "_inputs", inputs)
        object.__setattr__(self, "_name", name)

    def __getattr__(self, attribute: str) -> Any:
        # torch and NumPy look for their protocols on every argument.
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return self._inputs.get(self._name.extended(f".{attribute}"))

    def __setattr__(self, attribute: str, value: Any) -> None:
        self._store(self._name.extended(f".{attribute}"), value)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int) and key >= EXTENT:
            raise IndexError(key)
        return self._inputs.get(self._member(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._store(self._member(key), value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._name.path.endswith(_LOG_METHODS) and args and isinstance(args[0], str) and "%" in args[0]:
            # A logger formats its own arguments.
            str(args[1:])
        self._inputs.observe(f"what `{self._name.path}` is given", (args, kwargs))
        return self._inputs.result(self._name, [*args, *kwargs.values()])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(EXTENT))

    def __next__(self) -> Any:
        return self._inputs.result(self._name, [])

    def __len__(self) -> int:
        return EXTENT

    def __contains__(self, value: object) -> bool:
        return True

    def __instancecheck__(self, value: object) -> bool:
        return True

    def __enter__(self) -> StandIn:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __repr__(self) -> str:
        return self._name.key

    def _member(self, key: Any) -> Name:
        if isinstance(key, str):
            return self._name.extended(f"[{key!r}]")
        return self._name.extended("[]", f"[{key}]" if isinstance(key, int) else "[]")

    def _store(self, name: Name, value: Any) -> None:
        self._inputs.observe(f"`{name.path}`", value)
        self._inputs.put(name, value)
