"""Path patterns, with ruff's meaning: `*` crosses folders, and a pattern without a slash matches at any depth."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from pathlib import Path

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
# A leading slash means the base, as in .gitignore. Such a pattern is tried as an absolute path too.
_FROM_BASE = re.compile(r"^\.?/")


@dataclass(frozen=True)
class Globs:
    patterns: tuple[str, ...]
    base: Path
    """The folder that the patterns are relative to."""
    anchor: Path | None = None
    """In a copy of the files, the folder that stands for the root of the file system."""

    def matches(self, path: Path) -> bool:
        """Whether this absolute path itself matches."""
        whole, base = path.as_posix(), self.base.as_posix().rstrip("/") + "/"
        if path != self.base and self._names.match(path.name):
            return True
        return bool((whole.startswith(base) and self._inside.match(whole, len(base))) or self._outside.match(whole))

    def covers(self, path: Path) -> bool:
        """Whether the path matches, or a folder that holds it below the base."""
        folders = (folder for folder in path.parents if not self.base.is_relative_to(folder))
        return self.matches(path) or any(map(self.matches, folders))

    @cached_property
    def _names(self) -> re.Pattern[str]:
        return _compile(glob for glob in self._globs if "/" not in glob)

    @cached_property
    def _inside(self) -> re.Pattern[str]:
        return _compile(_FROM_BASE.sub("", glob) for glob in self._globs if not glob.startswith("../"))

    @cached_property
    def _outside(self) -> re.Pattern[str]:
        paths = (os.path.abspath(self._as_path(glob)) for glob in self._globs if _leaves_base(glob))
        return _compile(path.replace(os.sep, "/") for path in paths)

    def _as_path(self, glob: str) -> Path:
        return self.anchor.joinpath(*Path(glob).parts[1:]) if self.anchor and os.path.isabs(glob) else self.base / glob

    @cached_property
    def _globs(self) -> list[str]:
        return [glob for pattern in self.patterns for glob in _spellings(pattern.replace("\\", "/").rstrip("/"))]


def split_patterns(text: str) -> list[str]:
    """The patterns in a list with commas. A comma in braces belongs to its pattern."""
    return [pattern for pattern in re.split(r",(?![^{}]*\})", text) if pattern]


def _leaves_base(glob: str) -> bool:
    return os.path.isabs(glob) or glob.startswith("../")


def _spellings(pattern: str) -> list[str]:
    """The pattern as plain fnmatch patterns: `{a,b}` is spelled out, and `**/` may stand for no folder."""
    if braces := _BRACES.search(pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [glob for choice in braces[1].split(",") for glob in _spellings(before + choice + after)]
    before, stars, after = pattern.partition("**/")
    return [before + middle + rest for rest in _spellings(after) for middle in ("", "*/")] if stars else [pattern]


def _compile(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")
