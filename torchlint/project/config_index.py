"""Chooses, for each file of a project, the values in its configs that may concern that file."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from torchlint.knowledge import names
from torchlint.project.configs import Config
from torchlint.settings.config_values import ConfigValues, Entry


class ConfigIndex:
    def __init__(self, configs: Mapping[str, Config]) -> None:
        self._under: dict[str, dict[str, dict[Entry, None]]] = defaultdict(lambda: defaultdict(dict))
        """For each folder and name, the entries of all the configs at any depth under that folder."""
        self._digests: dict[tuple[str, str], bytes] = {}
        for file, config in configs.items():
            for folder in () if _is_for_trials(file) else _folders(file):
                for name, entries in config.values.items():
                    self._under[folder][name].update(dict.fromkeys(entries))
        self.names = frozenset(
            name for name, entries in self._under["."].items() if any(entry.value is not None for entry in entries)
        )
        """Those that some config gives a number or a truth value."""

    def values(self, file: str, mentioned: Iterable[str]) -> ConfigValues:
        """Each name has the entries of the nearest folder around the file under which a config has that name."""
        if not (wanted := sorted(self.names.intersection(mentioned))):
            return ConfigValues()
        folders = [folder for folder in _folders(file) if folder in self._under]
        entries, whole = {}, hashlib.blake2b(digest_size=16)
        for name in wanted:
            folder = next(folder for folder in folders if name in self._under[folder])
            entries[name] = list(self._under[folder][name])
            if (folder, name) not in self._digests:
                self._digests[folder, name] = hashlib.blake2b(ascii((name, entries[name])).encode()).digest()
            whole.update(self._digests[folder, name])
        return ConfigValues(whole.hexdigest(), entries)


def _folders(file: str) -> list[str]:
    """From the file's own to the root, which is a dot."""
    return list(map(str, PurePosixPath(file).parents))


def _is_for_trials(file: str) -> bool:
    """Whether it is a config for tests or for debugging, which sets intervals and options as no real run does."""
    path = PurePosixPath(file)
    return names.is_in_suite(file) or any(part.lower() in names.DEBUGGING for part in (path.stem, path.parent.name))
