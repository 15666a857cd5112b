"""TL801: gradient accumulation under DDP that reduces on every micro-batch."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import (
    CONFIRMED,
    INCONCLUSIVE,
    REFUTED,
    Criterion,
    Evidence,
    Ruling,
    needs_repeats,
)
from torchlint.findings import Severity
from torchlint.knowledge import names
from torchlint.knowledge.switches import Switch
from torchlint.project.context import Level
from torchlint.project.summary import Does
from torchlint.rules import Rule
from torchlint.semantic.bindings.sources import definition, sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.steps import ask, call_does, has_switch, number, own_switches
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Cooling
from torchlint.semantic.summary.steps import is_optimizer_step
from torchlint.syntax.nodes import descendants, last_name
from torchlint.wording import plural

_MOST_CALLS = 2
_SPARERS = ("no_sync", "require_backward_grad_sync")


class MissingNoSync(Rule):
    calls = frozenset({"backward"})

    def check_call(self, call: Call) -> None:
        facts, scope = self.facts, call.site.scope
        if call.op != "backward" or not ask(facts, "is data parallel", number(facts, scope)):
            return
        if _leaves_out_forward(facts, call):
            summary = "The forward pass ran outside `no_sync()`, so DDP still reduces the gradients of this micro-batch"
            advice = "Run the forward pass under `no_sync()` too"
        elif not _is_spared(facts, scope, _MOST_CALLS) and _accumulates(facts, call, _MOST_CALLS):
            summary = "DDP reduces the gradients of every micro-batch, though the optimizer steps only after several"
            advice = "Run forward and backward under `no_sync()`, for all but the last micro-batch"
        else:
            return
        if (hot := heat(facts, call.node)).level >= Level.UNKNOWN:
            self.report(call.node, Severity.WARNING, summary, advice, hot)


def _leaves_out_forward(facts: Facts, backward: Call) -> bool:
    for block in facts.tree.around(backward.node, cst.With):
        contexts = (source for item in block.items for source in sources(facts, getattr(item.item, "func", item.item)))
        if any(last_name(context) == "no_sync" for context in contexts):
            runs = [call for call in facts.calls_in(backward.site.loop or backward.site.scope) if _may_run_model(call)]
            inside = (call for call in runs if facts.tree.contains(block.body, call.node))
            return any(call.runs_model for call in runs) and not any(inside)
    return False


def _may_run_model(call: Call) -> bool:
    return call.runs_model or not (
        call.op or call.qualified.startswith(("torch.", "builtins.")) or call.name == "scale"
    )


def _is_spared(facts: Facts, scope: Scope, depth: int) -> bool:
    """Whether it or a caller deals with the matter. In another file, any code that does may be a caller."""
    if Switch.SPARES_REDUCTIONS.name not in own_switches(facts):
        return not facts.callers(scope) and scope.parent is not None and has_switch(facts, Switch.SPARES_REDUCTIONS)
    if any(type(node) is cst.Attribute and node.attr.value in _SPARERS for node in facts.tree.under(scope.node)):
        return True
    near = [call.site.scope for call in facts.callers(scope)] + [
        each for call in facts.calls_in(scope) for each in call.callees
    ]
    return bool(depth) and any(_is_spared(facts, other, depth - 1) for other in near)


def _accumulates(facts: Facts, backward: Call, depth: int) -> bool:
    """Whether the nearest steps of an optimizer come only after several runs of the call."""
    loop, scope = backward.site.loop, backward.site.scope
    steps = [call for call in facts.calls_in(scope) if call is not backward and _updates(facts, call)]
    beside = [step for step in steps if loop is None or facts.tree.contains(loop.node, step.node)]
    if beside:
        return all(_waits_its_turn(facts, step, backward) for step in beside)
    if loop is not None:
        return any(
            step.site.loop is loop.site.loop and facts.tree.order(step.node) > facts.tree.last(loop.node)
            for step in steps
        )
    return bool(depth) and any(_accumulates(facts, call, depth - 1) for call in facts.callers(scope))


def _updates(facts: Facts, call: Call) -> bool:
    return is_optimizer_step(facts, call) or call_does(facts, call, Does.UPDATES)


def _waits_its_turn(facts: Facts, step: Call, backward: Call) -> bool:
    tests = [
        branch.test for branch in facts.tree.around(step.node, cst.If) if not facts.tree.contains(branch, backward.node)
    ]
    parts = (part for test in tests for node in descendants(test) for part in _meanings(facts, node))
    is_counted = any(
        type(getattr(part, "operator", None)) is cst.Modulo or last_name(part).lower() in names.ACCUMULATION
        for part in parts
    )
    return is_counted or (step.site.cooling is Cooling.INTERVAL and backward.site.cooling is None)


def _meanings(facts: Facts, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    return descendants(definition(facts, node)) if type(node) is cst.Name else iter([node])


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.early_reductions:
        return Ruling(
            CONFIRMED,
            f"{plural(counts.early_reductions, 'reduction')} came before another, with no step between",
            counts,
        )
    if counts.reductions:
        return needs_repeats(evidence, Ruling(REFUTED, "the optimizer stepped after each reduction", counts))
    return Ruling(INCONCLUSIVE, "no model ran under DDP", counts)


CRITERION = Criterion(_judge, (Probe.RANKS,), needs="a model under DDP")
