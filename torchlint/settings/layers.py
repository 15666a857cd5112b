"""One source of settings, a file or the command line: checking its keys, and laying it over the settings below."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchlint import catalogue
from torchlint.errors import UsageError, suggestion
from torchlint.findings import Severity
from torchlint.settings.globs import Globs
from torchlint.settings.model import OUTPUT_FORMATS, FileIgnore, Settings
from torchlint.settings.selection import choose, known_codes


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple, set, frozenset)) or not all(isinstance(member, str) for member in value):
        example = f', such as ["{value}"]' if isinstance(value, str) else ""
        raise UsageError(f"expected a list of strings{example}, found {value!r}.")
    return tuple(value)


def _selectors(value: object) -> tuple[str, ...]:
    known_codes(_strings(value))
    return _strings(value)


def _file_ignores(value: object) -> dict[str, frozenset[str]]:
    if not isinstance(value, dict):
        raise UsageError(f'expected a table, such as {{ "tests/*" = ["TL101"] }}, found {value!r}.')
    return {pattern: known_codes(_strings(selectors)) for pattern, selectors in value.items()}


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false, found {value!r}.")
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise UsageError(f"expected a whole number, 0 or more, found {value!r}.")
    return value


def _path(value: object) -> Path:
    if not isinstance(value, str) or not value or "\0" in value:
        raise UsageError(f"expected a path, found {value!r}.")
    return Path(os.path.expanduser(value))


def _one_of(choices: Sequence[str], value: object) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise UsageError(f"expected one of {', '.join(choices)}, found {value!r}.{suggestion(str(value), choices)}")
    return value.lower()


KEYS: dict[str, Callable[[object], object]] = {
    "select": _selectors,
    "extend-select": _selectors,
    "ignore": _selectors,
    "per-file-ignores": _file_ignores,
    "min-severity": lambda value: Severity(_one_of([severity.value for severity in Severity], value)),
    "hot": _strings,
    "cold": _strings,
    "sync-functions": _strings,
    "exclude": _strings,
    "extend-exclude": _strings,
    "force-exclude": _flag,
    "no-project": _flag,
    "baseline": _path,
    "fix": _flag,
    "unsafe-fixes": _flag,
    "output-format": lambda value: _one_of(OUTPUT_FORMATS, value),
    "statistics": _flag,
    "exit-zero": _flag,
    "jobs": _count,
    "no-cache": _flag,
    "cache-dir": _path,
}


@dataclass(frozen=True, slots=True)
class Layer:
    values: Mapping[str, Any]
    """Checked values, by their key in `KEYS`."""
    base: Path
    """The folder that its paths are relative to."""

    @classmethod
    def checked(cls, table: Mapping[str, object], base: Path, origin: str) -> Layer:
        """Raises `UsageError`, with `origin` in front of the key, for an unknown key or a bad value."""
        values = {}
        for key, value in table.items():
            if key not in KEYS:
                hint = suggestion(key, KEYS) or f" The settings are {', '.join(KEYS)}."
                raise UsageError(f"{origin}{key}: there is no such setting.{hint}")
            try:
                values[key] = KEYS[key](value)
            except UsageError as error:
                raise UsageError(f"{origin}{key}: {error}") from None
        return cls(values, base)

    def over(self, below: Settings) -> Settings:
        values = {key.replace("-", "_"): value for key, value in self.values.items()}

        # A file that cannot be read is reported whatever is selected: only `ignore` switches that off.
        codes = frozenset({catalogue.UNREADABLE}) if "select" in values else below.codes
        selected = (*values.pop("select", ()), *values.pop("extend_select", ()))
        values["codes"] = choose(codes, selected, values.pop("ignore", ()))

        exclude = () if "exclude" in values else below.exclude
        if patterns := (*values.pop("exclude", ()), *values.pop("extend_exclude", ())):
            exclude += tuple(Globs(patterns, base) for base in dict.fromkeys((self.base, below.root)))
        values["exclude"] = exclude

        if "per_file_ignores" in values:
            values["per_file_ignores"] = tuple(
                FileIgnore(Globs((pattern.removeprefix("!"),), self.base), pattern.startswith("!"), ignored)
                for pattern, ignored in values["per_file_ignores"].items()
            )
        for key in values.keys() & {"baseline", "cache_dir"}:
            values[key] = Path(os.path.abspath(self.base / values[key]))
        options = {key: values.pop(key) for key in values.keys() & {"hot", "cold", "sync_functions"}}
        return replace(below, options=replace(below.options, **options), **values)
