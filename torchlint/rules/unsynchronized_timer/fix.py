"""TL601: waits for the device before the clock is read."""

from __future__ import annotations

from pathlib import Path

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import indented, insert_before
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.recipes.deferring import is_guarded
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import names
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.project.context import Level
from torchlint.project.summary import Effects
from torchlint.queries import query
from torchlint.rules.unsynchronized_timer.intervals import interval_flaw
from torchlint.semantic.bindings.consumers import later_reads
from torchlint.semantic.bindings.flow import branch_of, precedes
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat, is_called_through
from torchlint.semantic.heat.project import call_does, has_switch, reads_loader
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.evidence import is_optimizer_step


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    flaw = interval_flaw(facts, node) if type(node) is cst.BinaryOperation else None
    torch = spell(facts, node, "torch")
    if flaw is None or torch is None or not _is_benchmark(facts, flaw.reading, flaw.work):
        return None
    statement = facts.tree.statement(flaw.reading)
    if facts.tree.contains(statement, flaw.work) or branch_of(facts, flaw.reading) is not branch_of(facts, statement):
        return None
    if type(statement) is cst.While or _follows_sync(facts, statement):
        return None
    is_portable = mentions(facts, Topic.ACCELERATOR)
    if has_switch(facts, Switch.OTHER_BACKEND) and not is_portable:
        return None  # `torch.accelerator` would serve, but the program may run on a torch that lacks it.
    backend = f"{torch.name}.{'accelerator' if is_portable else 'cuda'}"
    lines = [f"{backend}.synchronize()"]
    if is_portable or not _has_used_cuda(facts, statement):  # Without a device, `synchronize` raises.
        lines = indented(facts, f"if {backend}.is_available():", lines)
    inserted = insert_before(facts, statement, lines)
    return inserted and rewrite(
        "Synchronize first",
        [*torch.imports, inserted],
        ["the work runs on the current device"],
        survives=Capture.COMPILE,
    )


def _is_benchmark(facts: Facts, reading: cst.CSTNode, work: cst.CSTNode) -> bool:
    """Elsewhere a wait on each step or request costs more than a wrong figure does."""
    site, hot = facts.site(reading), heat(facts, reading)
    if hot.level <= Level.ONCE or any(
        name in names.BENCHMARKS for name in (site.scope.name, Path(facts.filename).stem)
    ):
        return True
    if is_called_through(facts, hot) or any(
        reads_loader(facts, loop) or _updates(facts, loop) for loop in site.loops()
    ):
        return False
    statement = facts.tree.statement(work)
    return type(statement) is cst.Expr or (type(statement) is cst.Assign and not later_reads(facts, statement.value))


def _updates(facts: Facts, loop: Loop) -> bool:
    return any(
        call_does(facts, call, Effects.UPDATES) or is_optimizer_step(facts, call) for call in facts.calls_in(loop)
    )


def _has_used_cuda(facts: Facts, statement: cst.CSTNode) -> bool:
    first = _first_use_of_cuda(facts, facts.site(statement).scope)
    return first is not None and precedes(facts, first, statement) and not is_guarded(facts, first)


@query()
def _first_use_of_cuda(facts: Facts, scope: Scope) -> cst.Call | None:
    calls = facts.calls_in(scope)
    uses = (call.node for call in calls if call.qualified == "torch.cuda.synchronize" or call.op == "cuda")
    return min(uses, key=facts.tree.order, default=None)


def _follows_sync(facts: Facts, statement: cst.CSTNode) -> bool:
    """A sync that the analysis does not count would be added again on every pass."""
    text, start = facts.source.text, facts.source.positions.span(statement).start
    line_start = text.rfind("\n", 0, start)
    return "synchronize" in text[text.rfind("\n", 0, max(line_start, 0)) + 1 : start]
