"""A finding as something that a run can test: where its code is, and what to watch there."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlint import rules
from torchlint.confirm import syntax
from torchlint.confirm.child.protocol import Watch
from torchlint.confirm.syntax import Extent, Syntax, extent
from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import Criterion
from torchlint.findings import Finding


@dataclass(frozen=True, slots=True)
class Claim:
    criterion: Criterion
    span: Extent
    """The flagged expression, or the whole of a flagged loop."""
    watch: Watch
    optional: bool = False
    """Whether its statement can run without it, as with one branch of a conditional expression."""
    scripted: bool = False
    """Whether TorchScript runs it, in which case Python never does."""
    clock_rows: tuple[int, ...] = ()
    """For a timer, the rows that took the readings which it uses."""


def claim_for(finding: Finding, filename: str, source: Syntax) -> Claim:
    criterion = rules.criterion(finding.code)
    span = Extent(source.point(finding.location), source.point(finding.end_location))
    first = Extent(span.start, source.point(finding.first_end_location))
    statements = source.statements_at(span.start)
    if not statements:
        return Claim(criterion, span, Watch(filename, span.start.row, span.end.row), optional=True)
    statement = statements[-1]
    rows = syntax.header(statement)
    if criterion.spans_loop:
        first = span = _loop(statement, span)
    graphs = Probe.GRAPHS in criterion.probes
    last_row = max(rows.end.row, span.end.row)
    scope = next((each for each in reversed(statements) if isinstance(each, syntax.FUNCTIONS)), source.module)
    return Claim(
        criterion,
        span,
        Watch(
            filename,
            rows.start.row,
            last_row,
            graphs,
            _kept(statement) if graphs else "",
            Probe.COMPILED in criterion.probes,
        ),
        optional=any(_may_skip(outer, first) for outer in syntax.expressions_around(statement, first)),
        scripted=any(map(_is_scripted, statements)),
        clock_rows=_clock_rows(scope, statement) if Probe.CLOCKS in criterion.probes else (),
    )


def _loop(statement: ast.stmt, span: Extent) -> Extent:
    if isinstance(statement, syntax.LOOPS) and span.start == extent(statement).start:
        return extent(statement)
    loops = [extent(node) for node in ast.walk(statement) if isinstance(node, syntax.COMPREHENSIONS)]
    return next((loop for loop in reversed(loops) if loop.contains(span)), extent(statement))


def _may_skip(outer: ast.expr, span: Extent) -> bool:
    if isinstance(outer, ast.IfExp):
        return extent(outer.body).contains(span) or extent(outer.orelse).contains(span)
    if isinstance(outer, ast.BoolOp):
        return span.start >= extent(outer.values[0]).end
    return isinstance(outer, (ast.Lambda, *syntax.COMPREHENSIONS)) and extent(outer) != span


def _is_scripted(statement: ast.stmt) -> bool:
    return any(
        syntax.last_name(each) in ("script", "script_method") for each in getattr(statement, "decorator_list", ())
    )


def _kept(statement: ast.stmt) -> str:
    """`loss` in `losses.append(loss)` or `losses[i] = loss`, where no torch function is called."""
    value = getattr(statement, "value", None)
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Call) and len(value.args) == 1:
        value = value.args[0]
    if isinstance(value, (ast.List, ast.Tuple)) and len(value.elts) == 1:
        value = value.elts[0]
    return syntax.dotted(value) if value else ""


def _clock_rows(scope: ast.AST, statement: ast.stmt) -> tuple[int, ...]:
    used = {syntax.dotted(node) for node in ast.walk(statement)} - {""}
    assignments = (node for node in ast.walk(scope) if isinstance(node, ast.Assign))
    return tuple(node.lineno for node in assignments if used.intersection(map(syntax.dotted, node.targets)))
