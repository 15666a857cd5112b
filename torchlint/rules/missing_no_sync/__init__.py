"""TL801: gradient accumulation under DDP that reduces on every micro-batch."""

from __future__ import annotations

from collections.abc import Callable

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
from torchlint.project import questions
from torchlint.project.context import Level
from torchlint.project.summary import Cooling, Effects
from torchlint.rules import Rule
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.project import ask, call_does, has_switch, number, own_switches
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.summary.evidence import is_optimizer, is_optimizer_step
from torchlint.syntax.nodes import (
    descendants,
    int_literal,
    last_name,
    path,
    small_statements,
)
from torchlint.wording import plural

_MOST_CALLS = 2
_BRANCHES: tuple[type[cst.CSTNode], ...] = (cst.If, cst.IfExp, cst.BooleanOperation, cst.Try, cst.TryStar, cst.Match)
_SPARERS = ("no_sync", "require_backward_grad_sync")


class MissingNoSync(Rule):
    calls = frozenset({"backward"})

    def check_call(self, call: Call) -> None:
        if call.op == "backward":
            self._check(call, lambda: _accumulates(self.facts, call, _MOST_CALLS))

    def visit_BinaryOperation(self, node: cst.BinaryOperation) -> None:
        """A helper that backpropagates, and is told by `i % n == 0` when to step."""
        facts, tree = self.facts, self.facts.tree
        test = tree.parent(node) if type(node.operator) is cst.Modulo else None
        given = tree.parent(test) if type(test) is cst.Comparison else None
        call = facts.call(tree.parent(given)) if type(given) is cst.Arg else None
        if call is None or call.callees or facts.value(node.right).const == 1:
            return
        if any(is_optimizer(facts, each) for each in call.args):
            self._check(call, lambda: call_does(facts, call, Effects.TRAINS))

    def _check(self, call: Call, accumulates: Callable[[], bool]) -> None:
        facts, scope = self.facts, call.site.scope
        if not ask(facts, questions.is_data_parallel, number(facts, scope)):
            return
        if _leaves_out_forward(facts, call):
            summary = "The forward pass ran outside `no_sync()`, so DDP still reduces the gradients of this micro-batch"
            advice = "Run the forward pass under `no_sync()` too"
        elif not _is_spared(facts, scope, _MOST_CALLS) and not _may_be_otherwise(facts, call) and accumulates():
            summary = "DDP reduces the gradients of every micro-batch, though the optimizer steps only after several"
            advice = "Run forward and backward under `no_sync()`, for all but the last micro-batch"
            if may_be_skipped(facts, call):
                advice += ". That one must never skip its backward pass, or the ranks step with different gradients"
        else:
            return
        if (hot := heat(facts, call.node)).level >= Level.UNKNOWN:
            self.report(call.node, Severity.WARNING, summary, advice, hot)


def may_be_skipped(facts: Facts, backward: Call) -> bool:
    """Whether a pass of its loop can go on past it without running it. A `continue` skips the step as well."""
    whole = (backward.site.loop or backward.site.scope).node
    around = (it for it in facts.tree.around(backward.node, *_BRANCHES, cst.With) if facts.tree.contains(whole, it))
    return any(
        type(it) is not cst.With or any(last_name(each.item) == "suppress" for each in it.items) for it in around
    )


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
        is_whole = scope.parent is None or any(call.name == "DistributedDataParallel" for call in facts.calls_in(scope))
        return not is_whole and not facts.callers(scope) and has_switch(facts, Switch.SPARES_REDUCTIONS)
    if any(type(node) is cst.Attribute and node.attr.value in _SPARERS for node in facts.tree.under(scope.node)):
        return True
    near = [call.site.scope for call in facts.callers(scope)] + [
        each for call in facts.calls_in(scope) for each in call.callees
    ]
    return bool(depth) and any(_is_spared(facts, other, depth - 1) for other in near)


def _may_be_otherwise(facts: Facts, backward: Call) -> bool:
    """Whether the file also shards, or the pass runs in a context that the project's `no_sync` may stand behind."""
    if "FullyShardedDataParallel" in facts.code or "fully_shard" in facts.code:
        return True
    contexts = (facts.call(item.item) for block in facts.tree.around(backward.node, cst.With) for item in block.items)
    is_own = any(
        call is None or not (call.qualified.startswith("torch.") or "autocast" in call.name) for call in contexts
    )
    return is_own and has_switch(facts, Switch.SPARES_REDUCTIONS)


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
    return is_optimizer_step(facts, call) or call_does(facts, call, Effects.UPDATES)


def _waits_its_turn(facts: Facts, step: Call, backward: Call) -> bool:
    tree = facts.tree
    between = tree.nodes[tree.last(backward.node) : tree.order(step.node)]
    skips = [node for node in between if type(node) is cst.If and type(small_statements(node.body)[-1]) is cst.Continue]
    around = [branch for branch in tree.around(step.node, cst.If) if not tree.contains(branch, backward.node)]
    is_interval = step.site.cooling is Cooling.INTERVAL and backward.site.cooling is None
    return is_interval or any(_counts(facts, branch) for branch in (*around, *skips))


def _counts(facts: Facts, branch: cst.If) -> bool:
    """Whether it tests `i % n`, where `n` may be over 1, or a count that it then sets back."""
    parts = [part for node in descendants(branch.test) for part in _meanings(facts, node)]
    periods = [part.right for part in parts if type(part) is cst.BinaryOperation and type(part.operator) is cst.Modulo]
    if periods:
        return any(facts.value(period).const != 1 for period in periods)
    resets = (
        each for each in small_statements(branch.body) if type(each) is cst.Assign and int_literal(each.value) == 0
    )
    is_reset = type(branch.test) is cst.Comparison and path(branch.test.left) in {
        path(each.targets[0].target) for each in resets
    } - {None}
    return is_reset or any(last_name(part).lower() in names.ACCUMULATION for part in parts)


def _meanings(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode]:
    """The node and, for a variable or a parameter, the parts of what it is given."""
    return [
        node,
        *(part for source in (sources(facts, node) if type(node) is cst.Name else ()) for part in descendants(source)),
    ]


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


CRITERION = Criterion(_judge, (Probe.RANKS,), needs="a model under DDP", lowers=("reductions",))
