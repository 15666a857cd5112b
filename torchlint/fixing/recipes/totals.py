"""A running total stays on the device, and each of its reads gets its Python type back.

In float64 it comes out as Python's did, whatever the dtype of its terms.
"""

from __future__ import annotations

from itertools import takewhile

import libcst as cst

from torchlint.answers import remembered
from torchlint.fixing.editing.imports import is_builtin
from torchlint.fixing.editing.lines import insert_after
from torchlint.fixing.editing.text import called, replace, written
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.recipes.collecting import can_collect
from torchlint.fixing.recipes.deferring import deferrable_loop, field_of, is_guarded, is_same_place
from torchlint.fixing.recipes.reads import NumberRead, is_read_anyway, is_timed, may_differ_in_rank, removals
from torchlint.fixing.recipes.terms import Update, gives_float, on_device_term, update_of
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.bindings.uses import Access, access_of, uses, uses_under
from torchlint.semantic.bindings.variables import is_bound_before, is_private, last_certain, owner, reach, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.steps import has_switch
from torchlint.semantic.model.sites import Cooling, Loop
from torchlint.semantic.model.values import Kind, Role
from torchlint.syntax.nodes import path

_ONE_DEVICE = "the terms are real tensors of one shape, on one device"


def keep_total(facts: Facts, statement: cst.CSTNode) -> Rewrite | None:
    update = update_of(facts, statement)
    if update is None or not update.reads:
        return None
    loop = _span(facts, statement, update.store)
    return None if loop is None else _keep(facts, loop, *_place_of(update.store))


def _place_of(store: cst.BaseExpression) -> tuple[str, str | None]:
    return (
        (store.value, None) if type(store) is cst.Name else (path(getattr(store, "value", None)) or "", field_of(store))
    )


def _span(facts: Facts, statement: cst.CSTNode, store: cst.BaseExpression) -> Loop | None:
    """The outermost loop in which the total is only added to, or read and reset now and then."""
    if type(store) is not cst.Name:
        return deferrable_loop(facts, store, _can_all_stay)
    found = None
    for loop in facts.site(statement).loops():
        if not isinstance(loop.node, (cst.For, cst.While)) or not is_bound_before(facts, store, loop.node):
            break
        others = [use.node for use in uses_under(facts, loop.node, store.value) if not _is_update(facts, use.node)]
        if not all(_is_occasional(facts, other, loop) and _can_stay(facts, other) for other in others):
            break
        found = loop
    return found if is_private(facts, owner(facts, store), store.value) else None


def _can_all_stay(facts: Facts, found: list[cst.BaseExpression]) -> bool:
    others = (use for use in found if not _is_update(facts, use))
    return all(facts.site(use).cooling is Cooling.INTERVAL and _can_stay(facts, use) for use in others)


def _is_update(facts: Facts, use: cst.BaseExpression) -> bool:
    update = update_of(facts, facts.tree.statement(use))
    return update is not None and is_same_place(update.store, use)


def _is_occasional(facts: Facts, node: cst.CSTNode, loop: Loop) -> bool:
    site = facts.site(node)
    sites = [site, *(inner.site for inner in takewhile(lambda inner: inner is not loop, site.loops()))]
    return loop in site.loops() and any(each.cooling in (Cooling.INTERVAL, Cooling.EXIT) for each in sites)


def _can_stay(facts: Facts, use: cst.BaseExpression) -> bool:
    """Whether it is a read, which can be wrapped, or sets the total to a number."""
    return _is_plain_read(facts, use) or _number_given(facts, use) is not None


def _is_plain_read(facts: Facts, use: cst.BaseExpression) -> bool:
    return access_of(facts, use)[0] is not Access.BIND


def _number_given(facts: Facts, target: cst.BaseExpression) -> cst.BaseExpression | None:
    given = assigned(facts, target)
    return given if given is not None and facts.value(given).kind is Kind.NUMBER else None


@remembered()
def _keep(facts: Facts, loop: Loop, name: str, field: str | None) -> Rewrite | None:
    """One rewrite for all the statements of the loop that add to the total."""
    tree = facts.tree
    found = [use.node for use in uses_under(facts, loop.node, name)]
    members = (tree.parent(node) for node in found)
    found = (
        found if field is None else [m for m in members if isinstance(m, cst.BaseExpression) and field_of(m) == field]
    )
    statements = list(dict.fromkeys(tree.statement(node) for node in found if _is_update(facts, node)))
    updates = [update for statement in statements if (update := update_of(facts, statement))]
    reads = [read for update in updates for read in update.reads.values()]
    store, dropped = updates[0].store, removals(facts, reads)
    if dropped is None or not _pays(facts, reads):
        return None
    if mentions(facts, Topic.CAUGHT_DIVISION) and any("/" in facts.source.code(update.term) for update in updates):
        return None  # A tensor that is divided by 0 raises nothing.
    if len({read.call.site.grad_mode for read in reads}) > 1 or _may_lack_key(facts, updates, loop):
        return None  # A total that was made in inference mode cannot leave it.
    seeds = _seeds(facts, store, loop)
    kind = None if seeds is None else _python_type(facts, updates, seeds, loop)
    if kind is None or not is_builtin(facts, store, kind):
        return None
    wrapped = [node for node in found if not _is_update(facts, node) and _is_plain_read(facts, node)]
    ending = _ending(facts, store, loop, kind)
    if ending is None:
        return None
    assumed = [_ONE_DEVICE]
    cast = "long" if kind == "int" else "float" if has_switch(facts, Switch.OTHER_BACKEND) else "double"
    assumed += ["float32 is precise enough for the total"] if cast == "float" else []
    edits = [*dropped, *ending, *(edit for node in wrapped for edit in _as_python(facts, node, kind))]
    for update in (update for update in updates if update.reads):
        is_count = update.term in update.reads and gives_float(facts, update.term, update.reads) is False
        is_alone = len(updates) == 1 and all(gives_float(facts, seed, {}) is False for seed in seeds or ())
        own = "long" if is_count and is_alone else cast
        term = on_device_term(facts, update.term, update.reads, own, may_differ_in_rank(facts, reads))
        edits.append(replace(facts, update.term, term))
    return rewrite("Keep the total on the device", edits, assumed, f"totals of {tree.order(loop.node)}")


def _pays(facts: Facts, reads: list[NumberRead]) -> bool:
    loops = (read.call.site.loop for read in reads)
    return not any(loop is None or is_timed(facts, loop) for loop in loops) and not all(
        is_read_anyway(facts, read, _is_spared) for read in reads
    )


def _is_spared(facts: Facts, statement: cst.CSTNode) -> bool:
    update = update_of(facts, statement)
    is_total = update is not None and update.reads and _span(facts, statement, update.store) is not None
    return bool(is_total) or can_collect(facts, statement)


def _may_lack_key(facts: Facts, updates: list[Update], loop: Loop) -> bool:
    """Whether reading it after the loop could be what adds it to a `defaultdict`."""
    store = updates[0].store
    if type(store) is not cst.Subscript or all(type(each) is cst.Dict for each in alternatives(facts, store.value)):
        return False
    tests = (facts.tree.enclosing(update.store, cst.If) for update in updates)
    return all(test is not None and facts.tree.contains(loop.node, test) for test in tests)


def _seeds(facts: Facts, store: cst.BaseExpression, loop: Loop) -> list[cst.BaseExpression] | None:
    """What the total may be set to, before the loop or in it. None if that may be anything but a number."""
    if type(store) is not cst.Name:
        found = [each for each in alternatives(facts, store) if not is_same_place(each, store)]
        values = [facts.value(store), *map(facts.value, found)]
        is_number = all(value.kind in (Kind.NUMBER, Kind.UNKNOWN) for value in values)
        return [each for each in found if facts.value(each).kind is Kind.NUMBER] if is_number else None
    start, end = facts.tree.order(last_certain(facts, store.value, loop.node) or loop.node), facts.tree.last(loop.node)
    targets = [
        use.node for use in uses(facts, owner(facts, store), store.value, start, end) if use.access is Access.BIND
    ]
    given = [_number_given(facts, target) for target in targets if not _is_update(facts, target)]
    return None if None in given else list(filter(None, given))


def _python_type(facts: Facts, updates: list[Update], seeds: list[cst.BaseExpression], loop: Loop) -> str | None:
    answers = [gives_float(facts, update.term, update.reads) for update in updates]
    if True in answers or (seeds and all(gives_float(facts, seed, {}) for seed in seeds)):
        return "float"
    if set(answers) == {False} and seeds and all(gives_float(facts, seed, {}) is False for seed in seeds):
        return "int"
    store = updates[0].store
    found = (
        uses(facts, owner(facts, store), store.value, facts.tree.order(loop.node)) if type(store) is cst.Name else []
    )
    reads = [use.node for use in found if not _is_update(facts, use.node) and not _number_given(facts, use.node)]
    return "float" if reads and all(_is_divided(facts, read) for read in reads) else None


def _is_divided(facts: Facts, read: cst.BaseExpression) -> bool:
    """Then it makes no difference whether it was an int."""
    return type(getattr(facts.tree.parent(read), "operator", None)) in (cst.Divide, cst.DivideAssign)


def _ending(facts: Facts, store: cst.BaseExpression, loop: Loop, kind: str) -> list[Replacement] | None:
    """A conversion after the loop, or around the only read there."""
    tree, code = facts.tree, written(facts, store)
    if type(store) is cst.Name and not (facts.source.cells and loop.site.scope.parent is None):
        inside = (use.node for use in uses_under(facts, loop.node, store.value) if use.access is Access.BIND)
        reached = (read for target in inside if type(target) is cst.Name for read in readers(facts, target))
        later = [read for read in dict.fromkeys(reached) if not tree.contains(loop.node, read)]
        can_wrap = all(_is_plain_read(facts, read) and _gets_only_numbers(facts, read, loop) for read in later)
        is_single = len(later) < 2 and not any(_is_late(facts, read, loop) for read in later)
        if can_wrap and (is_single or is_guarded(facts, loop.node)):
            return [edit for read in later for edit in _as_python(facts, read, kind)]
    after = insert_after(facts, loop.node, [f"{code} = {kind}({code})"])
    return None if after is None or is_guarded(facts, loop.node) else [after]


def _gets_only_numbers(facts: Facts, read: cst.Name, loop: Loop) -> bool:
    """Whether it sees the loop's total or its seed, and no other use of the same variable."""
    seed = last_certain(facts, read.value, loop.node)
    return all(target is seed or facts.tree.contains(loop.node, target) for target in reach(facts, read).targets)


def _is_late(facts: Facts, read: cst.Name, loop: Loop) -> bool:
    """Whether a clock is read before it, which counted on the wait, or a further loop repeats it."""
    start, end = facts.tree.last(loop.node), facts.tree.order(read)
    clocks = (call.node for call in facts.calls_in(loop.site.scope) if facts.value(call.node).role is Role.CLOCK)
    is_repeated = not {*facts.site(read).loops()} <= {*loop.site.loops()}
    return is_repeated or any(start < facts.tree.order(clock) < end for clock in clocks)


def _as_python(facts: Facts, read: cst.BaseExpression, kind: str) -> list[Replacement]:
    taker = consuming_call(facts, read)
    if taker is not None and taker.qualified in (f"builtins.{kind}", "builtins.float"):
        return []
    return [replace(facts, read, called(kind, written(facts, read)))]
