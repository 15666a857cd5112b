"""A running total stays on the device, and each of its reads gets its Python type back.

It is added to out of place, as a Python number is, so its terms may differ in shape, dtype and grad mode.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import is_builtin, spell
from torchlint.fixing.editing.lines import indented, insert_after, insert_before
from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Precedence, Text, binary, called, quoted, replace, written
from torchlint.fixing.proofs.backends import has_float64
from torchlint.fixing.proofs.callers import assumed_to_raise_nothing
from torchlint.fixing.proofs.number_types import FLOAT, INT, UNSEEN, Types, gives_float
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.recipes.deferring import assumed_of, deferrable_loop, field_of, is_guarded
from torchlint.fixing.recipes.reads import NumberRead, detached, is_timed, read_types, removals
from torchlint.fixing.recipes.seeds import seed_types
from torchlint.fixing.recipes.total_updates import (
    Update,
    assumed_numbers,
    is_update,
    on_device_term,
    term_types,
    types_added,
    update_of,
    widened,
)
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.names import LOSS_VALUES
from torchlint.project.summary import Cooling
from torchlint.queries import query
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import assigned, sources
from torchlint.semantic.bindings.uses import Access, access_of, uses_under
from torchlint.semantic.bindings.variables import is_bound_before, is_private, last_certain, owner, reach, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, last_name, path
from torchlint.values import Kind, Role

_FLOAT_FORMATS = tuple("eEfFgG%")


class _Total(NamedTuple):
    store: cst.BaseExpression
    loop: Loop
    updates: dict[cst.CSTNode, Update]
    """By their statements."""
    inner_reads: list[cst.BaseExpression]
    seeds: Types
    terms: Types

    @property
    def python_type(self) -> str:
        """The builtin that gives back what Python would have had after any number of steps, if one does."""
        return "float" if self.seeds == FLOAT else "int" if self.seeds | self.terms <= INT else ""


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
        others = [use.node for use in uses_under(facts, loop.node, store.value) if not is_update(facts, use.node)]
        if not all(_is_occasional(facts, other, loop) and _can_stay(facts, other) for other in others):
            break
        found = loop
    return found if is_private(facts, owner(facts, store), store.value) else None


def _can_all_stay(facts: Facts, found: list[cst.BaseExpression]) -> bool:
    others = (use for use in found if not is_update(facts, use))
    return all(facts.site(use).cooling is Cooling.INTERVAL and _can_stay(facts, use) for use in others)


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


@query()
def _keep(facts: Facts, loop: Loop, name: str, field: str | None) -> Rewrite | None:
    """One rewrite for all the statements of the loop that add to the total."""
    total = _total(facts, loop, name, field)
    if total is None:
        return None
    reads = [read for update in total.updates.values() for read in update.reads.values()]
    cast = "double" if all(has_float64(facts, read.tensor) for read in reads) else "float"
    parts = [removals(facts, reads), _ending(facts, total)]
    parts += (_as_python(facts, total, read) for read in total.inner_reads)
    parts += (_added(facts, total, statement, cast) for statement in total.updates)
    of_terms = [_assumed_of_term(facts, update) for update in total.updates.values()]
    if None in parts or None in of_terms:
        return None
    assumed = ["the terms are tensors of real numbers, on one device"]
    assumed += (each for part in of_terms for each in part or ())
    if total.python_type != "int" and (cast == "float" or _keeps_types_apart(facts, total)):
        assumed.append("float32 is precise enough for the total")
    losses = (read.tensor for read in reads if _keeps_types_apart(facts, total) and _is_taken_for_float(facts, read))
    assumed += (f"{quoted(facts, loss, 'the loss')} is a float" for loss in losses)
    assumed += assumed_of(facts, total.store)
    edits = (edit for part in parts for edit in part or ())
    group, tensors = f"totals of {facts.tree.order(loop.node)}", [read.tensor for read in reads]
    return rewrite("Keep the total on the GPU", edits, assumed, group, on=tensors)


def _total(facts: Facts, loop: Loop, name: str, field: str | None) -> _Total | None:
    tree = facts.tree
    found = [use.node for use in uses_under(facts, loop.node, name)]
    members = (tree.parent(node) for node in found)
    found = (
        found if field is None else [m for m in members if isinstance(m, cst.BaseExpression) and field_of(m) == field]
    )
    statements = (tree.statement(node) for node in found if is_update(facts, node))
    updates = {statement: update for statement in statements if (update := update_of(facts, statement))}
    listed = list(updates.values())
    loops = (read.call.site.loop for update in listed for read in update.reads.values())
    if any(inner is None or is_timed(facts, inner) for inner in loops):
        return None
    seeds = seed_types(facts, listed[0].store, loop)
    if not seeds or not is_builtin(facts, listed[0].store, "float", "int"):
        return None
    terms = (types_added(facts, update) for update in listed)
    inner_reads = [node for node in found if not is_update(facts, node) and _is_plain_read(facts, node)]
    return _Total(listed[0].store, loop, updates, inner_reads, seeds, frozenset().union(*terms))


def _assumed_of_term(facts: Facts, update: Update) -> list[str] | None:
    """A tensor that is divided by 0 raises nothing."""
    divisions = (part for part in descendants(update.term) if type(getattr(part, "operator", None)) is cst.Divide)
    may_raise = any(type(part) is cst.BinaryOperation and not constant(facts, part.right) for part in divisions)
    assumed = assumed_to_raise_nothing(facts, update.term, "no divisor is 0") if may_raise else []
    return None if assumed is None else [*assumed_numbers(facts, update.term, update.reads), *assumed]


def _added(facts: Facts, total: _Total, statement: cst.CSTNode, cast: str) -> list[Replacement] | None:
    """The statement that adds a term, with tensors in place of its reads."""
    update, edits = total.updates[statement], []
    tensors: dict[cst.CSTNode, Text] = {}
    is_apart = _keeps_types_apart(facts, total) and term_types(facts, update.term, update.reads) != FLOAT
    for node, read in update.reads.items():
        is_float = gives_float(read_types(facts, read)) if is_apart else total.python_type != "int"
        if is_float is not None or _is_taken_for_float(facts, read):
            tensors[node] = widened(facts, read, "long" if is_float is False else cast)
            continue
        name: str | None = detached(facts, read).code
        if name != path(read.tensor):
            is_first = node in (update.term, getattr(update.term, "left", None))
            name = fresh_name(facts, node, "term", node) if is_first else None
            named = name and insert_before(facts, statement, [f"{name} = {detached(facts, read)}"])
            if not named:
                return None
            edits.append(named)
        tensors[node] = Text(
            f"{name}.{cast}() if {name}.is_floating_point() else {name}.long()", Precedence.CONDITIONAL
        )
    term, store = on_device_term(facts, update.term, tensors), written(facts, update.store)
    if type(statement) is not cst.AugAssign:
        return [*edits, replace(facts, update.term, term)] if tensors else []
    return [
        *edits,
        Replacement(facts.source.positions.span(statement), f"{store} = {binary(store, update.symbol, term)}"),
    ]


def _is_taken_for_float(facts: Facts, read: NumberRead) -> bool:
    """Whether its dtype is not shown, but it or what made it is named as a loss."""
    is_named = (last_name(each) in LOSS_VALUES for each in sources(facts, read.tensor))
    return read_types(facts, read) - FLOAT == UNSEEN and (last_name(read.tensor) in LOSS_VALUES or all(is_named))


def _keeps_types_apart(facts: Facts, total: _Total) -> bool:
    """Whether some code could tell an int from a float, and the terms decide which it gets."""
    if total.python_type or total.terms == FLOAT:
        return False
    later = _later_reads(facts, total)
    return later is None or not all(_takes_as_float(facts, read) for read in (*total.inner_reads, *later))


def _later_reads(facts: Facts, total: _Total) -> list[cst.Name] | None:
    """The reads that may see the total after the loop. None for a field or a notebook's, which other code may read."""
    store, loop = total.store, total.loop
    if type(store) is not cst.Name or (facts.source.cells and loop.site.scope.parent is None):
        return None
    inside = (use.node for use in uses_under(facts, loop.node, store.value) if use.access is Access.BIND)
    reached = (read for target in inside if type(target) is cst.Name for read in readers(facts, target))
    return [read for read in dict.fromkeys(reached) if not facts.tree.contains(loop.node, read)]


def _takes_as_float(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it makes no difference to this use whether the number is an int."""
    parent, taker = facts.tree.parent(node), consuming_call(facts, node)
    operator = type(getattr(parent, "operator", None))
    if type(parent) is cst.FormattedStringExpression:
        last = parent.format_spec[-1] if parent.format_spec else None
        return type(last) is cst.FormattedStringText and last.value.endswith(_FLOAT_FORMATS)
    if parent is not None and operator in (cst.Add, cst.Subtract, cst.Multiply):
        return _takes_as_float(facts, parent)
    return operator in (cst.Divide, cst.DivideAssign) or (taker is not None and taker.qualified == "builtins.float")


def _ending(facts: Facts, total: _Total) -> list[Replacement] | None:
    """A conversion after the loop, or around each read there."""
    loop, later, code = total.loop, _later_reads(facts, total), written(facts, total.store)
    are_floats = later is not None and all(_takes_as_float(facts, read) for read in later)
    builtin = total.python_type or ("float" if are_floats else "")
    if later is not None and all(_is_plain_read(facts, r) and _gets_only_numbers(facts, r, loop) for r in later):
        is_single = builtin and len(later) < 2 and not any(_is_late(facts, read, loop) for read in later)
        if is_single or is_guarded(facts, loop.node):
            parts = [_as_python(facts, total, read) for read in later]
            return None if None in parts else [edit for part in parts for edit in part or ()]
    torch, lines = spell(facts, loop.node, "torch"), [f"{code} = {builtin}({code})"]
    if torch is None or is_guarded(facts, loop.node):
        return None
    if not builtin:  # Where the loop added nothing, it is still the seed.
        lines = indented(facts, f"if {torch.name}.is_tensor({code}):", [f"{code} = {code}.item()"])
    if type(store := total.store) is cst.Subscript and not _has_all_keys(facts, store.value):
        lines = indented(facts, f"if {facts.source.code(store.slice[0])} in {written(facts, store.value)}:", lines)
    after = insert_after(facts, loop.node, lines)
    return after and [*(() if builtin else torch.imports), after]


def _has_all_keys(facts: Facts, mapping: cst.BaseExpression) -> bool:
    """Otherwise a read may be what adds a key, as to a `defaultdict`."""
    return all(type(source) is cst.Dict for source in sources(facts, mapping))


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


def _as_python(facts: Facts, total: _Total, read: cst.BaseExpression) -> list[Replacement] | None:
    builtin = total.python_type or ("float" if _takes_as_float(facts, read) else "")
    taker, code = consuming_call(facts, read), written(facts, read)
    if taker is not None and taker.qualified in (f"builtins.{builtin}", "builtins.float"):
        return []
    if builtin:
        return [replace(facts, read, called(builtin, code))]
    torch = spell(facts, read, "torch")
    if torch is None:
        return None
    either = Text(f"{code}.item() if {torch.name}.is_tensor({code}) else {code}", Precedence.CONDITIONAL)
    return [*torch.imports, replace(facts, read, either)]
