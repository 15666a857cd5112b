"""Whether a project is made to be installed."""

from __future__ import annotations

import re
from pathlib import Path

_PACKAGE_TABLE = re.compile(rb"^\[(project|build-system|tool\.poetry)\]", re.MULTILINE)


def declares_package(root: Path) -> bool:
    try:
        config = root / "pyproject.toml"
        return (root / "setup.py").is_file() or (config.is_file() and bool(_PACKAGE_TABLE.search(config.read_bytes())))
    except OSError:
        return False
