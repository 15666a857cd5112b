"""Which functions a pattern of the `hot` or `cold` setting names."""

from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import PurePosixPath


def module_of(filename: str) -> tuple[str, ...]:
    """The parts of a file's dotted name. `filename` is relative to the root, with forward slashes."""
    file = PurePosixPath(filename)
    return (*file.parent.parts, *([] if file.stem in ("", "__init__") else [file.stem]))


def names_function(pattern: str, module: tuple[str, ...], path: tuple[str, ...], title: str) -> bool:
    """Whether the pattern matches a function's name, its `Class.name`, or the end of its dotted path.

    `path` leads from the module to the function, and `title` is its `Class.name` if it is a method, or else its name.
    A `*` crosses dots, so `log_*` and `*.update` are not held against modules: they would take far more than they say.
    """
    if fnmatchcase(title.rpartition(".")[2], pattern) or fnmatchcase(title, pattern):
        return True
    parts = (*module, *path)
    is_dotted = pattern.count(".") >= (2 if pattern.startswith("*") else 1)
    return is_dotted and any(fnmatchcase(".".join(parts[start:]), pattern) for start in range(len(parts) - 1))
