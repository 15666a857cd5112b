"""The values that a project's YAML configs give to the names that one file mentions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Scalar = bool | int | float


class Entry(NamedTuple):
    """A value that a config gives to a name, and where it does so."""

    value: Scalar | None
    """None for anything else, such as text, a list or a reference to another entry."""
    section: str
    """The key of the mapping that holds the entry. At the top of a file, the name of the file's folder."""
    is_top_level: bool
    target: str
    """The name of the class or function that is called with the entry, if one is."""


@dataclass(frozen=True, slots=True)
class ConfigValues:
    digest: str = ""
    """It stands for the entries, which can be many, in comparisons and in the cache's keys."""
    entries: Mapping[str, Sequence[Entry]] = field(default_factory=dict, compare=False, repr=False)
