"""Fixes as a unified diff."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import unified_diff

from torchlint.source.code import Code

# `patch` and `git apply` end a line at a line feed and nowhere else.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def diff_lines(name: str, old: Code, new: Code) -> Iterator[str]:
    """Each line ends in a line feed. A notebook has one diff for each cell that changes."""
    for number, (before, after) in enumerate(zip(old.cells, new.cells, strict=True), 1):
        label = f"{name}:cell {number}" if old.is_notebook else name
        # A tab is how `patch` knows where a name with a space ends.
        label += "\t" * (" " in name)
        for line in unified_diff(_LINE.findall(before), _LINE.findall(after), label, label):
            if line.endswith("\n"):
                yield line
            else:
                yield line + "\n"
                if not old.is_notebook:
                    yield "\\ No newline at end of file\n"
