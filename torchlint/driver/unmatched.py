"""Finds the patterns of the `hot` and `cold` settings that name no function, without the parser or the cache."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from torchlint.errors import UsageError
from torchlint.files.code import Unreadable, with_line_feeds
from torchlint.files.discovery import TooLarge, project_files
from torchlint.files.documents import decode_document, read_file
from torchlint.files.lexing import logical_lines, without_prose
from torchlint.settings import Resolver, Settings
from torchlint.settings.function_patterns import module_of, names_function

_START = re.compile(r"([ \t]*)(?:(?:async\s+)?(def|class)\s+(\w+)|\S)")
_WILDCARD_SET = re.compile(r"\[.*\]")


def unmatched_patterns(paths: Sequence[Path], resolver: Resolver, read: Callable[[Path], bytes]) -> list[str]:
    """A sentence for each pattern in the settings of these files that matches in no file of their projects.

    `read` gives the content of the named files. Nothing is reported where a project is too large to search.
    """
    by_folder = {path.parent: path for path in paths if _patterns(resolver.for_file(path))}
    left = {pattern for path in by_folder.values() for pattern in _patterns(resolver.for_file(path))}
    roots = {resolver.project_of(path) or resolver.for_file(path).root for path in by_folder.values()}
    # Settings from the command line hold for all the projects under the working directory.
    if left & _patterns(resolver.for_folder(resolver.cwd)) and any(root.is_relative_to(resolver.cwd) for root in roots):
        roots.add(resolver.cwd)
    for path in paths:
        left -= _matched_in(path, left, resolver, read)
    for root in sorted(roots):
        try:
            others = set(project_files(root, resolver).code).difference(paths) if left else ()
        except TooLarge:
            return []
        for path in others:
            left -= _matched_in(path, left, resolver, read_file)
    return [f'warning: the `{key}` pattern "{glob}" matches no function in the project.' for key, glob in sorted(left)]


def _patterns(settings: Settings) -> set[tuple[str, str]]:
    """Each pattern, after the key of its setting."""
    return {("hot", glob) for glob in settings.options.hot} | {("cold", glob) for glob in settings.options.cold}


def _matched_in(
    file: Path, patterns: set[tuple[str, str]], resolver: Resolver, read: Callable[[Path], bytes]
) -> set[tuple[str, str]]:
    if not patterns:
        return set()
    try:
        settings = resolver.for_file(file)
        text = with_line_feeds("\n".join(decode_document(file, read(file)).code.cells))
    except (Unreadable, UsageError, OSError):
        return set()
    name = settings.relative(str(file))
    possible = [(key, glob) for key, glob in patterns & _patterns(settings) if _has_words_of(glob, name + text)]
    functions, module = list(_functions(text)) if possible else [], module_of(name)
    return {(key, glob) for key, glob in possible if any(names_function(glob, module, *each) for each in functions)}


def _has_words_of(glob: str, text: str) -> bool:
    """A cheap test that spares most files the search for their functions."""
    return all(word in text for word in re.findall(r"\w+", _WILDCARD_SET.sub("*", glob)))


def _functions(text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path of each function within its module, and its title."""
    around: list[tuple[int, str, str]] = []
    for _, line in logical_lines(without_prose(text, or_strings=True)):
        if (start := _START.match(line.lstrip("\f"))) is None:
            continue
        indent, keyword, name = len(start[1].expandtabs()), start[2], start[3]
        around = [outer for outer in around if outer[0] < indent]
        if keyword == "def":
            is_method = bool(around) and around[-1][1] == "class"
            yield (*(outer[2] for outer in around), name), f"{around[-1][2]}.{name}" if is_method else name
        if keyword:
            around.append((indent, keyword, name))
