"""Runs the rules over one parsed file."""

from __future__ import annotations

from collections.abc import Collection

from torchlint.analysis.options import Options
from torchlint.findings import Finding
from torchlint.source.parsing import Source


class RuleError(Exception):
    """A rule, or the analysis that rules share, raised. The cause is chained."""

    def __init__(self, culprit: str) -> None:
        super().__init__(culprit)
        self.culprit = culprit


def run_rules(source: Source, codes: Collection[str], options: Options, filename: str) -> list[Finding]:
    """The findings of the rules with these codes, in source order and before any suppression.

    `filename` is relative to the project's root where there is one: the analysis reads it to tell tests from programs.
    """
    return []
