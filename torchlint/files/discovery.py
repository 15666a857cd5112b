"""Finding the files under the paths that a user names."""

from __future__ import annotations

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.errors import UsageError, suggestion
from torchlint.files.gitignore import GitIgnores
from torchlint.settings import Resolver, Settings
from torchlint.settings.resolver import marked_root

SUFFIXES = (".py", ".ipynb")
TRACE_SUFFIXES = (".json", ".json.gz")
CONFIG_SUFFIXES = (".yaml", ".yml")
_SKIPPED_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".bzr", ".ipynb_checkpoints", "__pycache__", "node_modules"),
        *(".venv", "venv", ".tox", ".nox", ".pixi", ".direnv", ".eggs", "__pypackages__", "site-packages"),
        *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".torchlint_cache", "_build", "dist"),
    }
)
# What marks a virtual or conda environment of any name.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
MAX_PROJECT_FILES = 10_000
MAX_CONFIGS_IN_FOLDER = 1_000
"""A folder with more YAML files holds a data set."""
_SHEBANG = re.compile(rb"#!.*\b(?:python|pypy|uv run)")
_LONGEST_SHEBANG = 256


class TooLarge(Exception):
    """A folder is past the limit of a project."""


class FoundFiles(NamedTuple):
    code: list[Path]
    configs: list[Path]


def is_trace_name(path: str | Path) -> bool:
    return str(path).lower().endswith(TRACE_SUFFIXES) and not os.path.isdir(path)


def find_files(names: Iterable[str | Path], resolver: Resolver) -> list[Path]:
    """Absolute paths in order, each file once. A folder that cannot be listed is among them, to be reported.

    A file that is named is taken whatever its suffix, and though it is excluded, unless `force-exclude` is set.
    """
    found: list[Path] = []
    for name in names:
        path = absolute(name, resolver.cwd)
        if not os.path.lexists(path):
            raise _missing(name, path)
        is_folder = os.path.isdir(path)
        if not is_force_excluded(path, resolver):
            found += _walk(path, resolver, SUFFIXES) if is_folder else [path]
    # Two names for one file would be fixed twice. The name that goes through no link wins.
    by_target: dict[str, Path] = {}
    real_folder = cache(os.path.realpath)
    for path in sorted(found):
        folder, name = os.path.split(path)
        target = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
        if target not in by_target or target == str(path):
            by_target[target] = path
    return sorted(by_target.values())


def project_files(root: Path, resolver: Resolver) -> FoundFiles:
    """What a search of the root finds, in order. It gives up at the limit, so that a home folder is not crawled."""
    code, configs = [], defaultdict(list)
    for path in _walk(root, resolver, SUFFIXES + CONFIG_SUFFIXES, is_for_facts=True):
        if not path.name.endswith(CONFIG_SUFFIXES):
            code.append(path)
        # Hidden files and folders are those of other tools, such as CI, or the records of past runs.
        elif not any(part.startswith(".") for part in path.parts[len(root.parts) :]):
            configs[path.parent].append(path)
        if len(code) > MAX_PROJECT_FILES:
            raise TooLarge(f"more than {MAX_PROJECT_FILES:,} Python files")
    kept = (path for paths in configs.values() if len(paths) <= MAX_CONFIGS_IN_FOLDER for path in paths)
    return FoundFiles(sorted(code, key=str), sorted(kept, key=str))


def absolute(name: str | Path, cwd: Path) -> Path:
    path = cwd / name
    # `link/..` is not the folder that holds the link.
    return Path(os.path.realpath(path.parent), path.name) if ".." in path.parent.parts else Path(os.path.abspath(path))


def is_excluded(path: Path, resolver: Resolver) -> bool:
    """Whether a search of the whole project would skip this absolute path, .gitignore aside."""
    top = _nearest_readable(path, resolver).root
    # A project inside another, such as a vendored one, can be excluded by that.
    while not os.path.exists(top / ".git") and top.parent != top and (outer := marked_root(top.parent)):
        top = outer
    # From the top down, as a search goes, so that no settings are read inside a folder that is excluded.
    steps = (step for step in (*reversed(path.parents), path) if not top.is_relative_to(step))
    return any(step.name in _SKIPPED_FOLDERS or _excludes(resolver.for_file(step), step) for step in steps)


def is_force_excluded(path: Path, resolver: Resolver) -> bool:
    """Whether this absolute path is skipped though it is named. If it is not, its settings must be good."""
    if _nearest_readable(path, resolver).force_exclude and is_excluded(path, resolver):
        return True
    resolver.for_folder(path if os.path.isdir(path) else path.parent)
    return False


def _nearest_readable(path: Path, resolver: Resolver) -> Settings:
    """The path's settings or, if those are bad, the next good ones above. A template's pyproject.toml is no TOML."""
    folders = [path, *path.parents] if os.path.isdir(path) else list(path.parents)
    for folder in folders[:-1]:
        with suppress(UsageError):
            return resolver.for_folder(folder)
    return resolver.for_folder(folders[-1])


def _excludes(settings: Settings, path: Path) -> bool:
    return any(globs.matches(path) for globs in settings.exclude)


def _walk(top: Path, resolver: Resolver, suffixes: tuple[str, ...], is_for_facts: bool = False) -> Iterator[Path]:
    """Links to folders are not followed, so there is no loop to fall into.

    In a search for a project's facts, a folder with bad settings is treated like one that cannot be listed.
    """
    pending = [(top, GitIgnores.at(top, resolver.for_folder(top).root))]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            yield folder
            continue
        found = [(name, entry) for name, entry in entries.items() if _is_searched(entry, suffixes)]
        if not found:
            continue
        if folder != top:
            if any(mark in entries for mark in _ENVIRONMENT_MARKS):
                continue
            ignores = ignores.within(folder, entries)
        try:
            settings = resolver.for_folder(folder)
        except UsageError:
            if not is_for_facts:
                raise
            yield folder
            continue
        for name, entry in found:
            path, is_folder = folder / name, entry.is_dir(follow_symlinks=False)
            if ignores.cover(path, is_folder) or _excludes(settings, path):
                continue
            if is_folder:
                pending.append((path, ignores))
            elif name.endswith(suffixes) or _has_python_shebang(path):
                yield path


def _is_searched(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    """A broken link counts, to be reported. A pipe or a device, whose reading would block, does not."""
    if entry.is_dir(follow_symlinks=False):
        return entry.name not in _SKIPPED_FOLDERS
    if entry.name.endswith(suffixes):
        return os.path.isfile(entry) or not os.path.exists(entry)
    return "." not in entry.name and os.path.isfile(entry)


def _has_python_shebang(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as stream:
            return _SHEBANG.match(stream.read(_LONGEST_SHEBANG).removeprefix(codecs.BOM_UTF8)) is not None
    except OSError:
        return False


def _missing(name: str | Path, path: Path) -> UsageError:
    try:
        os.lstat(path)
    except PermissionError:
        return UsageError(f"{name}: Permission denied.")
    except (OSError, ValueError):
        pass
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and os.path.isdir(path.parent) else []
    hint = suggestion(path.name, neighbours)
    return UsageError(f"{name}: No such file or directory.{hint}")
