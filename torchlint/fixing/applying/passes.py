"""Fixing and linting again until no fix is left."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from torchlint import catalogue
from torchlint.files.code import Code, with_line_feeds
from torchlint.files.compiling import compiles
from torchlint.files.magics import mask
from torchlint.findings import Applicability, Finding
from torchlint.fixing.applying.splicing import splice

# Each finding may need a pass of its own, and a fix may uncover another.
_SPARE_PASSES = 50


@dataclass(frozen=True, slots=True)
class Fixed:
    code: Code
    findings: list[Finding]
    """What is left, with its places in `code`."""
    counts: Counter[str]
    """How many findings of each rule were fixed."""
    before: list[Finding]
    """The findings in the code as it was."""


class BadFix(Exception):
    """Fixes would break the code, or never come to an end. It is a fault of torchlint's, and nothing is changed."""

    def __init__(self, culprits: list[Finding], harm: str) -> None:
        codes = ", ".join(sorted({finding.code for finding in culprits}))
        super().__init__(f"the fix of {codes} {harm}")


def is_fixable(finding: Finding, unsafe: bool) -> bool:
    return finding.fix is not None and (unsafe or finding.fix.applicability is Applicability.SAFE)


def fix_to_the_end(code: Code, lint: Callable[[Code], list[Finding]], unsafe: bool) -> Fixed:
    """Raises `BadFix`. `lint` parses each new text, so what comes back has parsed."""
    findings = before = lint(code)
    counts = Counter[str]()
    passes_left = len(findings) + _SPARE_PASSES
    while fixable := [finding for finding in findings if is_fixable(finding, unsafe)]:
        fixed, applied = splice(code, fixable)
        passes_left -= 1
        if fixed == code or not passes_left:
            raise BadFix(applied, "does not converge")
        left = lint(fixed)
        if _broken_cells(left) - _broken_cells(findings) or _stopped_compiling(code, fixed):
            raise BadFix(applied, "would leave a syntax error")
        counts.update(finding.code for finding in applied)
        code, findings = fixed, left
    return Fixed(code, findings, counts, before)


def _broken_cells(findings: list[Finding]) -> set[int | None]:
    return {finding.cell for finding in findings if finding.code == catalogue.UNREADABLE}


def _stopped_compiling(before: Code, after: Code) -> bool:
    """The compiler refuses some text that parses, such as a keyword that is given twice."""

    def is_valid(text: str) -> bool:
        return compiles(mask(with_line_feeds(text)).text if before.is_notebook else text)

    return any(
        old != new and not is_valid(new) and is_valid(old) for old, new in zip(before.cells, after.cells, strict=True)
    )
