"""What becomes of a copy to the host."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import names
from torchlint.knowledge.dtypes import CAST_METHODS
from torchlint.knowledge.ops import FROM_DATA, REDUCTIONS, SIZED_FACTORIES, VIEWS
from torchlint.semantic.bindings.consumers import consuming_call, later_reads, reads_of
from torchlint.semantic.bindings.sources import assigned, definition, plain_elements
from torchlint.semantic.effects.fates import is_recorder
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.effects.remedies import is_collected
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, path
from torchlint.values import Kind, Place, Role

_MAX_HOPS = 4
_MAX_READS = 8
_CONVERSIONS = VIEWS | {*CAST_METHODS, "numpy", "astype", "copy", "clone"}


class Fate(Enum):
    RETURNS = auto()
    """Something computed from it is uploaded again."""
    REDUCED = auto()
    READ = auto()
    """It is one number, which `.item()` then gives to Python."""
    NEEDED = auto()
    """The host must have it now: for a file, an environment, or code that has no device form."""
    COLLECTED = auto()
    """It is only put in a list or a dict."""
    STAYS = auto()


def fate(facts: Facts, copy: Call) -> Fate:
    if type(facts.tree.parent(copy.node)) is cst.Expr:
        return Fate.NEEDED  # Only a module is moved in place.
    around = _downstream(facts, copy.node, _MAX_HOPS)
    if any(call.name in names.SAVING or (call.name == "step" and call.args) for call in around):
        return Fate.NEEDED
    if any(_uploads(facts, call) for call in around):
        return Fate.RETURNS
    node = converted(facts, copy)
    if last_name(node) == "item":
        return Fate.READ
    if _is_reduced(facts, node, _MAX_HOPS):
        return Fate.REDUCED
    if any(call.qualified in names.HOST_ONLY for call in around):
        return Fate.NEEDED
    # A `forward` that hands an array or its input to unseen code, and brings nothing back, wraps another runtime.
    is_input = any(parameter.name.value == path(copy.receiver) for parameter in copy.site.scope.parameters())
    is_array = copy.name not in ("cpu", "to") or facts.value(node).kind is Kind.ARRAY
    wraps = (is_array or is_input) and copy.site.scope.name == "forward" and any(map(_is_unseen, around))
    return Fate.NEEDED if wraps else Fate.COLLECTED if is_collected(facts, node) else Fate.STAYS


def converted(facts: Facts, copy: Call) -> cst.Call:
    """The copy with the casts, views and conversions that follow it at once."""
    node = copy.node
    while (consumer := consuming_call(facts, node)) is not None and consumer.name in _CONVERSIONS | {"item"}:
        node = consumer.node
    return node


def _is_reduced(facts: Facts, node: cst.CSTNode, hops: int) -> bool:
    """Whether every use of the value goes through ops that torch has too, and ends in a reduction."""
    for outer in facts.tree.ancestors(node):
        if (call := facts.call(outer)) is not None:
            if call.name in REDUCTIONS or _is_unseen(call) or call.name in ("append", "extend", "tolist", "len"):
                return call.name in REDUCTIONS
        elif type(outer) is cst.Assign and type(outer.targets[0].target) is cst.Name:
            reads = later_reads(facts, outer.value) if hops else []
            return 0 < len(reads) <= _MAX_READS and all(it and _is_reduced(facts, it, hops - 1) for it in reads)
        elif type(outer) is cst.Index or isinstance(outer, (cst.BaseSmallStatement, cst.BaseStatement, cst.CompFor)):
            break
    return False


def stored_in_host_buffer(facts: Facts, target: cst.Subscript) -> cst.BaseExpression | None:
    """The GPU tensor that is stored into part of a fresh CPU tensor, which its function then uploads."""
    buffer = facts.value(target.value)
    if buffer.kind is not Kind.TENSOR or buffer.place is not Place.HOST or type(target.value) is not cst.Name:
        return None
    stored, factory = assigned(facts, target), facts.call(definition(facts, target.value))
    if stored is None or factory is None or factory.op not in SIZED_FACTORIES or "pin_memory" in factory.keywords:
        return None
    value = facts.value(stored)
    is_computed = value.kind is Kind.TENSOR or value.role is Role.OUTPUT
    takers = (consuming_call(facts, read) for read in reads_of(facts, target.value))
    is_sent = any(taker is not None and is_upload(facts, taker) for taker in takers)
    return stored if is_sent and is_computed and may_be_on_device(facts, stored, value) else None


def is_worked_on(facts: Facts, copy: Call) -> bool:
    """Whether the copy goes on to code that may need it now: a caller, a loop, an index, or a function unseen."""
    uses = _flow(facts, copy.node, _MAX_HOPS)
    calls = (call for call in map(facts.call, uses) if call is not None)
    return any(type(use) in (cst.Return, cst.For, cst.Index) for use in uses) or any(
        call.qualified in names.HOST_ONLY or (_is_unseen(call) and not _only_records(facts, call)) for call in calls
    )


def _only_records(facts: Facts, call: Call) -> bool:
    """Logging can be done later."""
    return is_recorder(facts, call) or call.name == "format"


def _is_unseen(call: Call) -> bool:
    is_known = call.op or call.qualified.startswith(("numpy.", "builtins.", "torch.", "math.", "scipy.special."))
    return not is_known and call.name not in _CONVERSIONS | REDUCTIONS | {"append", "extend", "tolist", "cumsum"}


def _uploads(facts: Facts, call: Call) -> bool:
    if call.op in FROM_DATA or call.op == "new_tensor":
        return facts.value(call.node).place is not Place.HOST and (call.op == "new_tensor" or "device" in call.keywords)
    return is_upload(facts, call)


def _downstream(facts: Facts, node: cst.CSTNode, hops: int) -> list[Call]:
    return list(filter(None, map(facts.call, _flow(facts, node, hops))))


def _flow(facts: Facts, node: cst.CSTNode, hops: int) -> list[cst.CSTNode]:
    """The nodes that take the value, or what is computed from it, in this statement and through a few variables."""
    tree, found = facts.tree, []
    statement = tree.statement(node)
    for outer in tree.ancestors(node):
        found.append(outer)
        if outer is statement:
            break
        if (call := facts.call(outer)) is not None and _uploads(facts, call):
            return found  # From here on it is no longer the host's.
        if isinstance(outer, cst.BaseSimpleComp) and tree.contains(outer.for_in, node):
            found += tree.under(outer.elt)
    if isinstance(statement, (cst.Assign, cst.For)) and hops:
        target = statement.target if isinstance(statement, cst.For) else statement.targets[0].target
        for part in plain_elements(target) or [target]:
            while type(part) is cst.Subscript:
                part = part.value
            for read in reads_of(facts, part)[:_MAX_READS]:
                found += _flow(facts, read, hops - 1) if not tree.contains(target, read) else []
    return found
