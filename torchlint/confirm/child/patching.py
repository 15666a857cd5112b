"""Wraps or replaces a function of torch in place."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

Wrapper = Callable[..., Any]


def around(owner: object, name: str) -> Callable[[Wrapper], Wrapper]:
    """Put the decorated function in place of `owner.name`. It gets the original as its first argument."""

    def patch(wrapper: Wrapper) -> Wrapper:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, patched)
        return wrapper

    return patch


def after(owner: object, name: str, observe: Callable[[], None]) -> None:
    """Call `observe` after each call of `owner.name`, if this torch has it."""

    def observed(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        observe()
        return result

    if hasattr(owner, name):
        around(owner, name)(observed)


def answer(module: object, answers: dict[str, object]) -> None:
    """Make each function that the module has return its answer. One that is a function is called for it."""
    for name, value in answers.items():
        if hasattr(module, name):
            setattr(module, name, _returning(name, value))


def _returning(name: str, value: object) -> Callable[..., Any]:
    """A new function for each name, because dynamo rejects one object that stands under two."""

    def stub(*args: Any, **kwargs: Any) -> Any:
        return value(*args, **kwargs) if isinstance(value, FunctionType) else value

    stub.__name__ = stub.__qualname__ = name
    return stub


class _AfterImport:
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self._name, self._patch = name, patch

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is not None:

            @around(spec.loader, "exec_module")
            def execute(original: Wrapper, module: ModuleType) -> None:
                original(module)
                self._patch(module)

        return spec


def after_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    """Patch a module of a package if the program ever imports it."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, patch))
