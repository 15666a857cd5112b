"""Reads YAML as plain dicts, lists and scalars. No tag is obeyed, so nothing that a file names is imported or run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Data = dict[str, "Data"] | list["Data"] | str | int | float | bool | None

MAX_BYTES = 256 * 1024
_MAX_DEPTH = 50
_MAX_NODES = 100_000
"""An alias counts as all that it stands for, since a few lines of aliases can stand for billions of nodes."""
_WORDS: dict[str, Data] = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "~", ""), None),
}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,24}")
_FLOAT = re.compile(r"[-+]?([0-9]{1,24}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


class _TooComplex(Exception):
    pass


def documents(data: bytes) -> list[Data]:
    """The file's documents, with aliases and merge keys resolved. There are none if it is invalid or past a limit."""
    if len(data) > MAX_BYTES:
        return []
    import yaml

    # PyYAML's own composer recurses in C, so that a deeply nested file would end the process. Its parser does not.
    events = yaml.parse(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    reader = _Reader(events)
    try:
        return [reader.read(next(events), 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except (yaml.YAMLError, ValueError, OverflowError, _TooComplex):
        return []


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events, self._count, self._deepest = events, 0, 0
        self._anchors: dict[str, tuple[Data, int, int]] = {}
        """What each anchor stands for, with the number of its nodes and its height."""

    def read(self, event: Any, depth: int) -> Data:
        """The node that starts with the event."""
        kind, count, deepest = type(event).__name__, self._count, self._deepest
        if kind == "AliasEvent":
            data, size, height = self._anchors.get(event.anchor, (None, 1, 0))
            self._spend(size, depth + height)
            return data
        self._deepest = 0
        self._spend(1, depth)
        if kind == "ScalarEvent":
            data = _scalar(event.value) if event.implicit[0] else event.value
        else:
            parts = []
            while not type(part := next(self._events)).__name__.endswith("EndEvent"):
                parts.append(self.read(part, depth + 1))
            data = _mapping(parts[::2], parts[1::2]) if kind == "MappingStartEvent" else parts
        if event.anchor:
            self._anchors[event.anchor] = data, self._count - count, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return data

    def _spend(self, nodes: int, depth: int) -> None:
        self._count, self._deepest = self._count + nodes, max(self._deepest, depth)
        if self._count > _MAX_NODES or depth > _MAX_DEPTH:
            raise _TooComplex


def _scalar(text: str) -> Data:
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def _mapping(keys: list[Data], values: list[Data]) -> Data:
    """A key that is not text becomes empty. A mapping's own keys come before merged ones, and earlier merges next."""
    found = {key if isinstance(key, str) else "": value for key, value in zip(keys, values, strict=True)}
    merged = found.pop("<<", None)
    for other in merged if isinstance(merged, list) else [merged]:
        if isinstance(other, dict):
            found |= {key: value for key, value in other.items() if key not in found}
    return found
