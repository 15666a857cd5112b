"""Finds, explains and fixes the Python that keeps a PyTorch GPU waiting."""

# Not from `typing`: under `python -m`, an import here could find a module of the user's in the working directory.
TYPE_CHECKING = False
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
