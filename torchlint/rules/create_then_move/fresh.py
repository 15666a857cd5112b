"""Whether a tensor is computed on the CPU from nothing but factories and numbers, so that the GPU could make it."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import ops
from torchlint.queries import query
from torchlint.semantic.bindings.chains import value_of
from torchlint.semantic.bindings.consumers import consuming_call, reads_of
from torchlint.semantic.bindings.sources import assigned, plain_elements, sole_binding
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.effects.transfers import content_of
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind, Place

_PLAIN = (Kind.NUMBER, Kind.STRING, Kind.DTYPE, Kind.NONE)
_DATA = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY, Kind.SEQUENCE)


def is_helper(call: Call) -> bool:
    is_known = call.op or call.qualified.startswith(("builtins.", "numpy.", "torch."))
    return not (is_known or call.runs_model or call.receiver)


def own_method_results(facts: Facts, call: Call) -> list[cst.BaseExpression]:
    """What the call may return, if it runs one method of its caller's own class that keeps no results."""
    if len(call.callees) != 1 or call.handed:
        return []
    method = call.callees[0]
    if method.owner is None or method.owner is not call.site.scope.owner:
        return []
    if any(name != "builtins.staticmethod" for name in method.decorators):
        return []
    returns = (node for node in facts.tree.under(method.node) if type(node) is cst.Return)
    return [node.value for node in returns if node.value is not None and owner(facts, node) is method]


@query(False)
def is_from_nothing(facts: Facts, node: cst.BaseExpression) -> bool:
    value, call = facts.value(node), facts.call(node)
    if value.kind is Kind.TENSOR and (factory := facts.call(value.origin)) is not None:
        return factory.op in ops.FACTORIES and content_of(facts, factory) is None
    if value.place is Place.DEVICE or (
        call is not None and (call.op in ops.MOVES or ("device" in call.keywords and call.op))
    ):
        return False
    parts = [part for part in _parts(facts, node) if facts.value(part).kind not in _PLAIN]
    return bool(parts) and all(is_from_nothing(facts, part) for part in parts)


def _parts(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The expressions that the node is computed from. There are none where that is not seen."""
    if type(node) is cst.Name:
        return _held(facts, node)
    if type(node) is cst.Subscript:
        return [node.value]
    if type(node) is cst.BinaryOperation:
        is_on_host = facts.value(node).place is Place.HOST
        return [side for side in (node.left, node.right) if not is_on_host or facts.value(side).kind in _DATA]
    if (call := facts.call(node)) is None:
        return plain_elements(node) or []
    if results := own_method_results(facts, call):
        return results
    if is_helper(call):
        return [*call.args, *call.keywords.values()]
    given = (*call.operands, *call.keywords.values()) if call.op else ()
    return [each for each in given if each is call.subject or facts.value(each).kind in _DATA]


def _held(facts: Facts, read: cst.Name) -> list[cst.BaseExpression]:
    """What a variable was given: by an assignment, as one of a call's results, or by `append` to an empty list."""
    if (target := sole_binding(facts, read)) is None:
        return []
    given, statement = assigned(facts, target), facts.tree.statement(target)
    if given is None:
        return [statement.value] if type(statement) is cst.Assign and facts.call(statement.value) else []
    if type(given) is not cst.List or given.elements:
        return [given] if value_of(facts, read) is not None else []
    takers = [consuming_call(facts, each) for each in reads_of(facts, target) if each is not read]
    appends = [call for call in takers if call is not None and call.name == "append"]
    return [each for call in appends for each in call.args] if len(appends) == len(takers) else []
