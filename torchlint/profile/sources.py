"""Finds the source of a trace's frames, and lints it as code that is known to run on every step."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from torchlint import rules
from torchlint.confirm.child.protocol import LibraryFrame
from torchlint.confirm.claims import Claim, claim_for
from torchlint.confirm.frames import short_name
from torchlint.confirm.syntax import Syntax
from torchlint.files.code import Code, Unreadable, with_line_feeds
from torchlint.files.documents import decode_document, is_notebook, read_file
from torchlint.findings import Finding, Severity
from torchlint.lint import linter
from torchlint.plan.loops import rows_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.settings import Resolver, Settings
from torchlint.syntax.program import Program

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_STARTS_FUNCTION = re.compile(r"@|(async )?def ")
_TOP_LEVEL = "<module>"


class _Root(NamedTuple):
    """One folder, as the traced machine named it and as this one does."""

    there: str
    here: Path


_THIS_MACHINE = _Root("", Path(os.path.abspath(os.sep)))


class SourceFile:
    """Each part is worked out when it is first asked for. The file is read alone, and not in its project."""

    def __init__(self, path: Path, resolver: Resolver) -> None:
        self.path, self._resolver = path, resolver
        self.problem = ""
        """Why it could not be read."""

    @cached_property
    def text(self) -> str:
        try:
            return with_line_feeds(decode_document(self.path, read_file(self.path)).code.text())
        except Unreadable as error:
            self.problem = error.finding("").summary
            return ""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def code(self, row: int) -> str:
        return self.lines[row - 1].strip() if 0 < row <= len(self.lines) else ""

    def was_edited(self, frame: LibraryFrame, since: float) -> bool:
        """Only the very file that was traced tells: a checkout elsewhere is always newer."""
        return _is_same(self, frame) and self.path.stat().st_mtime > since

    def defines(self, frame: LibraryFrame) -> bool:
        """Whether the frame's function starts at its row, as it does for most frames of today's traces."""
        rest = "\n".join(self.lines[max(frame.row - 1, 0) :]).lstrip(" \t")
        first = re.search(r"\bdef\s+(\w+)", rest) if _STARTS_FUNCTION.match(rest) else None
        return first is not None and first[1] == frame.function

    @cached_property
    def facts(self) -> Facts | None:
        settings = self._settings
        try:
            source = Program(Code.script(self.text)).source
            return Facts(source, settings.options, settings.relative(str(self.path)))
        except Unreadable as error:
            self.problem = error.finding("").summary
        except RecursionError:
            self.problem = "The code is nested too deeply to analyse"
        return None

    @cached_property
    def claims(self) -> dict[Finding, Claim]:
        """Its findings, each with the code that it is about."""
        if self.facts is None:
            return {}
        findings = linter.lint(Code.script(self.text), self._settings, str(self.path))
        syntax = Syntax(self.text)
        return {each: claim_for(each, str(self.path), syntax) for each in findings if rules.exists(each.code)}

    def scope(self, frame: LibraryFrame) -> Scope | None:
        """The function that has the frame's name and holds its row."""
        facts = self.facts
        if facts is None or frame.row > len(self.lines):
            return None
        # A lambda or a comprehension goes with the function around it.
        is_named = not frame.function.startswith("<")
        functions = facts.tables.definitions.functions.values() if frame.function != _TOP_LEVEL else ()
        named = (scope for scope in functions if scope.name == frame.function or not is_named)
        around = (scope for scope in named if frame.row in _rows(facts, scope))
        innermost = max(around, key=lambda scope: facts.tree.order(scope.node), default=None)
        return innermost or (None if is_named else facts.scope(facts.tree.module))

    @cached_property
    def _settings(self) -> Settings:
        settings = self._resolver.for_file(self.path)
        return replace(settings, min_severity=Severity.INFO, options=replace(settings.options, hot=("*",), cold=()))


def _rows(facts: Facts, scope: Scope) -> range:
    """With its decorators, the first of which a frame names."""
    rows = rows_of(facts, scope.node)
    decorators = scope.node.decorators if isinstance(scope.node, cst.FunctionDef) else ()
    return range(facts.row(decorators[0].decorator) if decorators else rows.start, rows.stop)


class Sources:
    def __init__(self, paths: Iterable[Path], resolver: Resolver) -> None:
        self._by_name: dict[str, list[SourceFile]] = defaultdict(list)
        for path in paths:
            if not is_notebook(path):
                self._by_name[path.name].append(SourceFile(path, resolver))
        self._foreign: set[str] = set()
        self._namesake = cache(self._find_namesake)

    def survey(self, frames: Mapping[LibraryFrame, bool]) -> None:
        """Learns which absolute paths only end as those of the sources do. It takes what `all_frames` gives.

        A folder here was one folder there. Where paths disagree on which, the one that most files bear out holds.
        """
        found = {frame: file for frame in frames if (file := self._namesake(frame))}
        by_root: dict[_Root, dict[str, SourceFile]] = defaultdict(dict)
        for frame, file in found.items():
            if _ABSOLUTE.match(short_name(frame)):
                by_root[_root(frame, file)][frame.filename] = file
        defined = {frame.filename for frame, file in found.items() if file.defines(frame)}
        in_folder = {frame.filename for frame, file in found.items() if _shared_end(_parts(frame), file.path.parts) > 1}
        # The profiler cuts `sys.path` off the frames of functions, but not off those of lines. If it has done so for
        # the project, a function's absolute path is likely another's.
        is_cut = any(not frames[frame] and not _ABSOLUTE.match(frame.filename) for frame in found)
        plausible = defined | in_folder | {frame.filename for frame in found if frames[frame] or not is_cut}

        def support(root: _Root) -> tuple[bool, int, int]:
            return root == _THIS_MACHINE, len(defined.intersection(by_root[root])), len(by_root[root])

        self._foreign, settled = set(), list[Path]()
        for root in sorted(by_root, key=support, reverse=True):
            for name, file in by_root[root].items():
                # Against a better root, only a package that was installed apart from its scripts holds.
                own = defined & in_folder if any(map(file.path.is_relative_to, settled)) else plausible
                if name not in own and root != _THIS_MACHINE:
                    self._foreign.add(name)
            if not self._foreign.issuperset(by_root[root]):
                settled.append(root.here)

    def file_of(self, frame: LibraryFrame) -> SourceFile | None:
        return None if frame.filename in self._foreign else self._namesake(frame)

    def holds(self, frame: LibraryFrame) -> bool:
        return self.file_of(frame) is not None

    def problems(self) -> dict[Path, str]:
        return {file.path: file.problem for files in self._by_name.values() for file in files if file.problem}

    def _find_namesake(self, frame: LibraryFrame) -> SourceFile | None:
        """A trace has paths from `sys.path`, or those of another machine, so they are matched by their ends."""
        name, parts = short_name(frame), _parts(frame)
        files = self._by_name.get(parts[-1], []) if parts else []
        if same := [file for file in files if _is_same(file, frame)]:
            return same[0]
        shared = {file: _shared_end(parts, file.path.parts) for file in files}
        least = max(shared.values(), default=1) if _ABSOLUTE.match(name) else len(parts)
        fitting = [file for file in files if shared[file] >= least and _may_define(file, frame)]
        if len(fitting) > 1:
            fitting = [file for file in fitting if file.scope(frame)]
        if len(fitting) > 1:
            fitting = [file for file in fitting if _STARTS_FUNCTION.match(file.code(frame.row))]
        return fitting[0] if len(fitting) == 1 else None


def _parts(frame: LibraryFrame) -> list[str]:
    return posixpath.normpath(short_name(frame)).split("/")


def _is_same(file: SourceFile, frame: LibraryFrame) -> bool:
    return os.path.realpath(file.path) == frame.filename


def _root(frame: LibraryFrame, file: SourceFile) -> _Root:
    """What is left of the two paths without their common end."""
    if _is_same(file, frame):
        return _THIS_MACHINE
    parts = _parts(frame)
    shared = _shared_end(parts, file.path.parts)
    return _Root("/".join(parts[:-shared]), Path(*file.path.parts[:-shared]))


def _shared_end(first: list[str], second: tuple[str, ...]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((count for count, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second)))


def _may_define(file: SourceFile, frame: LibraryFrame) -> bool:
    is_there = frame.function.startswith("<") or re.search(rf"\bdef\s+{re.escape(frame.function)}\b", file.text)
    return bool(is_there) and frame.row <= len(file.lines)
