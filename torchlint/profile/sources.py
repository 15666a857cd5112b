"""Finds the source of a trace's frames, and lints it as code that is known to run on every step."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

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
_TOP_LEVEL = "<module>"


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
        self.file_of = cache(self._file_of)

    def holds(self, frame: LibraryFrame) -> bool:
        return self.file_of(frame) is not None

    def problems(self) -> dict[Path, str]:
        return {file.path: file.problem for files in self._by_name.values() for file in files if file.problem}

    def _file_of(self, frame: LibraryFrame) -> SourceFile | None:
        """A trace has paths from `sys.path`, or those of another machine, so they are matched by their ends."""
        name = short_name(frame)
        parts = [part for part in name.split("/") if part != "."]
        files = self._by_name.get(parts[-1], []) if parts else []
        if same := [file for file in files if os.path.realpath(file.path) == frame.filename]:
            return same[0]
        shared = {file: _shared_end(parts, file.path.parts) for file in files}
        least = max(shared.values(), default=1) if _ABSOLUTE.match(name) else len(parts)
        fitting = [file for file in files if shared[file] >= least and _may_define(file, frame)]
        if len(fitting) > 1:
            fitting = [file for file in fitting if file.scope(frame)]
        if len(fitting) > 1:
            fitting = [file for file in fitting if re.match(r"@|(async )?def ", file.code(frame.row))]
        return fitting[0] if len(fitting) == 1 else None


def _shared_end(first: list[str], second: tuple[str, ...]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((count for count, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second)))


def _may_define(file: SourceFile, frame: LibraryFrame) -> bool:
    is_there = frame.function.startswith("<") or re.search(rf"\bdef\s+{re.escape(frame.function)}\b", file.text)
    return bool(is_there) and frame.row <= len(file.lines)
