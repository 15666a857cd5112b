"""Charges each event to the project frames that are on the stack."""

from __future__ import annotations

import opcode
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from types import FrameType
from typing import TYPE_CHECKING

from ...evidence.counts import Counts
from .call_paths import CallPath
from .load import is_product
from .protocol import Clock, LibraryFrame, ProjectFrame
from .steps import StepCounter

if TYPE_CHECKING:
    import torch

_TRUTH_TEST = re.compile(r"TO_BOOL|UNARY_NOT|.*JUMP.*_IF_(TRUE|FALSE)")
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
TRACER_FOLDER = os.path.dirname(__file__) + os.sep
_Parts = tuple[str, ...]


@cache
def real_path(filename: str) -> str:
    """Cached, because a relative name means another file once the program has changed directory."""
    return filename if filename.startswith("<") else os.path.realpath(filename)


class ProjectFiles(dict[str, bool]):
    """Whether a code object's file is the project's own. An environment inside the project's folder is not."""

    def __init__(self, roots: Iterable[str]) -> None:
        self._roots = tuple(map(_parts, roots))
        self._tracer = _parts(os.path.realpath(TRACER_FOLDER))
        # The standard library, and an environment's scripts, such as `pytest`.
        self._python = [_parts(os.path.realpath(os.path.dirname(path))) for path in (os.__file__, sys.executable)]

    def __missing__(self, filename: str) -> bool:
        path = _parts(real_path(filename))
        self[filename] = any(self._is_under(path, root) for root in self._roots)
        return self[filename]

    def _is_under(self, path: _Parts, root: _Parts) -> bool:
        if path == root:
            return True
        # On Windows an interpreter's folder holds its packages, and one of those may be named as a root.
        others = (self._tracer, *(folder for folder in self._python if folder != root and _holds(root, folder)))
        inside = _holds(root, path) and not any(_holds(folder, path) for folder in others)
        return inside and _LIBRARY_FOLDERS.isdisjoint(path[len(root) :])


def _parts(path: str) -> _Parts:
    """On Windows, neither the case nor the kind of slash tells two paths apart."""
    return tuple(os.path.normcase(path).rstrip(os.sep).split(os.sep))


def _holds(folder: _Parts, path: _Parts) -> bool:
    return path[: len(folder)] == folder


class Recorder:
    def __init__(self, roots: Iterable[str]) -> None:
        self.reset(roots)

    def reset(self, roots: Iterable[str]) -> None:
        self._project = ProjectFiles(roots)
        self._paths: dict[tuple[int, ...], CallPath] = {}
        self.steps = StepCounter()
        self.load = self.steps.load
        self.queued = False
        """Whether a device op was launched since the last sync."""

    @contextmanager
    def aside(self) -> Iterator[None]:
        """What happens meanwhile is charged to nothing."""
        paths, queued, self._paths = self._paths, self.queued, {}
        try:
            yield
        finally:
            self._paths, self.queued = paths, queued

    def is_project(self, filename: str) -> bool:
        return self._project[filename]

    def call_path(self) -> CallPath:
        """The call path of the running code. This is called for every op, so it builds nothing that it can look up."""
        project = self._project
        frames: list[FrameType] = []
        key: list[int] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if project[code.co_filename]:
                frames.append(frame)
                key += (id(code), frame.f_lasti)
            frame = frame.f_back
        if (found := self._paths.get(tuple(key))) is None:
            new = CallPath(tuple(map(_locate, frames)), [each.f_code for each in frames])
            found = self._paths.setdefault(tuple(key), new)
        self.steps.touched.add(found)
        return found

    def library_frames(self) -> tuple[LibraryFrame, ...]:
        """The frames between the innermost project frame and the tracer, innermost first."""
        found = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not self._project[frame.f_code.co_filename]:
            code = frame.f_code
            if not code.co_filename.startswith(TRACER_FOLDER):
                found.append(LibraryFrame(code.co_filename, frame.f_lineno or 0, code.co_name))
            frame = frame.f_back
        return tuple(found)

    def counts(self) -> Counts:
        return self.call_path().counts

    def computed(self, name: str, inputs: Iterable[torch.Tensor], on_device: bool, in_backward: bool) -> None:
        """An ATen op has run, other than a copy."""
        if on_device and is_product(name):
            self.steps.products += 1
            if self.steps.clock <= Clock.MODULE and not self.load.models.depth:
                self.steps.applied(self.call_path())
        self.load.add(name, inputs, on_device, in_backward)

    def snapshot(self) -> list[tuple[tuple[ProjectFrame, ...], Counts]]:
        return [(path.frames, path.counts) for path in list(self._paths.values())]


def _locate(frame: FrameType) -> ProjectFrame:
    code, line = frame.f_code, frame.f_lineno or frame.f_code.co_firstlineno
    row = end_row = column = end_column = None
    if sys.version_info >= (3, 11):
        offset = max(frame.f_lasti, 0)
        # A truth test carries the position of its whole statement, or of a neighbour. The value that it tests is exact.
        if _TRUTH_TEST.match(opcode.opname[code.co_code[offset]]):
            offset -= 2
            while offset and opcode.opname[code.co_code[offset]] in ("CACHE", "COPY", "EXTENDED_ARG"):
                offset -= 2
        row, end_row, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    return ProjectFrame(real_path(code.co_filename), row or line, end_row or line, column, end_column)
