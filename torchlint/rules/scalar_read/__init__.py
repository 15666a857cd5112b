"""TL101: a device tensor read into Python, in hot code."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import syncs_from
from torchlint.findings import Severity
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.scalar_read.needs import is_hard_to_avoid
from torchlint.semantic.effects.changes import is_invariant
from torchlint.semantic.effects.remedies import for_read, for_size, for_text
from torchlint.semantic.effects.syncs import READING_CALLS, Read, ReadAs, is_needed_stop, scalar_reads
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call


class ScalarRead(Rule):
    calls = READING_CALLS
    once_per_statement = True

    def check_call(self, call: Call) -> None:
        self._check(call.node)

    def visit_FormattedStringExpression(self, node: cst.FormattedStringExpression) -> None:
        self._check(node)

    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        if type(node.operator) is cst.Modulo:
            self._check(node)

    def visit_Subscript(self, node: cst.Subscript) -> None:
        self._check(node)

    def _check(self, node: cst.CSTNode) -> None:
        for read in scalar_reads(self.facts, node):
            hot = heat(self.facts, node)
            # Outside a step, a loop that lists each result is the one copy at the end.
            is_result = hot.level is Level.LOOP and read.kind is ReadAs.LIST and not self._is_repeated(read.tensor)
            if hot.is_hot and not is_result and not is_needed_stop(self.facts, node, hot):
                summary = f"{read.how} syncs: the CPU waits for the GPU"
                severity = Severity.INFO if is_hard_to_avoid(self.facts, read) else Severity.WARNING
                self.report_sync(read.node, severity, summary, self._advice(read), hot)

    def _is_repeated(self, tensor: cst.BaseExpression) -> bool:
        loop = self.facts.site(tensor).loop
        return loop is not None and is_invariant(self.facts, tensor, loop)

    def _advice(self, read: Read) -> str:
        if read.kind is ReadAs.FACTOR:
            return "Multiply by the tensor instead"
        if read.kind in (ReadAs.SIZE, ReadAs.SLICE_BOUND):
            return for_size(self.facts, read.node)
        return for_text(self.facts, read.node) if read.kind is ReadAs.TEXT else for_read(self.facts, read.node)


CRITERION = syncs_from(Cause.READ, Cause.DOWNLOAD)
