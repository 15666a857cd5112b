"""What every rule is, and how one is found: by the name of its page, so that no list names them.

A rule is a module with a `Rule` and a `CRITERION`. If it has a fix or long helpers it is a folder, and the fix is
`fix(facts, node)` in its `fix.py`, which is imported only once there is a finding.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import ClassVar, NamedTuple

import libcst as cst

from torchlint import catalogue
from torchlint.evidence.criteria import Criterion
from torchlint.findings import Severity
from torchlint.fixing.rewrite import Rewrite
from torchlint.knowledge.advice import READ_ONCE, WAIT_FIRST, is_general
from torchlint.project.context import Level
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.effects.remedies import is_sync_needed
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat
from torchlint.semantic.heat.project import is_always_compiled
from torchlint.semantic.heat.severity import is_in_long_step, severity_at
from torchlint.semantic.model.calls import Call

_MAX_QUOTED = 40


class Report(NamedTuple):
    node: cst.CSTNode
    severity: Severity
    summary: str
    advice: str
    heat: Heat | None
    stands_for: tuple[str, ...] = ()
    """The codes of the findings that it has taken the place of."""
    repeats: tuple[cst.CSTNode, ...] = ()
    """The other nodes of its statement that it is told for. See `Rule.once_per_statement`."""


class Rule(cst.CSTVisitor):
    """A libcst visitor that knows the file's facts. `facts.tree.module.visit(rule)` fills its `reports`."""

    calls: ClassVar[frozenset[str]] = frozenset()
    """The last names of the callees that `check_call` is given."""
    covers: ClassVar[frozenset[str]] = frozenset()
    """The codes of findings that have the same cause as one of this rule's when they lie inside it."""

    shares: ClassVar[frozenset[str]] = frozenset()
    """The codes of findings that have the same cause as one of this rule's when they overlap it. See `merge`."""
    once_per_statement: ClassVar[bool] = False
    """Whether one statement's findings that give the same advice are told once, by one that spans their lines."""
    is_compiled_away: ClassVar[bool] = False
    """Whether the cost is gone in code that is always compiled."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts = facts
        self.reports: dict[tuple[int, str], Report] = {}

    def check_call(self, call: Call) -> None:
        """Looks at one resolved call. They come in the order of evaluation, as the visit leaves the module."""

    def on_leave(self, original_node: cst.CSTNode) -> None:
        if self.calls and original_node is self.facts.tree.module:
            for call in self.facts.calls_named(self.calls):
                self.check_call(call)
        super().on_leave(original_node)

    def report(
        self,
        node: cst.CSTNode,
        severity: Severity,
        summary: str,
        advice: str,
        heat: Heat | None = None,
        *,
        tensor: cst.CSTNode | None = None,
        multiplies: bool = False,
    ) -> None:
        """Reports a node, which the rule's codemod is then given. With a `heat`, `severity` is that in a step.

        A warning needs advice that fits the line, so with a general one it becomes `info`.
        An error stays one only if its `tensor` is shown to be on the GPU. `multiplies` says that the rule has seen
        the cost repeat, as when one mask is used several times. The loops around the node and around its callers are
        the analysis's to find and to name: see `semantic.heat.multipliers`.
        """
        if self.is_compiled_away and is_always_compiled(self.facts, node):
            return
        if severity is Severity.WARNING and is_general(advice):
            severity = Severity.INFO
        if heat is not None:
            severity = severity_at(self.facts, node, heat, severity, tensor, multiplies)
        key = (id(self.facts.tree.statement(node)), advice) if self.once_per_statement else (id(node), "")
        first = self.reports.setdefault(key, Report(node, severity, summary, advice, heat))
        if first.node is not node:
            self.reports[key] = first._replace(repeats=(*first.repeats, node))

    def report_sync(
        self,
        node: cst.CSTNode,
        severity: Severity,
        summary: str,
        advice: str,
        heat: Heat | None = None,
        *,
        tensor: cst.CSTNode | None = None,
        multiplies: bool = False,
    ) -> None:
        """Reports a sync with advice that takes it away, unless it keeps a copy from racing."""
        if not is_sync_needed(self.facts, node):
            multiplies = multiplies or (advice == READ_ONCE and heat is not None and heat.level is Level.STEP)
            if severity is Severity.WARNING and heat and not multiplies and is_in_long_step(self.facts, node, heat):
                severity = Severity.INFO
            advice += WAIT_FIRST * may_guard_copy(self.facts, node)
            self.report(node, severity, summary, advice, heat, tensor=tensor, multiplies=multiplies)

    def can_be_covered(self, report: Report) -> bool:
        """False if it has a cause of its own, whatever rule `covers` this one."""
        return True

    def merge(self, own: Report, other: Report) -> Report | None:
        """The other rule's report with what this one adds, or None if this one takes its place."""
        return None

    def quote(self, node: cst.CSTNode, otherwise: str = "a tensor") -> str:
        """The node's code for a message, if it is short."""
        code = self.facts.source.code(node)
        return f"`{code}`" if len(code) <= _MAX_QUOTED and "\n" not in code and "`" not in code else otherwise


def exists(code: str) -> bool:
    """False for the codes that are about torchlint's own input, which have a page and no more."""
    return code not in (catalogue.UNREADABLE, catalogue.UNUSED_SUPPRESSION)


@cache
def visitor(code: str) -> type[Rule]:
    module = _module(code)
    kinds = (kind for kind in vars(module).values() if isinstance(kind, type) and issubclass(kind, Rule))
    return next(kind for kind in kinds if kind.__module__ == module.__name__)


@cache
def codemod(code: str) -> Callable[[Facts, cst.CSTNode], Rewrite | None] | None:
    module = _module(code)
    name = f"{module.__name__}.fix"
    return import_module(name).fix if hasattr(module, "__path__") and find_spec(name) else None


def criterion(code: str) -> Criterion:
    found: Criterion = _module(code).CRITERION
    return found


def _module(code: str) -> ModuleType:
    return import_module(f"{__name__}.{catalogue.rules()[code].name.replace('-', '_')}")
