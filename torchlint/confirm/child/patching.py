"""Wraps a function of torch in place."""

from __future__ import annotations

import functools
from collections.abc import Callable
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
