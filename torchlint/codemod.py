"""The fixes as a libcst codemod: `python -m libcst.tool codemod -x torchlint.codemod.FixCommand PATH`."""

from __future__ import annotations

import argparse
import builtins
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext, SkipFile

from torchlint import catalogue
from torchlint.driver.baseline import Baselines
from torchlint.driver.cache import Cache, cache_folder
from torchlint.driver.runner import Mode, Runner
from torchlint.files.discovery import absolute, is_excluded
from torchlint.files.documents import read_file
from torchlint.files.gitignore import is_ignored
from torchlint.lint import linter  # noqa: F401 (loaded once, and not by the worker of each file)
from torchlint.settings.flags import resolver_for


class FixCommand(CodemodCommand):
    """What `torchlint --fix` does to a file, under the same settings, suppressions and baseline."""

    DESCRIPTION = "Fixes the Python that keeps a PyTorch GPU waiting."

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.add_argument("--unsafe-fixes", action="store_true", default=None, help="Apply unsafe fixes too.")
        arg_parser.add_argument("--select", action="append", metavar="CODES", help="Fix only these rules' findings.")
        # libcst would run black over every changed file, and fail where it is not installed.
        arg_parser.add_argument("--format", dest="no_format", action="store_false", help="Run libcst's formatter.")
        arg_parser.set_defaults(no_format=True)

    def __init__(
        self, context: CodemodContext, unsafe_fixes: bool | None = None, select: str | Sequence[str] | None = None
    ) -> None:
        super().__init__(context)
        codes = (select,) if isinstance(select, str) else tuple(select or ())
        self._resolver = resolver_for({"unsafe_fixes": unsafe_fixes, "select": codes}, (), isolated=False)

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        resolver = self._resolver
        path = absolute(self.context.filename or "-", resolver.cwd)
        if is_excluded(path, resolver):
            raise SkipFile("The settings exclude it.")
        settings = resolver.for_file(path)
        if self.context.filename and is_ignored(path, settings.root):
            raise SkipFile("git ignores it.")
        versions = [_bytes_of(tree, path)]
        # libcst hands over one file at a time, so only the cache spares reading the project again for each.
        cache = Cache(folder) if (folder := cache_folder(settings)) else None
        runner = Runner(
            resolver, Mode.FIX, settings.unsafe_fixes, 1, cache, Baselines(resolver).recorded, tell=self.warn
        )
        runner.read, runner.write = lambda path: versions[-1], lambda path, data, expected: versions.append(data)
        [report] = runner.run([path])
        if report.fault:
            raise RuntimeError(report.fault)
        problems = [finding.summary for finding in report.findings if finding.code == catalogue.UNREADABLE]
        for problem in filter(None, [report.warning, *problems]):
            self.warn(problem)
        return _module_of(versions[-1])


def _bytes_of(tree: cst.Module, path: Path) -> bytes:
    """The file's own bytes, if the tree is of that file. libcst does not keep them all: it drops form feeds."""
    saved = read_file(path) if path.is_file() else None
    try:
        return saved if saved is not None and cst.parse_module(saved).bytes == tree.bytes else tree.bytes
    except cst.ParserSyntaxError:
        return tree.bytes


def _module_of(data: bytes) -> cst.Module:
    """A module that libcst's runner writes as exactly these bytes."""
    parsed = cst.parse_module(data)
    if parsed.bytes == data:
        return parsed

    class Verbatim(cst.Module):
        @property
        def code(self) -> str:
            return data.decode(self.encoding) if self is verbatim else super().code

        @property
        def bytes(self) -> builtins.bytes:
            return data if self is verbatim else super().bytes

    verbatim = Verbatim(**{field.name: getattr(parsed, field.name) for field in dataclasses.fields(parsed)})
    return verbatim
