"""TL701: what splits the graph, in code that `torch.compile` reaches."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import (
    Criterion,
    ran_compiled,
)
from torchlint.findings import Severity
from torchlint.knowledge.switches import Switch
from torchlint.project.context import Region
from torchlint.project.summary import Cooling
from torchlint.rules import Report, Rule
from torchlint.rules.graph_break import breaks
from torchlint.rules.graph_break.breaks import Break
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.flow import is_unconditional
from torchlint.semantic.effects.syncs import is_tensor_test, may_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import place_of
from torchlint.semantic.heat.project import (
    has_switch,
    may_be_compiled,
    region_of,
)
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.options import is_optional
from torchlint.syntax.nodes import descendants, last_name


class GraphBreak(Rule):
    shares = frozenset({"TL101", "TL103", "TL104", "TL105", "TL106", "TL202"})
    once_per_statement = True
    _stuck: Scope | None = None

    def visit_FunctionDef(self, node: cst.FunctionDef) -> bool:
        return may_be_compiled(self.facts, self.facts.scope(node))

    def visit_Call(self, node: cst.Call) -> None:
        call = self.facts.call(node)
        if call is not None and not self._is_in_broken_test(node):
            self._report(breaks.of_call(self.facts, call))

    def visit_Subscript(self, node: cst.Subscript) -> None:
        self._report(breaks.of_subscript(self.facts, node))

    def visit_If(self, node: cst.If) -> None:
        self._report(breaks.of_test(self.facts, node.test) or self._of_captured(node.test))

    def visit_IfExp(self, node: cst.IfExp) -> None:
        self._report(breaks.of_test(self.facts, node.test))

    def visit_While(self, node: cst.While) -> None:
        self._report(breaks.of_test(self.facts, node.test))

    def visit_Assert(self, node: cst.Assert) -> None:
        if type(node.msg) is cst.FormattedString and is_tensor_test(self.facts, node.test):
            self._report(Break(node.test, "An `assert` on a tensor, with an f-string,", "Give it a constant message"))

    def merge(self, own: Report, other: Report) -> Report | None:
        """Code that also runs uncompiled keeps the finding that says what it costs there."""
        found = region_of(self.facts, own.node)
        if found is None or found.is_always:
            return None
        return other._replace(summary=f"{other.summary}. It also {self._effect(own.node, found)}")

    def _of_captured(self, test: cst.BaseExpression) -> Break | None:
        """Where reading a number is no break, a branch on the variable that holds it is."""
        facts = self.facts
        read = facts.call(value_of(facts, test.left if type(test) is cst.Comparison else test))
        region = region_of(facts, test) if read is not None and read.op == "item" else None
        is_captured = region is not None and (region.fullgraph or has_switch(facts, Switch.CAPTURES_SCALARS))
        found = breaks.of_test(facts, read.node) if read is not None and is_captured else None
        return found and found._replace(node=test)

    def _is_in_broken_test(self, node: cst.CSTNode) -> bool:
        branch = self.facts.tree.statement(node)
        if not isinstance(branch, (cst.If, cst.While)):
            return False
        return self.facts.tree.contains(branch.test, node) and breaks.of_test(self.facts, branch.test) is not None

    def _report(self, found: Break | None) -> None:
        facts = self.facts
        # Only a branch that is taken is compiled.
        if found is None or facts.site(found.node).cooling is Cooling.ASIDE or is_optional(facts, found.node):
            return
        region = region_of(facts, found.node)
        if region is None or (found.option is not None and has_switch(facts, found.option)):
            return
        if region.fullgraph and found.option in (Switch.CAPTURES_SCALARS, Switch.CAPTURES_SHAPES):
            return
        is_in_branch = region.is_in_branch or not is_unconditional(facts, found.node)
        if (is_in_branch and found.option is Switch.ALLOWS_LOGGING) or self._has_given_up(found.node):
            return
        # A whole step is compiled knowing that its backward pass splits it.
        is_meant = last_name(found.node) == "backward" and not region.fullgraph
        severity = Severity.INFO if is_meant or facts.site(found.node).cooling else Severity.WARNING
        report = (
            self.report_sync if any(may_wait(self.facts, part) for part in descendants(found.node)) else self.report
        )
        report(found.node, severity, f"{found.how} {self._effect(found.node, region)}", found.advice)

    def _has_given_up(self, node: cst.CSTNode) -> bool:
        """After a break in a loop, Dynamo looks no further in that function."""
        site = self.facts.site(node)
        is_stuck, self._stuck = site.scope is self._stuck, site.scope if _is_in_loop(self.facts, node) else self._stuck
        return is_stuck

    def _effect(self, node: cst.CSTNode, region: Region) -> str:
        compiler = f"`torch.compile` at {place_of(self.facts, region.hop)}"
        if region.fullgraph:
            return f"is refused by {compiler}, which has `fullgraph=True`"
        if _is_in_loop(self.facts, node):
            return f"breaks the graph inside a loop, so {compiler} leaves this whole function uncompiled"
        return f"breaks the graph of {compiler}"


def _is_in_loop(facts: Facts, node: cst.CSTNode) -> bool:
    """Python tests a `while` once before the loop, so a break there only splits the graph."""
    loops = (loop.node for loop in facts.site(node).loops())
    return any(isinstance(loop, (cst.For, cst.While)) and facts.tree.contains(loop.body, node) for loop in loops)


CRITERION = Criterion(ran_compiled, (Probe.COMPILED,), needs="whether the code runs compiled")
