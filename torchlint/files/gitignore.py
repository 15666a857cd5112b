"""What is ignored in a folder: what git says or, where it cannot be asked, what the .gitignore files say."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.files.git import ignored_paths, repository_root

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec lets a pattern match all that is in a folder, where git judges each name by itself. So names and patterns
# both end in a mark that no name holds.
_FILE, _FOLDER, _EITHER = "\0\1", "\0\2", "\0?"
# A line is a pattern, a slash for folders only, and blanks. One that ends in a backslash is void.
_PATTERN = re.compile(r"((?:\\.|[^\\])*?)(/?) *\r?")


@dataclass(frozen=True, slots=True)
class GitIgnores:
    listed: frozenset[Path] | None = None
    """What git ignores, if it could tell."""
    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()
    """Otherwise each file's patterns with its folder, innermost first."""

    @classmethod
    def at(cls, folder: Path, root: Path) -> GitIgnores:
        """Outside a repository, the files up to `root` are read. A folder that is ignored itself starts afresh."""
        if (listed := ignored_paths(folder)) is not None:
            return cls(listed)
        ignores, top = cls(), repository_root(folder) or root
        for step in (*(above for above in reversed(folder.parents) if above.is_relative_to(top)), folder):
            ignores = (cls() if ignores.cover(step, is_folder=True) else ignores)._with_files(step, _marks(step))
        return ignores

    def within(self, folder: Path, names: Container[str]) -> GitIgnores:
        """The patterns that hold in a subfolder, given the names in it. Another repository starts afresh."""
        if ".git" in names:
            return self.at(folder, folder)
        return self._with_files(folder, names) if self.listed is None else self

    def cover(self, path: Path, is_folder: bool) -> bool:
        if self.listed is not None:
            return path in self.listed
        for folder, spec in self.specs:
            verdict = spec.check_file(path.relative_to(folder).as_posix() + (_FOLDER if is_folder else _FILE)).include
            if verdict is not None:
                return verdict
        return False

    def _with_files(self, folder: Path, names: Container[str]) -> GitIgnores:
        specs = _read(folder, folder / ".git" / "info" / "exclude") if ".git" in names else self.specs
        return GitIgnores(specs=_read(folder, folder / ".gitignore") + specs if ".gitignore" in names else specs)


def is_ignored(file: Path, root: Path) -> bool:
    """Whether a search of the file's repository, or else of `root`, would ignore it or a folder above it."""
    top = repository_root(file.parent) or root
    ignores = GitIgnores.at(top, top)
    for folder in reversed(file.parents):
        if not top.is_relative_to(folder):
            if ignores.cover(folder, is_folder=True):
                return True
            ignores = ignores.within(folder, _marks(folder))
    return file.is_relative_to(top) and ignores.cover(file, is_folder=False)


def _marks(folder: Path) -> list[str]:
    return [name for name in (".git", ".gitignore") if os.path.exists(folder / name)]


def _read(folder: Path, path: Path) -> tuple[tuple[Path, GitIgnoreSpec], ...]:
    try:
        text = os.fsdecode(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError:
        return ()
    patterns = (_PATTERN.fullmatch(line) for line in text.split("\n") if line.strip() and not line.startswith("#"))
    lines = [_marked(*pattern.groups()) for pattern in patterns if pattern]
    if not lines:
        return ()
    spec = _compile(lines) or _compile([line for line in lines if _compile([line])])
    return ((folder, spec),) if spec else ()


def _marked(pattern: str, slash: str) -> str:
    return pattern + "/*" * pattern.endswith("/**") + (_FOLDER if slash else _EITHER)


def _compile(lines: list[str]) -> GitIgnoreSpec | None:
    """None if a pattern cannot be read. Git passes over such a line."""
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return None
