"""What becomes of a copy to the host."""

from __future__ import annotations

from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import names
from torchlint.knowledge.dtypes import CAST_METHODS
from torchlint.knowledge.ops import FROM_DATA, REDUCTIONS, VIEWS
from torchlint.semantic.bindings.consumers import consuming_call, reads_of
from torchlint.semantic.bindings.sources import plain_elements
from torchlint.semantic.effects.remedies import is_collected
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import path
from torchlint.values import Place

_MAX_HOPS = 4
_MAX_READS = 8
_CONVERSIONS = VIEWS | {*CAST_METHODS, "numpy", "astype", "copy", "clone"}


class Fate(Enum):
    RETURNS = auto()
    """Something computed from it is uploaded again."""
    REDUCED = auto()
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
    node: cst.CSTNode = copy.node
    is_array = copy.name != "cpu" and copy.name != "to"
    while (consumer := consuming_call(facts, node)) is not None and consumer.name in _CONVERSIONS:
        node, is_array = consumer.node, is_array or consumer.name == "numpy"
    if consumer is not None and consumer.name in REDUCTIONS | {"item"}:
        return Fate.REDUCED
    if any(call.qualified in names.HOST_ONLY for call in around):
        return Fate.NEEDED
    # A `forward` that hands an array or its input to unseen code, and brings nothing back, wraps another runtime.
    is_input = any(parameter.name.value == path(copy.receiver) for parameter in copy.site.scope.parameters())
    wraps = (is_array or is_input) and copy.site.scope.name == "forward" and any(map(_is_unseen, around))
    return Fate.NEEDED if wraps else Fate.COLLECTED if is_collected(facts, node) else Fate.STAYS


def is_worked_on(facts: Facts, copy: Call) -> bool:
    """Whether the copy goes on to code that may need it now: a caller, a loop, an index, or a function unseen."""
    uses = _flow(facts, copy.node, _MAX_HOPS)
    calls = (call for call in map(facts.call, uses) if call is not None)
    return any(type(use) in (cst.Return, cst.For, cst.Index) for use in uses) or any(
        call.qualified in names.HOST_ONLY or (_is_unseen(call) and not _only_records(facts, call)) for call in calls
    )


def _only_records(facts: Facts, call: Call) -> bool:
    """What is done for no result, as logging is, can be done later."""
    return type(facts.tree.parent(call.node)) is cst.Expr or call.name == "format"


def _is_unseen(call: Call) -> bool:
    is_known = call.op or call.qualified.startswith(("numpy.", "builtins.", "torch."))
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
