"""Names a library's frame the same way on every machine."""

from __future__ import annotations

import re

from torchlint.confirm.child.protocol import LibraryFrame

# What comes before a package. The first that matches holds.
_INSTALLED = re.compile(
    r".*/(?:site-packages|dist-packages|lib(?:64)?/python[\d.]+t?)/"
    r"|.*/(?=torch/)"
    # The standard library on Windows, on a drive or on a share.
    r"|(?:[a-z]:|/)/(?:.*/)?lib/",
    re.IGNORECASE,
)


def short_name(frame: LibraryFrame) -> str:
    """The file from its package down, with forward slashes."""
    path = frame.filename.replace("\\", "/")
    installed = _INSTALLED.match(path)
    return path[installed.end() :] if installed else path
