"""What a project says of how it is installed."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from torchlint.files.limits import MAX_SIZE
from torchlint.knowledge.versions import Version, newest_allowed

_PACKAGE_TABLE = re.compile(rb"^\[(project|build-system|tool\.poetry)\]", re.MULTILINE)
REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "*env*.y*ml", "pyproject.toml", "setup.cfg", "setup.py")


def declares_package(root: Path) -> bool:
    try:
        config = root / "pyproject.toml"
        return (root / "setup.py").is_file() or (config.is_file() and bool(_PACKAGE_TABLE.search(config.read_bytes())))
    except OSError:
        return False


def newest_torch(root: Path) -> Version | None:
    """The newest release that all lists of its requirements allow."""
    texts = []
    for path in (path for pattern in REQUIREMENTS for path in root.glob(pattern)):
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= MAX_SIZE:
                texts.append(path.read_text(encoding="latin-1"))
    return newest_allowed("\n".join(texts))
