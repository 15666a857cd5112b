"""Flags as the top layers of settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torchlint.errors import UsageError
from torchlint.settings.files import parse_toml
from torchlint.settings.globs import split_patterns
from torchlint.settings.layers import Layer
from torchlint.settings.resolver import Resolver

_RULE_LISTS = ("select", "extend_select", "ignore", "unfixable")


def resolver_for(flags: Mapping[str, Any], configs: Sequence[str], isolated: bool) -> Resolver:
    """`flags` are the values given, by the names of settings. Each of `configs` is a file or a `KEY = VALUE` line."""
    cwd = Path.cwd()
    inline = [config for config in configs if "=" in config and not os.path.exists(config)]
    files = [Path(os.path.abspath(config)) for config in configs if config not in inline]
    if len(files) > 1 or (files and isolated):
        raise UsageError("--config takes one file at most, and none with --isolated.")
    layers = [Layer.checked(parse_toml(line, "--config"), cwd, origin="--config ") for line in inline]
    table = {name.replace("_", "-"): _value(name, value) for name, value in flags.items() if value not in (None, ())}
    layers.append(Layer.checked(table, cwd, origin="--"))
    return Resolver(cwd, layers, files[0] if files else None, isolated)


def _value(name: str, value: object) -> object:
    """A flag that takes a list may be repeated, and may hold commas."""
    if not isinstance(value, tuple):
        return value
    if name in _RULE_LISTS:
        return [word for text in value for word in text.replace(",", " ").split()]
    return [pattern for text in value for pattern in split_patterns(text)]
