"""The Python interface. It reads no file: settings are arguments, named as the keys of `[tool.torchlint]` are."""

from __future__ import annotations

from pathlib import Path

from torchlint.files.code import Code
from torchlint.findings import Finding
from torchlint.lint import linter
from torchlint.settings import Settings
from torchlint.settings.layers import Layer

_BOM = "\ufeff"


def lint_source(source: str, filename: str = "", **settings: object) -> list[Finding]:
    """The findings in Python source, in order. Source that does not parse gives one TL001.

    The settings are `select`, `extend_select`, `ignore`, `per_file_ignores`, `unfixable`, `min_severity`, `hot`,
    `cold` and `sync_functions`. A bad one raises `ValueError`.
    """
    return linter.lint(Code.script(source.removeprefix(_BOM)), _settings(settings), str(filename))


def fix_source(source: str, filename: str = "", *, unsafe_fixes: bool = False, **settings: object) -> str:
    """The source with its fixes applied and every other character kept. Source that does not parse is unchanged."""
    code = Code.script(source.removeprefix(_BOM))
    fixed = linter.fix(code, _settings(settings), str(filename), unsafe=unsafe_fixes)
    return _BOM * source.startswith(_BOM) + fixed.code.text()


def _settings(arguments: dict[str, object]) -> Settings:
    table = {name.replace("_", "-"): value for name, value in arguments.items()}
    return Layer.checked(table, Path.cwd(), origin="").over(Settings())
