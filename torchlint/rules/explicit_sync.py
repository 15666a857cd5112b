"""TL105: `synchronize`, `empty_cache` or `gc.collect` on every step."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, guarded
from torchlint.findings import Severity
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.project.summary import Gist
from torchlint.queries import query
from torchlint.rules import Rule
from torchlint.semantic.bindings.flow import precedes
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.effects.syncs import is_synchronize
from torchlint.semantic.effects.trainers import trainer_options
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_called_through
from torchlint.semantic.heat.project import only_does, reads_loader, trains
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.evidence import is_of_device
from torchlint.semantic.summary.gists import function_gists, is_conditional
from torchlint.values import Role
from torchlint.wording import plural

_TIME_LATER = "Time many steps at once. Or, if there is a GPU, record CUDA events and read them later"


class ExplicitSync(Rule):
    def visit_Module(self, node: cst.Module) -> None:
        for _, steps in trainer_options(self.facts, "torch_empty_cache_steps"):
            if self.facts.value(steps).const == 1:
                summary = "This has the trainer call `empty_cache` on every step, and the next must allocate again"
                self.report(steps, Severity.WARNING, summary, "Leave it out, or make it hundreds of steps")

    def visit_Expr(self, node: cst.Expr) -> None:
        facts = self.facts
        call, severity = facts.call(node.value), Severity.WARNING
        if call is None:
            return
        may_wrap = len(call.node.args) <= 1
        is_sync = is_synchronize(facts, call) or (may_wrap and only_does(facts, call, Gist.WAITS))
        if call.name == "empty_cache" and is_of_device(facts, call):
            summary = "`empty_cache` hands memory back to the driver, and the next step must allocate it again"
            advice = "Remove it, or call it only after running out of memory"
        elif call.qualified == "gc.collect" and facts.uses_torch:
            summary, advice = "`gc.collect` scans every Python object", "Remove it, or collect every n steps"
        elif may_wrap and only_does(facts, call, Gist.FREES_FOR_MANY):
            summary = f"`{call.name}` frees memory that the next step must allocate again"
            # The helper's own lines have the warning, which names only one of its callers.
            advice, severity = "Remove it, or call it only after running out of memory", Severity.INFO
        elif is_sync and not is_timed(facts, call):
            summary = f"`{call.name}` syncs: the CPU waits for the GPU"
            advice = "Remove it: work on one stream is already ordered"
        elif is_sync and _times_training(facts, call):
            summary = f"`{call.name}` syncs to time each step"
            advice, severity = _TIME_LATER, Severity.INFO
        else:
            return
        hot = heat(facts, node)
        if hot.level is not Level.STEP or is_conditional(facts, node):
            return
        if (Gist.WAITS, "") in function_gists(facts).get(call.site.scope, ()) and is_called_through(facts, hot):
            return  # Only a wrapper's callers show what the wait is for.
        if is_sync and call.site.loop is None and any(is_timed(facts, it) for it in facts.callers(call.site.scope)):
            return  # A caller's clock may count on it.
        if not is_sync and _ends_stream(facts, call):
            severity = Severity.INFO
        # `empty_cache` waits too, as it frees memory.
        if call.qualified == "gc.collect" or not may_guard_copy(facts, call.node):
            self.report(call.node, severity, summary, advice, hot)


def _ends_stream(facts: Facts, call: Call) -> bool:
    """Whether it follows a loop that yields as it goes, and so runs once for a whole generation."""
    earlier = (loop for loop in facts.loops_in(call.site.scope) if precedes(facts, loop.node, call.node))
    streams = (type(node) is cst.Yield for loop in earlier for node in facts.tree.under(loop.node))
    return call.site.loop is None and any(streams)


def _times_training(facts: Facts, call: Call) -> bool:
    """In a run on real batches, and not in a benchmark, whose whole purpose is the time."""
    loop = call.site.loop
    if loop is None or not trains(facts, loop):
        return False
    return reads_loader(facts, loop) or any(each.qualified == "builtins.next" for each in facts.calls_in(loop))


def is_timed(facts: Facts, call: Call) -> bool:
    """Whether the call's function, or the loop around it, reads a clock or times events."""
    loop = call.site.loop
    return _reads_clock(facts, call.site.scope if loop is None else loop) or _times_events(facts, call.site.scope)


@query()
def _times_events(facts: Facts, scope: Scope) -> bool:
    return any(call.name == "elapsed_time" for call in facts.calls_in(scope))


@query()
def _reads_clock(facts: Facts, where: Scope | Loop) -> bool:
    return any(
        facts.value(call.node).role is Role.CLOCK or call.name in ("elapsed_time", "perf_counter", "timer", "timers")
        for call in facts.calls_in(where)
    )


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.guards:
        return guarded(counts)
    if calls := counts.causes[Cause.EXPLICIT.value] + counts.cleanups:
        return Ruling(CONFIRMED, f"it synchronized or freed memory {plural(calls, 'time')}", counts)
    return Ruling(REFUTED, "it neither synchronized nor freed memory", counts)


CRITERION = Criterion(_judge, (Probe.COLLECTIONS,), removes=(Cause.EXPLICIT,), lowers=("syncs", "cleanups"))
