"""TL104: an op whose result's shape depends on device values, in hot code."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from torchlint.evidence.criteria import syncs_from
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.knowledge.advice import FIND_ONCE, FOR_SHAPE, SIZE_ARGUMENTS
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.effects.masks import MANY_SELECTIONS, selections_like
from torchlint.semantic.effects.remedies import for_selection, is_only_reduced
from torchlint.semantic.effects.syncs import mask_index, op_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import last_name, names_in

_FIND_POSITIONS = ("nonzero", "argwhere", "where")
_FLATTENS = ("squeeze", "flatten", "view", "reshape", "ravel")
_GROUP = "Group once before the loop: `argsort` by the key, and read all the counts with one `.tolist()`"


class DynamicShape(Rule):
    calls = ops.waiting_for(Cause.SHAPE)
    once_per_statement = True

    def check_call(self, call: Call) -> None:
        facts = self.facts
        if op_wait(facts, call) is not Cause.SHAPE or _goes_to_host(facts, call):
            return
        if _repeats_nonzero(facts, call):
            advice = "If the mask has one dimension, leave it out: `nonzero` gives sorted, distinct positions"
        elif call.op in _FIND_POSITIONS and self._groups(call.node):
            advice = _GROUP
        else:
            advice = FOR_SHAPE.get(call.op) or for_selection(facts, call.node)
        self._report(call.node, f"`{call.op}`", advice, call.op in SIZE_ARGUMENTS)

    def visit_Subscript(self, node: cst.Subscript) -> None:
        facts, mask = self.facts, mask_index(self.facts, node)
        if mask is not None:
            is_stored = type(facts.tree.parent(node)) in (cst.AssignTarget, cst.AugAssign)
            how = f"Indexing with {self.quote(mask, 'a mask')}"
            self._report(node, how, for_selection(facts, node), is_stored, selections_like(facts, node))

    def _groups(self, node: cst.CSTNode) -> bool:
        loop = self.facts.site(node).loop
        return loop is not None and selects_group(self.facts, node, loop)

    def _report(
        self, node: cst.CSTNode, how: str, advice: str, is_needless: bool, alike: Sequence[cst.CSTNode] = ()
    ) -> None:
        """`is_needless` says that no code gets a result of the smaller shape. `alike` select by the same mask."""
        hot, multiplies = heat(self.facts, node), len(alike) >= MANY_SELECTIONS
        # Outside a step, a loop that selects is mostly one that is there to build results of different sizes.
        is_needless = is_needless or multiplies or (hot.is_hot and is_only_reduced(self.facts, node))
        if hot.level is Level.STEP or (hot.is_hot and is_needless):
            summary = f"{how} syncs to learn how many elements there are"
            if multiplies:
                summary += f", and the same mask does so {len(alike)} times"
            # One change mends all the uses of a mask, so one warning stands for them.
            is_told = advice == FIND_ONCE and any(
                for_selection(self.facts, it) == advice for it in alike[: alike.index(node)]
            )
            self.report_sync(
                node, Severity.INFO if is_told else Severity.WARNING, summary, advice, hot, multiplies=multiplies
            )


def _repeats_nonzero(facts: Facts, call: Call) -> bool:
    """Whether it asks only for the distinct values among all that `nonzero` gave."""
    if call.op not in ("unique", "unique_consecutive") or len(call.operands) != 1 or call.keywords:
        return False
    steps = (step for step in chain(facts, call.subject) if type(step) is not cst.Name)
    maker = facts.call(next((step for step in steps if last_name(step) not in _FLATTENS), None))
    return maker is not None and maker.op in ("nonzero", "argwhere")


def _goes_to_host(facts: Facts, call: Call) -> bool:
    """Whether the result is at once copied to the host, which waits as well and has a finding of its own."""
    taker = consuming_call(facts, call.node)
    while taker is not None and taker.op in ops.VIEWS:
        taker = consuming_call(facts, taker.node)
    return taker is not None and taker.op in ("cpu", "tolist")


def selects_group(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    """Whether it selects one group among many, as an expert's tokens are: its mask depends on the loop's key."""
    return pace(facts, loop) is not Pace.STEP and bool(names_in(node) & names_in(loop.target))


CRITERION = syncs_from(Cause.SHAPE)
