"""The settings, excludes and baseline that hold for an open document: those that the command would use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pygls.uris import to_fs_path

from torchlint.driver.baseline import Baseline, open_baseline
from torchlint.driver.jobs import Job
from torchlint.errors import UsageError
from torchlint.files.code import Code
from torchlint.files.discovery import is_excluded
from torchlint.server.documents import OpenDocument
from torchlint.settings import Resolver, Settings

# Where "go to definition" leads, outside of any project.
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


@dataclass(frozen=True, slots=True)
class Plan:
    job: Job | None
    """None for a document that is excluded."""
    problem: str = ""
    """Why the job lacks the project's settings or its baseline."""
    cwd: Path | None = None
    """What stands for the command's working directory."""
    root: Path | None = None
    """That of the project. None for a document that is read alone."""


class Projects:
    """Settings are read for each job, so they are current even in an editor that watches no files."""

    def __init__(self) -> None:
        self._baselines: dict[Path, tuple[object, Baseline]] = {}

    def plan(self, document: OpenDocument, folders: Sequence[str]) -> Plan:
        """`folders` are the URIs of the workspace, which stand for the command's working directory."""
        path = _path(document.uri)
        resolver = Resolver(_working_folder(path, folders))
        filename = str(path or "")
        try:
            if path and (not _LIBRARY_FOLDERS.isdisjoint(path.parts) or is_excluded(path, resolver)):
                return Plan(None)
            settings = _settings(resolver, path)
            root = resolver.project_of(path) if path else None
        except UsageError as error:
            defaults = _settings(Resolver(resolver.cwd, isolated=True), path)
            return Plan(Job(filename, document.code, defaults), f"{error} The default settings hold for now.")
        try:
            recorded = self._baseline(settings.baseline, resolver).recorded(path) if path and settings.baseline else ()
        except UsageError as error:
            return Plan(Job(filename, document.code, settings), str(error), resolver.cwd, root)
        return Plan(Job(filename, document.code, settings, recorded=recorded), "", resolver.cwd, root)

    def _baseline(self, path: Path, resolver: Resolver) -> Baseline:
        """A baseline can be large, so it is read again only when it has changed."""
        stamp = _stamp(path)
        if path not in self._baselines or self._baselines[path][0] != stamp:
            self._baselines[path] = stamp, open_baseline(path, resolver)
        return self._baselines[path][1]


def unsaved(documents: Iterable[OpenDocument]) -> dict[Path, Code]:
    return {path: document.code for document in documents if (path := _path(document.uri))}


def _path(uri: str) -> Path | None:
    """None for a buffer that is no file, such as `untitled:Untitled-1`."""
    name = to_fs_path(uri)
    return Path(os.path.abspath(name)) if name and not name.endswith("/") else None


def _working_folder(path: Path | None, folders: Sequence[str]) -> Path:
    roots = [root for folder in folders if (root := _path(folder.rstrip("/")))]
    if path is None:
        return roots[0] if roots else Path.cwd()
    return max(filter(path.is_relative_to, roots), default=path.parent)


def _settings(resolver: Resolver, path: Path | None) -> Settings:
    return resolver.for_file(path) if path else resolver.for_folder(resolver.cwd)


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
