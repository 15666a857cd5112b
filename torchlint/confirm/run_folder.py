"""The folder through which torchlint and the processes of a run talk."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchlint.confirm import process
from torchlint.confirm.child.protocol import Stage

_REMOVAL_SECONDS = 2


class EarlyEnd:
    """Once one process has had its steps, the others get a moment to finish theirs, and all to clean up."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._since: float | None = None

    def is_over(self) -> bool:
        stages = {stage for stage in Stage if any(self._folder.glob(f"*.{stage.value}"))}
        if Stage.SAVING in stages or (self._since is None and stages <= {Stage.STEPPING}):
            return False
        self._since = self._since or time.monotonic()
        return stages == {Stage.PARKED} or time.monotonic() > self._since + process.GRACE_SECONDS


@contextmanager
def run_folder() -> Iterator[str]:
    """A process that has just been killed may still add a file while the folder is being removed."""
    folder = tempfile.mkdtemp(prefix="torchlint-")
    try:
        yield folder
    finally:
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while os.path.exists(folder) and time.monotonic() < deadline:
            shutil.rmtree(folder, ignore_errors=True)
