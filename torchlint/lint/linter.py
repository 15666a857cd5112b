"""From code and settings to findings, or to fixed code. Pure: the command, the server and `confirm` all call this.

`filename` is absolute or relative to the settings' root, or empty. It selects the `per-file-ignores`, tells tests
from programs, and is copied into each finding. A rule that raises is a `RuleError`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchlint import catalogue
from torchlint.files.code import Code, Unreadable
from torchlint.findings import Finding
from torchlint.fixing.applying.passes import Fixed, fix_to_the_end
from torchlint.lint.engine import Review, run_rules
from torchlint.lint.filters import filtered
from torchlint.lint.suppression import apply_suppressions
from torchlint.project.context import ALONE, Context
from torchlint.settings import Settings
from torchlint.syntax.program import Program
from torchlint.syntax.stack import on_large_stack

Sieve = Callable[[Code, list[Finding]], list[Finding]]
"""Chooses among the findings in some code."""


def lint(code: Code, settings: Settings, filename: str = "", context: Context = ALONE) -> list[Finding]:
    """The findings in source order. Code that does not parse gives TL001."""
    return filtered(review(code, settings, filename, context).findings, settings)


def review(code: Code, settings: Settings, filename: str, context: Context, summarises: bool = False) -> Review:
    """Its findings are not `filtered` yet."""
    found = on_large_stack(lambda: _lint(code, settings, filename, context, summarises))
    return found._replace(findings=_switched_on(found.findings, settings, filename))


def fix(
    code: Code,
    settings: Settings,
    filename: str = "",
    *,
    unsafe: bool = False,
    sieve: Sieve | None = None,
    context: Context = ALONE,
) -> Fixed:
    """The code with every fix applied, or only those of the findings that `sieve` keeps. Raises `BadFix`.

    The findings that come with it are not `filtered` yet.
    """
    passes = []

    def lint_again(code: Code) -> list[Finding]:
        passes.append(_lint(code, settings, filename, context).findings)
        findings = filtered(passes[-1], settings)
        if sieve is None:
            return findings
        kept = set(sieve(code, findings))
        return [found if found in kept else replace(found, fix=None) for found in findings]

    fixed = on_large_stack(lambda: fix_to_the_end(code, lint_again, unsafe))
    before, left = (_switched_on(findings, settings, filename) for findings in (passes[0], passes[-1]))
    return replace(fixed, before=before, findings=left)


def _lint(code: Code, settings: Settings, filename: str, context: Context, summarises: bool = False) -> Review:
    """With TL001 even where it is switched off, since it is how a pass of fixes learns that it broke the code."""
    codes = settings.codes_for(filename)
    try:
        program = Program(code)
        found = run_rules(program.source, codes, settings.options, settings.relative(filename), context, summarises)
    except Unreadable as error:
        return Review([error.finding(filename)], (), None)
    except RecursionError:
        return Review([Unreadable("The code is nested too deeply to analyse").finding(filename)], (), None)
    placed = map(program.place, apply_suppressions(program.source.text, found.findings, codes))
    findings = [
        replace(
            finding,
            filename=filename,
            related=tuple(r._replace(filename=r.filename or filename) for r in finding.related),
        )
        for finding in placed
        if finding
    ]
    findings += (error.finding(filename, cell) for cell, error in program.broken_cells.items())
    return found._replace(
        findings=sorted(findings, key=lambda finding: (finding.cell or 0, finding.location, finding.code))
    )


def _switched_on(findings: list[Finding], settings: Settings, filename: str) -> list[Finding]:
    if catalogue.UNREADABLE in settings.codes_for(filename):
        return findings
    return [finding for finding in findings if finding.code != catalogue.UNREADABLE]
