"""One source of settings, a file or the command line: checking its keys, and laying it over the settings below."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchlint import catalogue
from torchlint.errors import UsageError, suggestion
from torchlint.settings.globs import Globs
from torchlint.settings.keys import KEYS
from torchlint.settings.model import FileIgnore, Settings
from torchlint.settings.selection import choose, known_codes

OPTION_KEYS = frozenset({"hot", "cold", "sync-functions"})
"""The settings that describe the program. The others choose what to check, and how to report it."""


@dataclass(frozen=True, slots=True)
class Layer:
    values: Mapping[str, Any]
    """Checked values, by their key in `KEYS`."""
    base: Path
    """The folder that its paths are relative to."""
    anchor: Path | None = None
    """That of its `Globs`."""

    @classmethod
    def checked(cls, table: Mapping[str, object], base: Path, origin: str) -> Layer:
        """Raises `UsageError`, with `origin` in front of the key, for an unknown key or a bad value."""
        values = {}
        for key, value in table.items():
            if key not in KEYS:
                hint = suggestion(key, KEYS) or f" The settings are {', '.join(KEYS)}."
                raise UsageError(f"{origin}{key}: there is no such setting.{hint}")
            try:
                values[key] = KEYS[key].kind.read(value)
            except UsageError as error:
                raise UsageError(f"{origin}{key}: {error}") from None
        return cls(values, base)

    def over(self, below: Settings) -> Settings:
        values = {key.replace("-", "_"): value for key, value in self.values.items()}

        # A file that cannot be read is reported whatever is selected: only `ignore` switches that off.
        codes = frozenset({catalogue.UNREADABLE}) if "select" in values else below.codes
        selected = (*values.pop("select", ()), *values.pop("extend_select", ()))
        values["codes"] = choose(codes, selected, values.pop("ignore", ()))

        if "unfixable" in values:
            values["unfixable"] = known_codes(values["unfixable"])

        exclude = () if "exclude" in values else below.exclude
        if patterns := (*values.pop("exclude", ()), *values.pop("extend_exclude", ())):
            exclude += tuple(Globs(patterns, base, self.anchor) for base in dict.fromkeys((self.base, below.root)))
        values["exclude"] = exclude

        if "per_file_ignores" in values:
            values["per_file_ignores"] = tuple(
                FileIgnore(Globs((glob.removeprefix("!"),), self.base, self.anchor), glob.startswith("!"), ignored)
                for glob, ignored in values["per_file_ignores"].items()
            )
        for key in values.keys() & {"baseline", "cache_dir"}:
            values[key] = Path(os.path.abspath(self.base / values[key]))
        options = {key: values.pop(key) for key in values.keys() & {key.replace("-", "_") for key in OPTION_KEYS}}
        return replace(below, options=replace(below.options, **options), **values)
