"""The files of a project as they are now: what each holds, by its digest and its outline or its facts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torchlint.driver.cache import Cache, digest, digest_of_code, digest_of_settings
from torchlint.errors import UsageError
from torchlint.files.code import Code, Unreadable, with_line_feeds
from torchlint.files.discovery import SUFFIXES, is_excluded, project_files
from torchlint.files.documents import decode_document, read_file
from torchlint.files.yaml_data import MAX_BYTES
from torchlint.project.configs import Config, read_config
from torchlint.project.outline import Outline, outline
from torchlint.settings import Resolver, Settings


class Member(NamedTuple):
    path: Path
    settings: Settings
    digest: str
    """Of its content and its settings."""
    outline: Outline


class Members:
    """A file that cannot be read, or whose settings cannot, is left out. It is reported only where it is named."""

    def __init__(self, root: Path, cache: Cache | None) -> None:
        self._root, self._cache = root, cache
        self._unsaved: Mapping[Path, Code] = {}
        self._contents: dict[Path, tuple[object, bytes]] = {}
        """The digest of each file, with its status when it was read. Only this process's own reading is trusted."""
        self._outlines: dict[str, Outline] | None = None
        self.is_whole = True
        """Whether the last search left no code out."""
        self._configs: dict[str, Config] | None = None
        self.configs: dict[str, Config] = {}
        """The YAML configs that the last search found to say something, by their names."""
        self.configs_digest = b""

    def name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def now(self, resolver: Resolver, unsaved: Mapping[Path, Code]) -> dict[str, Member]:
        """By their names. Raises `TooLarge`."""
        self._unsaved, slot = unsaved, f"outlines {self._root}"
        self.configs, self.configs_digest = {}, b""
        paths, configs = project_files(self._root, resolver)
        self._read_configs(configs)
        paths += sorted(path for path in unsaved if self._is_new(path, resolver))
        if self._outlines is None:
            stored = self._cache and self._cache.load(slot, b"")
            self._outlines = {content: Outline(*row) for content, row in (stored or {}).items()}
        members, outlines, self.is_whole = {}, {}, True
        for path in paths:
            try:
                settings, content = resolver.for_file(path), self._content(path)
                found = self._outlines.get(content.hex()) or _outline(self.code(path))
            except (Unreadable, UsageError, OSError):
                self.is_whole = False
                continue
            outlines[content.hex()] = found
            whole = digest(content, digest_of_settings(settings, str(path))).hex()
            members[self.name(path)] = Member(path, settings, whole, found)
        if self._cache and outlines.keys() != self._outlines.keys():
            self._cache.store(slot, b"", outlines)
        self._outlines = outlines
        return members

    def code(self, path: Path) -> Code:
        """Raises `Unreadable`."""
        return self._unsaved.get(path) or decode_document(path, read_file(path)).code

    def _read_configs(self, paths: Sequence[Path]) -> None:
        slot, by_content, digests = f"configs {self._root}", {}, []
        if self._configs is None:
            stored = self._cache and self._cache.load(slot, b"")
            self._configs = {content: Config.from_json(row) for content, row in (stored or {}).items()}
        for path in paths:
            with suppress(Unreadable, OSError):
                if os.stat(path).st_size > MAX_BYTES:
                    continue
                name, folder = self.name(path), path.parent.name
                content = digest(os.fsencode(name), self._content(path)).hex()
                config = by_content[content] = self._configs.get(content) or read_config(read_file(path), folder)
                if config.targets or config.values:
                    self.configs[name] = config
                    digests.append(content)
        if self._cache and by_content.keys() != self._configs.keys():
            self._cache.store(slot, b"", by_content)
        self._configs, self.configs_digest = by_content, digest(*map(str.encode, digests))

    def _is_new(self, path: Path, resolver: Resolver) -> bool:
        """Whether it is a file that a search would find once it was saved."""
        if path.suffix not in SUFFIXES or not path.is_relative_to(self._root) or path.exists():
            return False
        with suppress(UsageError):
            return not is_excluded(path, resolver)
        return False

    def _content(self, path: Path) -> bytes:
        if path in self._unsaved:
            return digest_of_code(self._unsaved[path])
        status = os.stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if path not in self._contents or self._contents[path][0] != stamp:
            self._contents[path] = stamp, digest(path.suffix.encode(), read_file(path))
        return self._contents[path][1]


def _outline(code: Code) -> Outline:
    return outline(with_line_feeds("\n".join(code.cells)))
