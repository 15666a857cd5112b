"""Finds, explains and fixes the Python that keeps a PyTorch GPU waiting."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchlint.api import fix_source, lint_source

__all__ = ["fix_source", "lint_source"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Importing the package must not import libcst: a run that the cache answers never needs it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from torchlint import api

    return getattr(api, name)
