"""TL803: a blocking collective for each of many tensors that could be sent together."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, REFUTED, Criterion, Evidence, Ruling, needs_repeats
from torchlint.findings import Severity
from torchlint.knowledge import names
from torchlint.knowledge.collectives import TENSOR_COLLECTIVES
from torchlint.project.context import Level
from torchlint.project.loops import Pace
from torchlint.project.summary import Gist, Unit
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.consumers import feeding
from torchlint.semantic.bindings.uses import Access, uses_under
from torchlint.semantic.bindings.variables import is_binding, reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.heat.multipliers import unit_at
from torchlint.semantic.heat.project import only_does, pace
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.semantic.summary.collectives import sent_by
from torchlint.syntax.nodes import descendants, last_name, names_in, words
from torchlint.values import Kind
from torchlint.wording import plural

_ADVICE = (
    "Send them together: `cat` the flattened tensors of each dtype, in buckets if they are large, make one call, "
    "split its result, and copy each piece back to where it went before. After a gather, split each rank's part by "
    "itself. Every rank must join the same tensors in the same order"
)
_ALREADY_JOINED = names.Names(
    "bucket* chunk* flat* coalesce* buffer partition* shard* group groups dtype* device* rank* world mesh* step* "
    "batch* micro*"
)
"""Words for what a loop runs over if its tensors are already joined, or go to different ranks."""
_MANY = names.Names("param* grad* weight* layer* block* module* adapter* expert* metric* loss* stat* log* dict")
_UNITS = (Unit.PARAMETER, Unit.LAYER)
_ROUTES = ("group", "src", "dst", "op", "group_src", "group_dst")


class CollectivePerTensor(Rule):
    calls = frozenset(TENSOR_COLLECTIVES)
    once_per_statement = True

    def check_call(self, call: Call) -> None:
        if call.site.loop is not None and (sent := sent_by(self.facts, call)) is not None:
            self._check(call, sent, call.site.loop)

    def visit_Module(self, node: cst.Module) -> None:
        facts = self.facts
        for loop in facts.tables.loops.values():
            for call in facts.calls_in(loop) if loop.iterable is not None else ():
                if call.args and not call.op and only_does(facts, call, Gist.SENDS, call.args[0]):
                    self._check(call, call.args[0], loop)

    def _check(self, call: Call, sent: cst.BaseExpression, loop: Loop) -> None:
        facts = self.facts
        if loop.iterable is None or pace(facts, loop) in (Pace.STEP, Pace.EPOCH) or _is_joined(facts, sent, loop):
            return
        if _are_passes_independent(facts, call, sent, loop) and (hot := heat(facts, call.node)).level is Level.STEP:
            each = self.quote(loop.iterable, "a loop")
            summary = f"`{call.name}` runs once for each item of {each}, and each call pays the network's latency"
            is_many = pace(facts, loop) is not Pace.SHORT and (unit_at(facts, hot) in _UNITS or _names_many(sent, loop))
            self.report(call.node, Severity.WARNING if is_many else Severity.INFO, summary, _ADVICE, hot)


def _names_many(sent: cst.BaseExpression, loop: Loop) -> bool:
    parts = (part for side in (sent, loop.iterable) if side is not None for part in descendants(side))
    return any(names.has_word(words(last_name(part)), _MANY) for part in parts)


def _is_joined(facts: Facts, sent: cst.BaseExpression, loop: Loop) -> bool:
    """Whether each pass already sends many tensors as one, or a piece of one that is too large to send whole."""
    header = (part for side in (loop.target, loop.iterable) if side is not None for part in descendants(side))
    steps = list(chain(facts, sent))
    named = (last_name(part) for part in (*header, *steps) if last_name(part) not in ("flatten", "param_groups"))
    is_piece = any(type(step) is cst.Subscript and type(step.slice[0].slice) is cst.Slice for step in steps)
    is_cat = any(last_name(step) in ("cat", "concat", "stack", "split", "narrow") for step in steps)
    return is_piece or is_cat or any(names.has_word(words(name), _ALREADY_JOINED) for name in named)


def _are_passes_independent(facts: Facts, call: Call, sent: cst.BaseExpression, loop: Loop) -> bool:
    """Whether each pass sends a tensor of its own to the same ranks, and none needs what an earlier one got."""
    tree, own = facts.tree, names_in(loop.target)
    inside = tree.under(loop.node)
    if any(type(node) in (cst.Break, cst.Return, cst.Yield) for node in inside):
        return False

    def fed_by(roots: list[cst.BaseExpression]) -> set[str]:
        return feeding(facts, roots, lambda node: tree.contains(loop.node, node) and node is not loop.iterable)

    signature = TENSOR_COLLECTIVES.get(call.name) if call.qualified.startswith("torch.") else None
    routes = [*call.args[(signature.sent if signature else 0) + 1 :], *map(call.keywords.get, _ROUTES)]
    sources, routing = fed_by([sent]), fed_by(list(filter(None, routes)))
    changes = (use for name in routing for use in uses_under(facts, loop.node, name) if use.access is Access.BIND)
    if own.isdisjoint(sources) or not own.isdisjoint(routing) or any(changes):
        return False
    reads = (node for node in inside if type(node) is cst.Name and node.value in sources - own)
    return not any(_is_carried(facts, read, loop) for read in reads)


def _is_carried(facts: Facts, read: cst.Name, loop: Loop) -> bool:
    """Whether the read may get what an earlier pass put in the variable."""
    tree = facts.tree
    if facts.value(read).kind in (Kind.NUMBER, Kind.IMPORT) or is_binding(facts, read):
        return False
    targets = reach(facts, read).targets
    inner = [target for target in targets if tree.contains(loop.node, target)]
    if inner:
        return len(inner) < len(targets) and type(loop.node) is cst.For
    # A dict whose entries are each reduced in place carries nothing. One buffer for all passes does.
    edits = (use.node for use in uses_under(facts, loop.node, read.value) if use.access is Access.EDIT)
    return read.value != "self" and any(type(tree.parent(edit)) is not cst.Subscript for edit in edits)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.tensor_collectives:
        made = f"it made {plural(counts.tensor_collectives, 'blocking collective')}"
        return needs_repeats(evidence, Ruling(CONFIRMED, made, counts))
    return Ruling(REFUTED, "it made no blocking collective", counts)


CRITERION = Criterion(_judge, (Probe.RANKS,), needs="a process group", lowers=("tensor_collectives",))
