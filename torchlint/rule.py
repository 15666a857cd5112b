"""What every rule is: a libcst visitor that reads facts and reports."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import libcst as cst

from torchlint.analysis.calls import Call
from torchlint.analysis.facts import Facts
from torchlint.analysis.heat import Heat
from torchlint.findings import Severity

_MAX_QUOTED = 40


class Report(NamedTuple):
    node: cst.CSTNode
    severity: Severity
    summary: str
    advice: str
    heat: Heat | None


class Rule(cst.CSTVisitor):
    """The engine's one walk calls `visit_<Node>` for each node, and `check_call` for the calls that a rule names."""

    calls: ClassVar[frozenset[str]] = frozenset()
    """The last names of the callees that `check_call` is given."""
    covers: ClassVar[frozenset[str]] = frozenset()
    """The codes of findings that have the same cause as one of this rule's when they lie inside it."""

    once_per_statement: ClassVar[bool] = False
    """Whether one statement's findings that give the same advice are told once."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts = facts
        self.reports: dict[tuple[int, str], Report] = {}

    def check_call(self, call: Call) -> None:
        """Looks at one resolved call."""

    def report(
        self, node: cst.CSTNode, severity: Severity, summary: str, advice: str, heat: Heat | None = None
    ) -> None:
        """Reports a node. The rule's codemod, if it has one, is given the same node."""
        key = (id(self.facts.tree.statement(node)), advice) if self.once_per_statement else (id(node), "")
        self.reports.setdefault(key, Report(node, severity, summary, advice, heat))

    def quote(self, node: cst.CSTNode, otherwise: str = "a tensor") -> str:
        """The node's code for a message, if it is short."""
        code = self.facts.source.code(node)
        return f"`{code}`" if len(code) <= _MAX_QUOTED and "\n" not in code and "`" not in code else otherwise
