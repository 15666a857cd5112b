"""All that a value may have been computed from, and the unusual kinds of tensor that may be among it."""

from __future__ import annotations

import re
from itertools import islice

import libcst as cst

from torchlint.answers import remembered
from torchlint.files.lexing import without_prose
from torchlint.fixing.proofs.memory import results, stored_in
from torchlint.knowledge import ops
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.sources import plain_elements, sources
from torchlint.semantic.bindings.variables import is_binding
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.steps import has_switch_elsewhere, own_switches
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import int_literal, last_name, only_index, shape_key
from torchlint.syntax.tree import children

_MAX_STEPS = 300
_UNUSUAL = (
    Switch.SPARSE_TENSORS,
    Switch.QUANTISED_TENSORS,
    Switch.TENSOR_SUBCLASSES,
    Switch.WRAPPED_TENSORS,
    Switch.OBJECT_ARRAYS,
)
_LIBRARIES = ("builtins.", "numpy.", "math.", "random.")
_MAKE_PLAIN = ("to_dense", "dequantize")


@remembered([])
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
    if type(node) is cst.Subscript and (key := only_index(node)) is not None:
        return [part for whole in alternatives(facts, node.value) for part in _picked(facts, whole, key)]
    statement = facts.tree.statement(node)
    if type(parent) is cst.Element and type(statement) is cst.Assign:
        targets = plain_elements(statement.targets[0].target) or []
        rows = map(plain_elements, alternatives(facts, statement.value)) if node in targets else ()
        return [row[targets.index(node)] for row in rows if row and len(row) == len(targets)]
    return []


def _picked(facts: Facts, whole: cst.BaseExpression, key: cst.BaseExpression) -> list[cst.BaseExpression]:
    if type(whole) is cst.Dict:
        pairs = (pair for pair in whole.elements if type(pair) is cst.DictElement)
        return [pair.value for pair in pairs if not facts.value(key).text or shape_key(pair.key) == shape_key(key)]
    row, position = plain_elements(whole) or [], int_literal(key)
    return row if position is None else row[position:][:1]


@remembered()
def ancestry(facts: Facts, node: cst.BaseExpression) -> list[cst.CSTNode]:
    """The code whose values may have gone into the node's. A size or a device is no part of a value."""
    found: dict[cst.CSTNode, None] = {node: None}
    waiting: list[cst.CSTNode] = [node]
    while waiting and len(found) < _MAX_STEPS:
        new = [part for part in _behind(facts, waiting.pop()) if part not in found]
        found.update(dict.fromkeys(new))
        waiting += new
    return list(found)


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


def is_seen_unusual(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it may come from code of this file that deals in sparse, quantised or subclassed tensors, or objects."""
    patterns = [switch.value for switch in _UNUSUAL if switch.name in own_switches(facts)]
    if not patterns:
        return False
    behind = ancestry(facts, node)
    classes = (facts.value(part).const for part in behind)
    if any(isinstance(cls, Class) and "torch.Tensor" in cls.base_names for cls in classes):
        return True
    places = {facts.tree.enclosing(part, cst.FunctionDef) or facts.tree.statement(part) for part in behind}
    return any(_shows(facts, place, "|".join(patterns)) for place in places)


@remembered()
def _shows(facts: Facts, place: cst.CSTNode, pattern: str) -> bool:
    return re.search(pattern, without_prose(facts.source.code(place))) is not None


def may_be_unusual(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether another file has such tensors, and this one may come from outside."""
    is_given = any(
        type(facts.tree.parent(part)) is cst.Param
        or ((call := facts.call(part)) is not None and not call.op and not call.qualified.startswith(_LIBRARIES))
        for part in ancestry(facts, node)
    )
    return is_given and any(has_switch_elsewhere(facts, switch) for switch in _UNUSUAL)
