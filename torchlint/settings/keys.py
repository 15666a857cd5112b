"""Every key of the settings: how its value is checked, and how a JSON schema says the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint.errors import UsageError, suggestion
from torchlint.findings import Severity
from torchlint.settings.model import OUTPUT_FORMATS
from torchlint.settings.selection import known_codes


class Kind(NamedTuple):
    read: Callable[[object], object]
    """Returns the value as the settings hold it, or raises `UsageError`."""
    schema: Mapping[str, object]


class Key(NamedTuple):
    kind: Kind
    description: str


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


def _one_of(choices: Sequence[str], convert: Callable[[str], object] = str) -> Kind:
    def read(value: object) -> object:
        if not isinstance(value, str) or value.lower() not in choices:
            raise UsageError(f"expected one of {', '.join(choices)}, found {value!r}.{suggestion(str(value), choices)}")
        return convert(value.lower())

    return Kind(read, {"enum": list(choices)})


_RULES = Kind(_selectors, {"type": "array", "items": {"$ref": "#/definitions/rule"}})
_RULES_BY_PATTERN = Kind(_file_ignores, {"type": "object", "additionalProperties": _RULES.schema})
_STRINGS = Kind(_strings, {"type": "array", "items": {"type": "string"}})
_FLAG = Kind(_flag, {"type": "boolean"})
_COUNT = Kind(_count, {"type": "integer", "minimum": 0})
_PATH = Kind(_path, {"type": "string", "pattern": r"^[^\x00]+$"})
_SEVERITY = _one_of([severity.value for severity in Severity], Severity)

KEYS = {
    "select": Key(_RULES, "The rules to run. TL001 stays on unless it is ignored."),
    "extend-select": Key(_RULES, "More rules to run."),
    "ignore": Key(_RULES, "Rules not to run."),
    "per-file-ignores": Key(_RULES_BY_PATTERN, "For each pattern of paths, the rules that are off there."),
    "unfixable": Key(_RULES, "Rules that are reported, but never fixed."),
    "min-severity": Key(_SEVERITY, "The least severity to report and fix."),
    "hot": Key(_STRINGS, "Patterns of functions that run on every step."),
    "cold": Key(_STRINGS, "Patterns of functions that run seldom."),
    "sync-functions": Key(_STRINGS, "Patterns of wrappers around `torch.cuda.synchronize`."),
    "exclude": Key(_STRINGS, "Patterns of files and folders to skip."),
    "extend-exclude": Key(_STRINGS, "More patterns to skip."),
    "force-exclude": Key(_FLAG, "Skip excluded paths even when they are named."),
    "no-project": Key(_FLAG, "Read each file alone, and not in its project."),
    "baseline": Key(_PATH, "A file of findings not to report."),
    "fail-on": Key(_SEVERITY, "The least severity that makes the exit status 1."),
    "fix": Key(_FLAG, "Apply fixes."),
    "unsafe-fixes": Key(_FLAG, "Let fixing use unsafe fixes too."),
    "output-format": Key(_one_of(OUTPUT_FORMATS), "How to show findings."),
    "statistics": Key(_FLAG, "Count each rule's findings instead of listing them."),
    "exit-zero": Key(_FLAG, "Exit with 0 even if there are findings."),
    "jobs": Key(_COUNT, "The most worker processes. 0 means one a core."),
    "no-cache": Key(_FLAG, "Neither read nor write the cache."),
    "cache-dir": Key(_PATH, "Where the cache is."),
}
