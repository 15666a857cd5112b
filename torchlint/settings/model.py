"""The settings that hold for one file, with every layer applied."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint import catalogue
from torchlint.findings import Severity
from torchlint.settings.globs import Globs
from torchlint.settings.options import Options

OUTPUT_FORMATS = ("full", "concise", "json", "markdown", "sarif", "github", "gitlab", "lsp")


@dataclass(frozen=True, slots=True)
class FileIgnore:
    """One line of `per-file-ignores`."""

    globs: Globs
    negated: bool
    codes: frozenset[str]


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path = field(default_factory=Path.cwd)
    codes: frozenset[str] = field(default_factory=lambda: frozenset(catalogue.rules()))
    dropped: frozenset[str] = frozenset()
    """The rules that flags have switched off for this run. The cache may hold findings from a run with them."""
    min_severity: Severity = Severity.INFO
    unfixable: frozenset[str] = frozenset()
    per_file_ignores: tuple[FileIgnore, ...] = ()
    options: Options = field(default_factory=Options)
    exclude: tuple[Globs, ...] = ()
    force_exclude: bool = False
    no_project: bool = False
    baseline: Path | None = None

    # The rest describe a whole run, which takes them from the settings of the working directory.
    fail_on: Severity = Severity.INFO
    fix: bool = False
    unsafe_fixes: bool = False
    output_format: str = "full"
    statistics: bool = False
    exit_zero: bool = False
    jobs: int | None = None
    no_cache: bool = False
    cache_dir: Path | None = None

    def codes_for(self, filename: str) -> frozenset[str]:
        """The rules that are on for a file, whose name is absolute or relative to the root."""
        codes = self.codes
        for ignore in self.per_file_ignores:
            if ignore.globs.covers(self.root / filename) != ignore.negated:
                codes -= ignore.codes
        return codes

    def widened(self) -> Settings:
        """With the dropped rules on again."""
        return replace(self, codes=self.codes | self.dropped, dropped=frozenset()) if self.dropped else self

    def relative(self, filename: str) -> str:
        """A file's name from the root, with forward slashes. Outside the root, only its last part."""
        path = self.root / filename
        try:
            return path.relative_to(self.root).as_posix() if filename else ""
        except ValueError:
            return path.name
