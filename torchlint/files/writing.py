"""Replacing a file so that a kill, a full disk or another writer costs no byte."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path


class ChangedMeanwhile(OSError):
    def __init__(self) -> None:
        super().__init__("it changed after it was read")


def replace_file(path: Path, data: bytes, expected: bytes | None = None) -> None:
    """Write beside the file and rename. A link stays a link, and the mode, owner and extended attributes stay.

    Raises `OSError`, also if the file is read-only, or no longer holds `expected`.
    """
    target = Path(os.path.realpath(path))
    old = target.stat() if expected is not None or target.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError("it is not a regular file")
    # A rename needs only the folder's permission, and root needs none, so the file's own is asked for here.
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    draft = target.with_name(f".torchlint-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            _copy_attributes(target, old, draft)
        if expected is not None and target.read_bytes() != expected:
            raise ChangedMeanwhile
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _copy_attributes(target: Path, old: os.stat_result, draft: Path) -> None:
    import shutil

    if hasattr(os, "chown"):
        # Only root may give a file away, but any member of the group may keep the group.
        for owner in (-1, old.st_uid):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, old.st_gid)
    shutil.copystat(target, draft)
    os.utime(draft)
