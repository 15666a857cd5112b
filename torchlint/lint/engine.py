"""Runs the rules over one parsed file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import libcst as cst

from torchlint import catalogue, rules
from torchlint.findings import Applicability, Edit, Finding, Fix, Related
from torchlint.fixing.applying.passes import is_fixable
from torchlint.fixing.rewrite import Rewrite
from torchlint.fixing.vetting import vetted
from torchlint.lint.causes import one_for_each
from torchlint.lint.walk import walk
from torchlint.project.context import Context, Hop
from torchlint.project.summary import Asked, Spot, Summary
from torchlint.rules import Report
from torchlint.semantic.effects.exports import whole_summary
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import explain, is_in_training
from torchlint.semantic.heat.multipliers import with_multiplier
from torchlint.semantic.summary.records import records
from torchlint.settings.options import Options
from torchlint.syntax.parsing import Source


class RuleError(Exception):
    """A rule, or the analysis that rules share, raised. The cause is chained."""

    def __init__(self, culprit: str) -> None:
        super().__init__(culprit)
        self.culprit = culprit


class Review(NamedTuple):
    findings: list[Finding]
    """In source order, and before any suppression."""
    asked: Sequence[Asked]
    summary: Summary | None
    ties: frozenset[tuple[str, str]] = frozenset()
    """Pairs of codes, where the first rule's findings would be different without the second rule."""


def run_rules(
    source: Source, codes: Collection[str], options: Options, filename: str, context: Context, summarises: bool = False
) -> Review:
    """`filename` is relative to the settings' root, if any: the analysis reads it to tell tests from programs."""
    with _blaming("the analysis"):
        facts = Facts(source, options, filename, context)
        summary = whole_summary(facts) if summarises else None
    visitors = {code: rules.visitor(code)(facts) for code in sorted(codes) if rules.exists(code)}
    for code, rule in visitors.items():
        with _blaming(code):
            walk(facts.tree, rule)
    findings, reported, ties = [], set(), set[tuple[str, str]]()
    for code, report in one_for_each(facts, visitors, ties):
        reported.add(facts.site(report.node).scope)
        with _blaming(code):
            findings.append(_finding(facts, code, report))
    if summary is not None:
        weighed = {each.function for _, arguments in facts.asked for each in arguments if type(each) is Spot}
        summary = summary._replace(suspects=sorted(weighed.union(records(facts).numbers[scope] for scope in reported)))
    asked = [Asked(question, arguments, answer) for (question, arguments), answer in facts.asked.items()]
    facts.release()
    if context.has_values and any(is_fixable(finding, unsafe=False) for finding in findings):
        proved = run_rules(source, codes, options, filename, context.without_values())
        ties |= proved.ties
        findings = list(map(partial(_proved_here, {finding.fix for finding in proved.findings}), findings))
    return Review(
        sorted(findings, key=lambda finding: (finding.location, finding.code)), asked, summary, frozenset(ties)
    )


def _proved_here(proved: set[Fix | None], finding: Finding) -> Finding:
    """What other files show can forbid a fix. It never makes one safe."""
    fix = finding.fix
    if fix is None or fix in proved or fix.applicability is Applicability.UNSAFE:
        return finding
    return replace(finding, fix=fix.assuming("the values are always what other files show them to be"))


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise
    except Exception as error:
        raise RuleError(culprit) from error


def _finding(facts: Facts, code: str, report: Report) -> Finding:
    positions, node = facts.source.positions, report.node
    start, end = positions.span(node)
    if isinstance(node, (cst.For, cst.While)):
        end = positions.outer_span(node.iter if isinstance(node, cst.For) else node.test).end
    location, own_end = positions.location(start), positions.location(end)
    last = max((positions.location(positions.span(each).end) for each in report.repeats), default=own_end)
    runs_on = last.row > own_end.row
    codemod = rules.codemod(code)
    made = ((each, codemod(facts, each)) for each in (node, *report.repeats)) if codemod is not None else ()
    rewrite = next(filter(None, (found and vetted(facts, each, found) for each, found in made)), None)
    why, path = explain(facts, report.heat, node) if report.heat is not None else ("", ())
    why = with_multiplier(facts, report.heat, why) if report.heat is not None else why
    return Finding(
        code=code,
        name=catalogue.rules()[code].name,
        severity=report.severity,
        summary=report.summary,
        location=location,
        end_location=last if runs_on else own_end,
        heat=why,
        advice=report.advice,
        fix=_fix(facts, rewrite) if rewrite is not None else None,
        related=tuple(_related(facts, hop, is_cause=not index) for index, hop in enumerate(path)),
        is_in_training=report.heat is not None and is_in_training(facts, report.heat),
        stands_for=report.stands_for,
        first_end=(own_end.row - location.row, own_end.column) if runs_on else None,
    )


def _related(facts: Facts, hop: Hop, is_cause: bool) -> Related:
    filename = hop.file and os.path.join(facts.context.root, *hop.file.split("/"))
    where = f"`{hop.title}`" if hop.title else "the top level"
    return Related(filename, hop.row, hop.cell, f"It starts here, in {where}" if is_cause else f"Called from {where}")


def _fix(facts: Facts, rewrite: Rewrite) -> Fix:
    positions = facts.source.positions
    edits = (
        Edit(new, positions.location(span.start), positions.location(span.end))
        for span, new in sorted(rewrite.replacements, key=lambda replacement: replacement.span)
    )
    return Fix(rewrite.applicability, rewrite.message, tuple(edits), rewrite.group, rewrite.assumptions)
