"""Reading the settings table from TOML."""

from __future__ import annotations

import codecs
import sys
from pathlib import Path
from typing import Any

from torchlint.errors import UsageError, cause


def read_table(path: Path) -> dict[str, Any] | None:
    """The file's settings, or None for a pyproject.toml that has none."""
    try:
        data = path.read_bytes()
        # Windows PowerShell's `>` writes UTF-16.
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {cause(error)}.") from None
    except UnicodeError:
        if path.name == "pyproject.toml" and b"torchlint" not in data:
            return None
        raise UsageError(f"{path}: the file is not UTF-8.") from None
    # A fault in a file that belongs to other tools is theirs to report.
    if path.name == "pyproject.toml" and "torchlint" not in text:
        return None
    document = parse_toml(text, str(path))
    tool = document.get("tool")
    if isinstance(tool, dict) and "torchlint" in tool:
        if not isinstance(tool["torchlint"], dict):
            raise UsageError(f"{path}: tool.torchlint is not a table.")
        return tool["torchlint"]
    return None if path.name == "pyproject.toml" else document


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document: dict[str, Any] = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{origin}: not valid TOML: {error}.") from None
    return document
