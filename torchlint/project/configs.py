"""What a YAML config says about the code: which classes and functions it names, and which values it gives options."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torchlint.files.yaml_data import Data, documents
from torchlint.settings.config_values import Entry

_DOTTED_KEYS = ("_target_", "class_path", "target")
_REGISTRY_KEYS = ("type", "name", "NAME")
_ARGUMENT_KEYS = ("init_args", "dict_kwargs", "params")
_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")
_NAME = re.compile(r"\w[\w.-]*")
# A file with all the top-level keys of one of these belongs to another tool, wherever it lies.
_OTHER_TOOLS = (
    {"channels", "dependencies"},  # conda
    {"name", "dependencies"},
    {"package", "requirements"},
    {"apiVersion", "kind"},  # Kubernetes and Helm
    {"apiVersion", "version"},
    {"jobs", "workflows"},  # CI
    {"jobs", "trigger"},
    {"steps", "trigger"},
    {"name", "runs"},
    {"repos"},  # pre-commit
    {"site_name"},  # mkdocs
    {"services"},  # Docker Compose
    {"openapi"},
    {"swagger"},
    {"lockfileVersion"},
)


class Target(NamedTuple):
    """A mapping that names a class or a function, which the program calls with the mapping's other entries."""

    name: str
    is_dotted: bool
    """Whether the name is an import path. If not, it may be the name of something in a registry, or just a label."""
    key: str
    """The key that it stands under, or that its list does. At the top of a file, the name of the file's folder."""
    is_partial: bool
    arguments: Mapping[str, Sequence[int]]
    """For each keyword, the outermost targets under it, by their indices in `Config.targets`."""


class Config(NamedTuple):
    targets: Sequence[Target]
    """Each comes after those that it is given."""
    values: Mapping[str, Sequence[Entry]]

    @classmethod
    def from_json(cls, row: Any) -> Config:
        targets, values = row
        entries = {name: [Entry(*entry) for entry in given] for name, given in values.items()}
        return cls([Target(*target) for target in targets], entries)


def read_config(data: bytes, folder: str) -> Config:
    """It is empty for a file that cannot be read as YAML, or that is another tool's."""
    reader = _Reader()
    for document in documents(data):
        if not (isinstance(document, dict) and any(keys <= document.keys() for keys in _OTHER_TOOLS)):
            reader.visit(document, folder, is_top_level=True)
    return Config(reader.targets, {name: list(entries) for name, entries in reader.values.items()})


class _Reader:
    def __init__(self) -> None:
        self.targets: list[Target] = []
        self.values: dict[str, dict[Entry, None]] = {}

    def visit(self, data: Data, key: str, is_top_level: bool = False) -> list[int]:
        """Records all that the data holds, and returns the indices of its outermost targets."""
        if isinstance(data, list):
            return [index for element in data for index in self.visit(element, key)]
        if not isinstance(data, dict):
            return []
        naming = _naming_key(data)
        name, is_dotted = str(data[naming]) if naming else "", naming in _DOTTED_KEYS
        entries = _arguments(data, naming) if naming else data
        # A bare name in lower case is as often a label, such as that of a run.
        owner = name.rpartition(".")[2] if is_dotted or name[:1].isupper() else ""
        for keyword, value in entries.items():
            if (option := keyword.replace("-", "_")).isidentifier():
                entry = Entry(value if isinstance(value, (int, float)) else None, key, is_top_level, owner)
                self.values.setdefault(option, {})[entry] = None
        under = {keyword: self.visit(value, keyword) for keyword, value in entries.items()}
        if not naming:
            return [index for indices in under.values() for index in indices]
        self.targets.append(Target(name, is_dotted, key, data.get("_partial_") is True, under))
        return [len(self.targets) - 1]


def _naming_key(mapping: Mapping[str, Data]) -> str:
    """The key whose value names what the mapping stands for, or nothing."""
    for keys, pattern in ((_DOTTED_KEYS, _PATH), (_REGISTRY_KEYS, _NAME)):
        for key in keys:
            if isinstance(name := mapping.get(key), str) and pattern.fullmatch(name):
                return key
    return ""


def _arguments(mapping: Mapping[str, Data], naming: str) -> dict[str, Data]:
    """Hydra keeps keys such as `_partial_` for itself, and passes on a `params` like any other argument."""
    found: dict[str, Data] = {}
    for key, value in mapping.items():
        if key in _ARGUMENT_KEYS and naming != "_target_" and isinstance(value, dict):
            found |= value
        elif key != naming and not (key.startswith("_") and key.endswith("_")):
            found[key] = value
    return found
