"""What a project says of how it is installed."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from torchlint.files.limits import MAX_SIZE
from torchlint.knowledge.switches import Switch

_PACKAGE_TABLE = re.compile(rb"^\[(project|build-system|tool\.poetry)\]", re.MULTILINE)
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "*env*.y*ml", "pyproject.toml", "setup.cfg")


def declares_package(root: Path) -> bool:
    try:
        config = root / "pyproject.toml"
        return (root / "setup.py").is_file() or (config.is_file() and bool(_PACKAGE_TABLE.search(config.read_bytes())))
    except OSError:
        return False


def pins_old_torch(root: Path) -> bool:
    """Whether a list of its requirements, for pip or conda, asks for a torch before 2.1."""
    for path in (path for pattern in _REQUIREMENTS for path in root.glob(pattern)):
        with suppress(OSError):
            is_small = path.is_file() and path.stat().st_size <= MAX_SIZE
            if is_small and re.search(Switch.OLD_TORCH.value, path.read_text(encoding="latin-1")):
                return True
    return False
