"""The .gitignore files that hold in a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@dataclass(frozen=True, slots=True)
class GitIgnores:
    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()
    """Each file's patterns with its folder, innermost first."""

    @classmethod
    def above(cls, folder: Path, root: Path) -> GitIgnores:
        """Those of the folders above, up to the repository's top or else to `root`. None if they ignore this folder."""
        top = next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), root)
        ignores = cls()
        for above in reversed(folder.parents):
            if above.is_relative_to(top):
                ignores = ignores.within(
                    above, [name for name in (".git", ".gitignore") if os.path.exists(above / name)]
                )
        return cls() if ignores.cover(folder, is_folder=True) else ignores

    def within(self, folder: Path, names: Container[str]) -> GitIgnores:
        """These with the folder's own, given the names in it. Another repository starts afresh."""
        specs = self.specs
        if ".git" in names:
            specs = _read(folder, folder / ".git" / "info" / "exclude")
        if ".gitignore" in names:
            specs = _read(folder, folder / ".gitignore") + specs
        return GitIgnores(specs)

    def cover(self, path: Path, is_folder: bool) -> bool:
        for folder, spec in self.specs:
            verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return False


def _read(folder: Path, path: Path) -> tuple[tuple[Path, GitIgnoreSpec], ...]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError:
        return ()
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if not lines:
        return ()
    spec = _compile(lines) or _compile([line for line in lines if _compile([line])])
    return ((folder, spec),) if spec else ()


def _compile(lines: list[str]) -> GitIgnoreSpec | None:
    """None if a pattern cannot be read. Git passes over such a line."""
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return None
