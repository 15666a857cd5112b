"""Path patterns, with ruff's meaning: `*` crosses folders, and a pattern without a slash matches at any depth."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import translate
from functools import cached_property
from pathlib import Path

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


@dataclass(frozen=True)
class Globs:
    patterns: tuple[str, ...]
    base: Path
    """The folder that the patterns are relative to."""

    def matches(self, path: Path) -> bool:
        """Whether an absolute path, or a folder that holds it below the base, matches."""
        whole = path.as_posix()
        base = self.base.as_posix().rstrip("/") + "/"
        parts = whole.removeprefix(base).split("/") if whole.startswith(base) else [path.name]
        if any(map(self._regex.match, parts)):
            return True
        if whole.startswith(base) and any(self._regex.match("./" + folder) for folder in _prefixes(parts)):
            return True
        return any(map(self._absolute_regex.match, _prefixes(whole.split("/"))))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """Matches a bare name, or a relative path that starts with `./`."""
        globs = [glob for glob in self._globs if not _leaves_base(glob)]
        names = [glob for glob in globs if "/" not in glob]
        return _compile([*names, *(f"./{glob.removeprefix('./')}" for glob in globs)])

    @cached_property
    def _absolute_regex(self) -> re.Pattern[str]:
        return _compile(
            Path(os.path.abspath(self.base / glob)).as_posix() for glob in self._globs if _leaves_base(glob)
        )

    @cached_property
    def _globs(self) -> list[str]:
        return [glob for pattern in self.patterns for glob in _spellings(pattern.replace(os.sep, "/").rstrip("/"))]


def split_patterns(text: str) -> list[str]:
    """The patterns in a list with commas. A comma in braces belongs to its pattern."""
    return [pattern for pattern in re.split(r",(?![^{}]*\})", text) if pattern]


def _leaves_base(glob: str) -> bool:
    return os.path.isabs(glob) or glob.startswith("../")


def _prefixes(parts: list[str]) -> Iterator[str]:
    return ("/".join(parts[:count]) for count in range(1, len(parts) + 1))


def _spellings(pattern: str) -> list[str]:
    """The pattern as plain fnmatch patterns: `{a,b}` is spelled out, and `**/` may stand for no folder."""
    if braces := _BRACES.search(pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [glob for choice in braces[1].split(",") for glob in _spellings(before + choice + after)]
    before, stars, after = pattern.partition("**/")
    return [before + middle + rest for rest in _spellings(after) for middle in ("", "*/")] if stars else [pattern]


def _compile(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")
