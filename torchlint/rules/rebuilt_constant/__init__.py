"""TL404: a mask, a table, a module or a `state_dict()` that is built again from what has not changed."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import (
    CONFIRMED,
    Criterion,
    Evidence,
    Ruling,
    absent,
    needs_repeats,
)
from torchlint.findings import Severity
from torchlint.knowledge import ops
from torchlint.knowledge.advice import CLONE_IF_EDITED
from torchlint.project import questions
from torchlint.project.context import HeatCause, Level
from torchlint.project.loops import Pace
from torchlint.rules import Rule
from torchlint.rules.rebuilt_constant.loading import LOADERS, LOADING_CALLS, loads_same_model
from torchlint.rules.rebuilt_constant.tables import MASK_MAKER, STARTS, buffer_reads, is_mask, reads_buffer, table_from
from torchlint.semantic.bindings.chains import makers, takers
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.flow import is_unconditional, runs_on_every_pass
from torchlint.semantic.effects.changes import is_unchanged
from torchlint.semantic.effects.transfers import is_bound_for_device, is_only_read
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import Heat, heat, is_usual
from torchlint.semantic.heat.project import ask, class_made, is_always_compiled, pace, region_of
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.evidence import is_optimizer
from torchlint.semantic.summary.traits import is_library_module_with_state
from torchlint.syntax.nodes import last_name, only_index
from torchlint.values import Place
from torchlint.wording import plural


class RebuiltConstant(Rule):
    once_per_statement = True

    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None or call.site.scope.name == "__init__":
            return
        if call.op in STARTS or call.name == MASK_MAKER:
            self._check_table(call)
        elif call.name == "state_dict":
            self._check_state(call)
        elif call.name == last_name(node) == "create_block_mask":
            self._check_block_mask(call)
        elif call.name in LOADING_CALLS and call.qualified in LOADERS:
            self._check_loading(call)
        elif _makes_module_anew(facts, call) and (hot := heat(facts, node)).level is Level.STEP:
            summary = f"`{call.name}` is made anew, and fills its weights or tables each time"
            advice = (
                "Make it once: in the constructor if it is to be trained and saved with the model, or else in a "
                "function under `@functools.cache` and `@torch.inference_mode(False)`"
            )
            self.report(node, Severity.WARNING, summary, advice, hot)

    def visit_Module(self, node: cst.Module) -> None:
        for read in buffer_reads(self.facts):
            self._check_derived(table_from(self.facts, read))

    def _check_derived(self, table: cst.BaseExpression | None) -> None:
        facts = self.facts
        if table is not None and (hot := heat(facts, table)).level is Level.STEP and _is_rebuilt(facts, hot, table):
            summary = "This table depends only on sizes and on buffers that nothing writes, but is built each time"
            advice = (
                "Keep it in a dict on the module, by its sizes, dtype and device, and fill that under "
                "`torch.inference_mode(False)`. Empty the dict if the buffers are loaded or replaced"
            )
            if not is_only_read(facts, table):
                advice += CLONE_IF_EDITED
            self.report(table, Severity.INFO, summary, advice, hot)

    def _check_block_mask(self, call: Call) -> None:
        facts, flag = self.facts, call.keywords.get("_compile")
        is_eager = not call.unpacks_keywords and (flag is None or facts.value(flag).const is False)
        is_eager = is_eager and not makers(facts, call.node.func)  # Its name may have been given to a compiled one.
        if not call.qualified.startswith("torch.") or not is_eager or region_of(facts, call.node) is not None:
            return
        if (hot := heat(facts, call.node)).level is Level.STEP:
            summary = "Uncompiled, `create_block_mask` builds the dense mask of every query and key each time"
            advice = (
                "Reuse the mask while its sizes and inputs stay the same. Otherwise call it through one "
                "`torch.compile(create_block_mask)` that you keep"
            )
            # A condition on the way is often a cache's.
            is_certain = runs_on_every_pass(facts, call.node) and ask(facts, questions.heat, hot.spot).is_certain
            self.report(call.node, Severity.WARNING if is_certain else Severity.INFO, summary, advice, hot)

    def _check_loading(self, call: Call) -> None:
        facts, hot = self.facts, heat(self.facts, call.node)
        if hot.level is not Level.STEP or not is_unconditional(facts, call.node) or not loads_same_model(facts, call):
            return
        whole = ask(facts, questions.heat, hot.spot)
        # Nothing shows how often a public function is called, and a call under a condition often fills a cache.
        if whole.cause not in (HeatCause.PUBLIC, HeatCause.NAME) and whole.is_certain:
            summary = f"`{call.name}` reads the same files and builds the same object each time"
            advice = "Load it once: at start-up, or in a function under `@functools.cache`"
            self.report(call.node, Severity.WARNING, summary, advice, hot)

    def _check_table(self, factory: Call) -> None:
        facts = self.facts
        table = table_from(facts, factory.node)
        if table is not None and reads_buffer(facts, table):
            self._check_derived(table)
        elif table is not None and (hot := heat(facts, table)).level is Level.STEP and _is_rebuilt(facts, hot, table):
            mask = is_mask(facts, table)
            summary = f"This {'mask' if mask else 'table'} depends only on sizes and settings, but is built each time"
            # As a buffer it would be rounded by a cast of the module.
            advice = (
                "Build it in a function of its sizes, settings, dtype and device, under `@functools.lru_cache` and "
                "`@torch.inference_mode(False)`"
            )
            if not is_only_read(facts, table):
                advice += CLONE_IF_EDITED
            # One that is made on the device is a few small ops.
            is_costly = facts.value(factory.node).place is Place.HOST and is_bound_for_device(facts, factory)
            self.report(table, Severity.WARNING if is_costly else Severity.INFO, summary, advice, hot)

    def _check_state(self, call: Call) -> None:
        facts, loop = self.facts, call.site.loop
        if loop is None or call.receiver is None or pace(facts, loop) not in (Pace.OTHER, Pace.STEP):
            return
        keys = consuming_call(facts, call.node)
        user = facts.tree.parent(keys.node if keys is not None and keys.name == "keys" else call.node)
        # By a literal key, it is an optimizer's or a scheduler's, whose values change.
        is_looked_up = type(user) is cst.ComparisonTarget or (
            type(user) is cst.Subscript and type(only_index(user)) is not cst.SimpleString
        )
        is_same = is_unchanged(facts, call.receiver, facts.tree.order(loop.node), facts.tree.last(loop.node))
        is_model = not is_optimizer(facts, call.receiver)
        if is_looked_up and is_same and is_model and (hot := heat(facts, call.node)).level > Level.SELDOM:
            summary = "`state_dict()` goes through the whole model, for one key on each pass of the loop"
            self.report(call.node, Severity.WARNING, summary, "Call it once, before the loop", hot)


def _is_rebuilt(facts: Facts, hot: Heat, table: cst.BaseExpression) -> bool:
    """An early exit or a condition on the way is often a cache's, and a compiler folds a table into its reader."""
    is_compiled = any("compile" in name for name in facts.site(table).scope.decorators) or is_always_compiled(
        facts, table
    )
    is_certain = runs_on_every_pass(facts, table) and ask(facts, questions.heat, hot.spot).is_certain
    return is_certain and not is_compiled and is_usual(facts, hot, table)


def _makes_module_anew(facts: Facts, call: Call) -> bool:
    """Whether the call makes a module that has weights or tables, only to run it."""
    if is_library_module_with_state(facts, call):
        return _is_thrown_away(facts, call)
    if (cls := class_made(facts, call)) is None or facts.value(call.keywords.get("elementwise_affine")).const is False:
        return False
    return _is_thrown_away(facts, call) and ask(facts, questions.makes_state, cls)


def _is_thrown_away(facts: Facts, call: Call) -> bool:
    """Whether the new module is run, and is not kept, returned or handed on."""
    parent = facts.tree.parent(call.node)
    node: cst.CSTNode = (
        parent if type(parent) is cst.Attribute and facts.call(facts.tree.parent(parent)) is None else call.node
    )
    while (moved := consuming_call(facts, node)) is not None and moved.name in (*ops.MOVES, "eval", "float", "half"):
        node = moved.node
    users = [each and facts.tree.parent(each) for each in takers(facts, node)]
    return any(type(user) is cst.Call for user in users) and all(
        type(user) in (cst.Call, cst.Attribute) for user in users
    )


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.rebuilds:
        return Ruling(CONFIRMED, f"it made what it had made before {plural(counts.rebuilds, 'time')}", counts)
    return needs_repeats(evidence, absent(counts, "it made something else each time"))


CRITERION = Criterion(
    _judge, (Probe.REBUILDS,), needs="whether the sizes change from step to step", lowers=("rebuilds",)
)
