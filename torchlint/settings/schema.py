"""The JSON schema of the settings, with which an editor completes and checks them. Run this module to print it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from torchlint import catalogue
from torchlint.settings.keys import KEYS
from torchlint.settings.model import Settings


def schema() -> dict[str, Any]:
    rules = catalogue.rules()
    prefixes = sorted({code[:length] for code in rules for length in range(len("TL"), len(code) + 1)})
    selectors = ["ALL", *prefixes, *(rule.name for rule in rules.values())]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "torchlint",
        "description": "The settings in torchlint.toml, or under [tool.torchlint] in pyproject.toml.",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": key.description, **_in_any_case(key.kind.schema), **_default(name)}
            for name, key in KEYS.items()
        },
        "definitions": {"rule": _in_any_case({"enum": selectors}, around=r"\s*", dash="[-_]")},
    }


def _in_any_case(part: Mapping[str, Any], around: str = "", dash: str = "-") -> Mapping[str, Any]:
    """An editor offers the words of the list, and the pattern admits their other spellings."""
    if "enum" not in part:
        return part
    words = ("".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else c for c in word) for word in part["enum"])
    pattern = f"^{around}({'|'.join(words).replace('-', dash)}){around}$"
    return {"type": "string", "anyOf": [part, {"pattern": pattern}]}


def _default(name: str) -> dict[str, object]:
    value = getattr(Settings(), name.replace("-", "_"), None)
    return {"default": value} if isinstance(value, (bool, str)) else {}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
