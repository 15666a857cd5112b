"""TL201: a Python loop over the elements or samples of a device tensor."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    Criterion,
    grows_with_laps,
)
from torchlint.findings import Severity
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.element_loop.elements import elements
from torchlint.rules.element_loop.lists import ItemWork, item_work
from torchlint.rules.element_loop.purpose import is_meant
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.severity import is_for_users
from torchlint.semantic.model.sites import Loop


class ElementLoop(Rule):
    covers = frozenset({"TL101", "TL102", "TL103", "TL106", "TL201"})

    def visit_For(self, node: cst.For) -> None:
        self._check(node)

    def visit_While(self, node: cst.While) -> None:
        self._check(node)

    def visit_CompFor(self, node: cst.CompFor) -> None:
        self._check(node)

    def _check(self, node: cst.For | cst.While | cst.CompFor) -> None:
        loop = self.facts.loop(node)
        found = elements(self.facts, loop) if loop is not None else None
        if loop is None:
            return
        if found is None:
            self._check_list(loop)
            return
        hot = heat(self.facts, loop.node)
        if hot.level is Level.NEVER:
            return
        cost = "syncs to read" if found.reads else "goes to the GPU for"
        summary = f"This loop {cost} {self.quote(found.tensor)} one element or sample at a time"
        advice = "Use whole-tensor ops: broadcasting, masks, `gather` or `einsum`"
        if found.only_reads:
            advice = "Call `.tolist()` once before the loop and use that list, unless the loop edits the tensor"
        elif found.reads:
            advice += (
                ". If Python needs values that the loop does not edit, call `.tolist()` or `.cpu()` once before "
                "the loop"
            )
        # Outside training, a few launches for each sample are often meant.
        report = self.report_sync if found.reads else self.report
        launches = (
            Severity.WARNING if is_in_training(self.facts, hot) or is_for_users(self.facts, node) else Severity.INFO
        )
        severity = (
            Severity.INFO if is_meant(self.facts, loop, found, hot) else Severity.ERROR if found.reads else launches
        )
        report(loop.node, severity, summary, advice, hot, tensor=found.tensor, multiplies=True)

    def _check_list(self, loop: Loop) -> None:
        work = item_work(self.facts, loop)
        if work is None or loop.iterable is None or not (hot := heat(self.facts, loop.node)).is_hot:
            return
        items = self.quote(loop.iterable, "a list")
        summary = f"This loop launches GPU ops for each item of {items}, and the results are then joined"
        if work is ItemWork.LABELS:
            advice = "Number all rows at once, with `torch.repeat_interleave(lengths, output_size=total)`"
            self.report(loop.node, Severity.WARNING, summary, advice, hot)
        else:
            advice = "Join the items first, and run each elementwise op once on the whole"
            self.report(loop.node, Severity.INFO, summary, advice, hot)


CRITERION = Criterion(grows_with_laps, spans_loop=True, removes=(Cause.READ, Cause.UPLOAD), lowers=("syncs", "ops"))
