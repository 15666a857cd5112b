"""The files of a project as they are now: what each holds, by its digest and its outline or its facts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from torchlint.driver.cache import Cache, digest, digest_of_code, digest_of_settings
from torchlint.errors import UsageError
from torchlint.files.code import Code, Unreadable, with_line_feeds
from torchlint.files.discovery import SUFFIXES, TooLarge, is_excluded, project_files
from torchlint.files.documents import decode_document, read_file
from torchlint.files.yaml_data import MAX_BYTES
from torchlint.project.config_index import ConfigIndex
from torchlint.project.configs import Config, read_config
from torchlint.project.outline import Outline, outline
from torchlint.settings import Resolver, Settings
from torchlint.settings.config_values import ConfigValues

Found = TypeVar("Found")
_WORD = re.compile(r"\w+")


class Member(NamedTuple):
    path: Path
    settings: Settings
    digest: str
    """Of its content and its settings."""
    outline: Outline


class _ByContent(Generic[Found]):
    """What has been worked out from the contents of files. It is kept between searches, and in the cache."""

    def __init__(self, cache: Cache | None, slot: str, from_json: Callable[[Any], Found], key: bytes = b"") -> None:
        self._cache, self._slot, self._key = cache, slot, key
        stored = cache and cache.load(slot, key)
        self._known = {content: from_json(row) for content, row in (stored or {}).items()}
        self._used: dict[str, Found] = {}

    def get(self, content: bytes, work_out: Callable[[Path], Found], path: Path) -> Found:
        key = content.hex()
        found = self._used[key] = self._known[key] if key in self._known else work_out(path)
        return found

    def end_search(self) -> None:
        """Keeps only what this search asked for."""
        if self._cache and self._used.keys() != self._known.keys():
            self._cache.store(self._slot, self._key, self._used)
        self._known, self._used = self._used, {}


class Members:
    """A file that cannot be read, or whose settings cannot, is left out. It is reported only where it is named."""

    def __init__(self, root: Path, cache: Cache | None) -> None:
        self._root, self._cache = root, cache
        self._unsaved: Mapping[Path, Code] = {}
        self._contents: dict[Path, tuple[tuple[int, ...], bytes]] = {}
        """The digest of each file, with its status when it was read. Only this process's own reading is trusted."""
        self._outlines = _ByContent(cache, f"outlines {root}", lambda row: Outline(*row))
        self._configs = _ByContent(cache, f"configs {root}", Config.from_json)
        self._mentions = _ByContent(None, "", str)
        self._index = ConfigIndex({})
        self._config_values: dict[str, ConfigValues] = {}
        self.is_whole = True
        """Whether the last search left no code out."""
        self.configs: dict[str, Config] = {}
        """The YAML configs that the last search found to say something, by their names."""
        self.configs_digest = b""

    def name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def now(self, resolver: Resolver, unsaved: Mapping[Path, Code]) -> dict[str, Member]:
        """Searches the project, and returns its files of code by their names. Raises `TooLarge`."""
        self._unsaved, self._config_values = unsaved, {}
        try:
            paths, configs = project_files(self._root, resolver)
        except TooLarge:
            self._read_configs([])
            raise
        self._read_configs(configs)
        paths += sorted(path for path in unsaved if self._is_new(path, resolver))
        members, self.is_whole = {}, True
        for path in paths:
            try:
                settings, content = resolver.for_file(path).widened(), self._content(path)
                found = self._outlines.get(content, self._outline, path)
                mentioned = self._mentions.get(content, self._mentioned, path) if self._index.names else ""
            except (Unreadable, UsageError, OSError):
                self.is_whole = False
                continue
            name = self.name(path)
            if mentioned:
                self._config_values[str(path)] = self._index.values(name, mentioned.split())
                settings = self.configured(settings, str(path))
            members[name] = Member(
                path, settings, digest(content, digest_of_settings(settings, str(path))).hex(), found
            )
        self._outlines.end_search()
        self._mentions.end_search()
        return members

    def configured(self, settings: Settings, filename: str) -> Settings:
        """The file's settings, with the values that configs give to the names that it mentions."""
        values = self._config_values.get(filename)
        return replace(settings, options=replace(settings.options, config_values=values)) if values else settings

    def code(self, path: Path) -> Code:
        """The file's text, from the editor if it is unsaved. Raises `Unreadable`."""
        return self._unsaved.get(path) or decode_document(path, read_file(path)).code

    def size(self, path: Path) -> int:
        """In bytes, when it was last read from the disk."""
        return self._contents[path][0][1] if path in self._contents else 0

    def _outline(self, path: Path) -> Outline:
        return outline(with_line_feeds("\n".join(self.code(path).cells)))

    def _mentioned(self, path: Path) -> str:
        """The names in configs that the file's text has too, with a space between them."""
        return " ".join(sorted(self._index.names.intersection(_WORD.findall("\n".join(self.code(path).cells)))))

    def _read_configs(self, paths: Sequence[Path]) -> None:
        self.configs, contents = {}, []
        for path in paths:
            with suppress(Unreadable, OSError):
                if os.stat(path).st_size <= MAX_BYTES:
                    content = digest(os.fsencode(f"{self._root.name}/{self.name(path)}"), self._content(path))
                    config = self._configs.get(content, _read_config, path)
                    if config.targets or config.values:
                        self.configs[self.name(path)] = config
                        contents.append(content)
        self._configs.end_search()
        if (whole := digest(*contents)) != self.configs_digest:
            before, self._index, self.configs_digest = self._index, ConfigIndex(self.configs), whole
            if self._index.names != before.names:
                key = digest(ascii(sorted(self._index.names)).encode())
                self._mentions = _ByContent(self._cache, f"mentions {self._root}", str, key)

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


def _read_config(path: Path) -> Config:
    return read_config(read_file(path), path.parent.name)
