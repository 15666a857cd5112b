"""Runs the rules over one parsed file."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import libcst as cst

from torchlint import catalogue, rules
from torchlint.findings import Edit, Finding, Fix
from torchlint.fixing.rewrite import Rewrite
from torchlint.lint.walk import walk
from torchlint.rules import Report, Rule
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import explain, in_test
from torchlint.settings.options import Options
from torchlint.syntax.parsing import Source
from torchlint.syntax.positions import Span


class RuleError(Exception):
    """A rule, or the analysis that rules share, raised. The cause is chained."""

    def __init__(self, culprit: str) -> None:
        super().__init__(culprit)
        self.culprit = culprit


def run_rules(source: Source, codes: Collection[str], options: Options, filename: str) -> list[Finding]:
    """The findings of the rules with these codes, in source order and before any suppression.

    `filename` is relative to the project's root where there is one: the analysis reads it to tell tests from programs.
    """
    with _blaming("the analysis"):
        facts = Facts(source, options, filename)
    visitors = {code: rules.visitor(code)(facts) for code in sorted(codes) if rules.exists(code)}
    for code, rule in visitors.items():
        with _blaming(code):
            walk(facts.tree, rule)
    findings = []
    for code, report in _uncovered(facts, visitors):
        with _blaming(code):
            findings.append(_finding(facts, code, report))
    facts.release()
    return sorted(findings, key=lambda finding: (finding.location, finding.code))


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:
        raise RuleError(culprit) from error


def _uncovered(facts: Facts, rules: dict[str, Rule]) -> Iterator[tuple[str, Report]]:
    """One report for each cause, outside tests."""
    covering = {report.node: rule.covers for rule in rules.values() if rule.covers for report in rule.reports.values()}
    kinds = {type(node) for node in covering}
    for code, rule in rules.items():
        for report in rule.reports.values():
            if kinds and any(code in covering.get(outer, ()) for outer in facts.tree.around(report.node, *kinds)):
                continue
            if not in_test(facts, facts.site(report.node).scope):
                yield code, report


def _finding(facts: Facts, code: str, report: Report) -> Finding:
    positions, node = facts.source.positions, report.node
    start, end = positions.span(node)
    if isinstance(node, (cst.For, cst.While)):
        end = positions.outer_span(node.iter if isinstance(node, cst.For) else node.test).end
    codemod = rules.codemod(code)
    rewrite = codemod(facts, node) if codemod is not None else None
    return Finding(
        code=code,
        name=catalogue.rules()[code].name,
        severity=report.severity,
        summary=report.summary,
        location=positions.location(start),
        end_location=positions.location(end),
        heat=explain(facts, report.heat) if report.heat is not None else "",
        advice=report.advice,
        fix=_fix(facts, node, rewrite) if rewrite is not None else None,
    )


def _fix(facts: Facts, node: cst.CSTNode, rewrite: Rewrite) -> Fix | None:
    """The rewrite as edits, unless it would lose a comment."""
    positions, text = facts.source.positions, facts.source.text
    written = "\n".join(replacement.text for replacement in rewrite.replacements)
    removed: list[Span] = [span for span, _ in rewrite.replacements if "#" in text[span.start : span.end]]
    comments = [text[start:end] for span in removed for start, end in positions.comments(node, span)]
    if any(written.count(comment) < comments.count(comment) for comment in comments):
        return None
    edits = (
        Edit(new, positions.location(span.start), positions.location(span.end))
        for span, new in sorted(rewrite.replacements, key=lambda replacement: replacement.span)
    )
    return Fix(rewrite.applicability, rewrite.message, tuple(edits), rewrite.group)
