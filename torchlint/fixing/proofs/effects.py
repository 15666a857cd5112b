"""Which code only computes, and where a function does anything else."""

from __future__ import annotations

from bisect import bisect_left, bisect_right

import libcst as cst

from torchlint.knowledge import ops
from torchlint.queries import query
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import descendants

_ACTS = frozenset(name for name, returns in ops.RESULTS.items() if returns is ops.Returns.NONE)
_DETERMINISTIC = ops.RESULTS.keys() - ops.RANDOM - _ACTS
_PURE_CALLS = frozenset(
    {f"builtins.{name}" for name in ("len", "int", "float", "bool", "abs", "min", "max", "round", "range", "str")}
    | {"torch.device", "torch.finfo", "torch.iinfo", "torch.get_default_dtype", "torch.cuda.is_available"}
)
_SUSPENDS = (cst.Yield, cst.Await)
_JUMPS = (cst.Break, cst.Continue, cst.Return, cst.Raise, cst.Assert, *_SUSPENDS)


def is_pure(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether evaluating the expression at another time, or twice, changes nothing but what it sees."""
    for part in descendants(node):
        if isinstance(part, (cst.NamedExpr, *_SUSPENDS)):
            return False
        if type(part) is cst.Call and not _only_computes(facts, facts.call(part)):
            return False
    return True


def acts_between(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether the node's function runs code that is not known to only compute, from `start` to `end`."""
    return any_within(_actions(facts, owner(facts, node)), start, end)


def jumps_between(facts: Facts, node: cst.CSTNode, start: int, end: int) -> bool:
    """Whether the node's function may leave the straight path, or hand control away, from `start` to `end`."""
    return any_within(_places(facts, owner(facts, node), _JUMPS), start, end)


def holds(facts: Facts, node: cst.CSTNode, *kinds: type) -> bool:
    """Whether a node of one of these kinds is under the node."""
    return any_within(_places(facts, owner(facts, node), kinds), facts.tree.order(node), facts.tree.last(node))


def is_generator(facts: Facts, scope: Scope) -> bool:
    return bool(_places(facts, scope, (cst.Yield,)))


def any_within(orders: list[int], start: int, end: int) -> bool:
    return bisect_left(orders, start) < bisect_right(orders, end)


def _only_computes(facts: Facts, call: Call | None) -> bool:
    if call is None or "out" in call.keywords or call.name.endswith("_"):
        return False
    if call.op:
        return call.op in _DETERMINISTIC
    is_metadata = call.receiver is not None and call.name in ops.METADATA and not call.callees
    return is_metadata or call.qualified in _PURE_CALLS or call.qualified.startswith("math.")


@query()
def _actions(facts: Facts, scope: Scope) -> list[int]:
    """Ops of torch that are random or in place do not count: they change only what they are given."""
    calls = (call for call in facts.calls_in(scope) if not call.op or call.op in _ACTS)
    return sorted(facts.tree.last(call.node) for call in calls if not _only_computes(facts, call))


@query()
def _places(facts: Facts, scope: Scope, kinds: tuple[type, ...]) -> list[int]:
    nodes = enumerate(facts.tree.under(scope.node), facts.tree.order(scope.node))
    return [order for order, node in nodes if type(node) in kinds]
