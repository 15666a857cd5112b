"""All that a value may have been computed from."""

from __future__ import annotations

from itertools import islice, pairwise

import libcst as cst

from torchlint.fixing.proofs.memory import results, stored_in
from torchlint.knowledge import ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import plain_elements, sources
from torchlint.semantic.bindings.variables import is_binding
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import int_literal, last_name, only_index, shape_key, small_statements
from torchlint.syntax.tree import children

_MAX_STEPS = 300
_MAKE_PLAIN = ("to_dense", "dequantize")


@query([])
def alternatives(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What the node may be: its `sources`, and theirs through `and`, `or`, elements and this file's functions."""
    found = list(sources(facts, node))
    for each in islice(found, _MAX_STEPS):
        inner = (source for part in _stands_for(facts, each) for source in sources(facts, part))
        found += (source for source in inner if source not in found)
    return found


def _stands_for(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    call, parent = facts.call(node), facts.tree.parent(node)
    if type(node) is cst.BooleanOperation:
        return [node.left, node.right]
    if call is not None and call.name in ("get", "pop", "getattr") and not call.op:
        return call.args[1 + (call.name == "getattr") :]
    if call is not None:
        given = (result for callee in call.callees if callee not in call.handed for result in results(facts, callee))
        return [result for result in given if isinstance(result, cst.BaseExpression)]
    if type(node) is cst.Attribute:
        return _given_to_field(facts, node.attr.value)
    if type(node) is cst.Subscript and (key := only_index(node)) is not None:
        return [part for whole in alternatives(facts, node.value) for part in _picked(facts, whole, key)]
    if type(parent) is cst.Param and parent.name is node:
        return _from_layer_before(facts).get(parent, [])
    statement = facts.tree.statement(node)
    if type(parent) is cst.Element and type(statement) is cst.Assign:
        targets = plain_elements(statement.targets[0].target) or []
        rows = map(plain_elements, alternatives(facts, statement.value)) if node in targets else ()
        return [row[targets.index(node)] for row in rows if row and len(row) == len(targets)]
    return []


@query()
def _from_layer_before(facts: Facts) -> dict[cst.Param, list[cst.BaseExpression]]:
    """What a `Sequential` passes from one of the file's modules to the next."""
    found: dict[cst.Param, list[cst.BaseExpression]] = {}
    for call in facts.calls_named(["Sequential"]):
        classes = (facts.value(layer).const for layer in call.args)
        for first, second in pairwise(cls.method("forward") if isinstance(cls, Class) else None for cls in classes):
            for parameter in second.positional()[1:2] if second is not None else ():
                given = results(facts, first) if first is not None else ()
                found.setdefault(parameter, []).extend(each for each in given if isinstance(each, cst.BaseExpression))
    return found


@query()
def _given_to_field(facts: Facts, name: str) -> list[cst.BaseExpression]:
    """What the file passes for this field to its dataclasses and named tuples."""
    found: list[cst.BaseExpression] = []
    for cls in facts.tables.definitions.classes.values():
        fields = [last_name(each.target) for each in small_statements(cls.node.body) if type(each) is cst.AnnAssign]
        if name in fields and cls.method("__init__") is None:
            for call in facts.calls_named([cls.name]):
                given = call.keywords.get(name)
                found += call.args[fields.index(name) :][:1] if given is None else [given]
    return found


def _picked(facts: Facts, whole: cst.BaseExpression, key: cst.BaseExpression) -> list[cst.BaseExpression]:
    if type(whole) is cst.Dict:
        pairs = (pair for pair in whole.elements if type(pair) is cst.DictElement)
        return [pair.value for pair in pairs if not facts.value(key).text or shape_key(pair.key) == shape_key(key)]
    row, position = plain_elements(whole) or [], int_literal(key)
    return row if position is None else row[position:][:1]


@query()
def ancestry(facts: Facts, node: cst.BaseExpression) -> list[cst.CSTNode]:
    """The code whose values may have gone into the node's. A size or a device is no part of a value."""
    found: dict[cst.CSTNode, None] = {node: None}
    waiting: list[cst.CSTNode] = [node]
    while waiting and len(found) < _MAX_STEPS:
        new = [part for part in _behind(facts, waiting.pop()) if part not in found]
        found.update(dict.fromkeys(new))
        waiting += new
    return list(found)


def is_ancestry_whole(facts: Facts, node: cst.BaseExpression) -> bool:
    return len(ancestry(facts, node)) < _MAX_STEPS


def _behind(facts: Facts, node: cst.CSTNode) -> list[cst.CSTNode]:
    name = last_name(node)
    if type(node) in (cst.Call, cst.Attribute) and (name in ops.METADATA or name in ("len", *_MAKE_PLAIN)):
        return []
    if not isinstance(node, cst.BaseExpression):
        return children(node)
    found: list[cst.CSTNode] = [*children(node), *alternatives(facts, node), *stored_in(facts, node)]
    if type(node) is cst.Attribute:
        buffers = (call.args for call in facts.calls_named(["register_buffer"]) if len(call.args) > 1)
        found += (given[1] for given in buffers if facts.value(given[0]).text == name)
    if type(node) is cst.Name and is_binding(facts, node):
        holder = facts.tree.enclosing(node, cst.CompFor) or facts.tree.statement(node)
        found += filter(None, [getattr(holder, "iter", None) or getattr(holder, "value", None)])
    return found
