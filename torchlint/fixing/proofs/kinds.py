"""Whether a value is a tensor: proved, for a safe fix, or likely, for an unsafe one.

The inference believes annotations, attributes and containers, which is good enough for a finding. A proof follows the
value back to the torch call that made it, on every path, and fails at the first step that it does not know.
"""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.proofs.ancestry import alternatives, ancestry
from torchlint.fixing.proofs.callers import are_all_arguments_seen, class_members, stores_of
from torchlint.fixing.proofs.memory import results
from torchlint.fixing.proofs.surroundings import is_misdeclared, is_whole_project
from torchlint.knowledge import dtypes, layers, ops
from torchlint.knowledge.ops import Returns
from torchlint.queries import query
from torchlint.semantic.bindings.sources import definition, sources
from torchlint.semantic.bindings.variables import is_binding, reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Kind, Role

_OTHER_KINDS = (Kind.ARRAY, Kind.NUMBER, Kind.SEQUENCE, Kind.MAPPING, Kind.INSTANCE)
_WRAP_A_TENSOR = ("Parameter", "Buffer", "Variable")
_ADD_A_LAYER = ("append", "extend", "insert", "add_module")


def is_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    return facts.value(node).kind is Kind.TENSOR and _is_tensor_or_none(facts, node)


@query(True)
def _is_tensor_or_none(facts: Facts, node: cst.BaseExpression) -> bool:
    found = [node]
    if type(node) is cst.Name and facts.value(node).proven and not is_binding(facts, node) and node.value != "None":
        # If the read is certain and a binding is not, a test of its type stands between them.
        found = [each for each in reach(facts, node).targets if _is_claimed(facts, each)]
    return all(_makes_tensor(facts, source) for each in found for source in sources(facts, each))


def _is_claimed(facts: Facts, target: cst.Name) -> bool:
    value = facts.value(target)
    return (value.kind is Kind.TENSOR and value.proven) or type(facts.tree.parent(target)) is cst.AugAssign


def _makes_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    value, call = facts.value(node), facts.call(node)
    if type(node) is cst.Name:
        return node.value == "None" or _is_bound_to_tensor(facts, node)
    if value.kind is not Kind.TENSOR:
        return False
    if call is not None:
        return _gives_tensor(facts, call)
    if type(node) is cst.BinaryOperation:
        return is_tensor(facts, node.left) or is_tensor(facts, node.right)
    if type(node) is cst.Comparison:
        return is_tensor(facts, node.left) or is_tensor(facts, node.comparisons[0].comparator)
    if type(node) is cst.UnaryOperation:
        return is_tensor(facts, node.expression)
    if type(node) is cst.Attribute and (stores := stores_of(facts, node)) is not None:
        return all(_is_tensor_or_none(facts, store) for store in stores)
    return isinstance(node, (cst.Subscript, cst.Attribute)) and _holds_only_tensors(facts, node.value)


def _is_bound_to_tensor(facts: Facts, target: cst.Name) -> bool:
    """Whether a binding other than a plain assignment, such as a parameter, is proved to give a tensor."""
    parent, value = facts.tree.parent(target), facts.value(target)
    if type(parent) is cst.Param:
        return value.kind is Kind.TENSOR and value.proven and are_all_arguments_seen(facts, parent)
    if type(parent) is cst.AugAssign:
        earlier = reach(facts, target).targets
        return is_tensor(facts, parent.value) or (bool(earlier) and all(_is_tensor_or_none(facts, e) for e in earlier))
    if isinstance(parent, (cst.For, cst.CompFor)) and parent.target is target:
        return _holds_only_tensors(facts, parent.iter)
    holder = facts.tree.enclosing(target, cst.AssignTarget)
    statement = holder and facts.tree.parent(holder)
    return type(statement) is cst.Assign and type(parent) is cst.Element and _holds_only_tensors(facts, statement.value)


def _holds_only_tensors(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is a tensor, or the tuple that an op gives. A list may have been changed under another name."""
    call = facts.call(definition(facts, node))
    is_tuple = call is not None and ops.RESULTS.get(call.op) in (Returns.PAIR, Returns.TENSORS)
    return is_tensor(facts, node) or (call is not None and is_tuple and _is_torchs_own(facts, call))


def _gives_tensor(facts: Facts, call: Call) -> bool:
    if call.callees and not call.op:
        is_fixed = call.receiver is None and not call.runs_model
        return (is_fixed or is_whole_project(facts)) and all(_returns_tensors(facts, each) for each in call.callees)
    if call.runs_model:
        return is_torch_layer(facts, call.node.func)
    if not call.op:
        return call.qualified.startswith("torch.") and call.name in _WRAP_A_TENSOR
    returns = ops.RESULTS.get(call.op)
    if returns is Returns.PAIR and len(call.operands) > 1:
        return is_tensor(facts, call.operands[1])  # With a dimension in its place, it gives a pair.
    has_flags = call.unpacks_keywords or (len(call.operands) > 2 and ("pool" in call.op or "unique" in call.op))
    is_known = returns is not None or call.op in dtypes.LEGACY_TYPES or call.op in dtypes.CAST_METHODS
    is_plain = call.op in ops.FACTORIES or call.op in ops.MOVES or not has_flags
    return (is_known or ops.is_in_place(call.op)) and is_plain and _is_torchs_own(facts, call)


def _is_torchs_own(facts: Facts, call: Call) -> bool:
    """Whether it is a function of torch, or a tensor's method: by its receiver, or since nothing else has its name."""
    if call.receiver is None or is_tensor(facts, call.receiver):
        return True
    is_torch_only = call.op in ops.TENSOR_ONLY and call.op not in dtypes.CAST_METHODS
    return is_torch_only and call.op not in class_members(facts)


def _returns_tensors(facts: Facts, scope: Scope) -> bool:
    given = [result for result in results(facts, scope) if isinstance(result, cst.BaseExpression)]
    is_plain = all(name.startswith("torch.") for name in scope.decorators)
    return is_plain and bool(given) and all(_is_tensor_or_none(facts, result) for result in given)


def is_torch_layer(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is proved to be one of torch's layers that give a tensor, or a `Sequential` that ends in one."""
    found = last_layers(facts, node)
    return found is not None and not any(name in layers.OPAQUE or _gives_several(name) for name in found)


@query([])
def last_layers(facts: Facts, node: cst.BaseExpression) -> list[str] | None:
    """The names of torch's layers whose result a call of the node may give. None unless those are all."""
    if _changes_layers(facts):
        return None
    found: set[str] = set()
    for source in sources(facts, node):
        call = facts.call(source)
        if type(source) is cst.Attribute:
            inner = stores_of(facts, source)
        elif call is None or facts.value(source).kind is not Kind.MODULE:
            return None
        elif call.receiver is not None:
            inner = [call.receiver]  # A move, or `eval()`.
        elif call.name == "Sequential" and not call.unpacks_args:
            inner = call.args[-1:] or None
        else:
            inner = [] if call.qualified.startswith("torch.nn.") else None
            found.add(call.name)
        names = [last_layers(facts, each) for each in inner or ()]
        if inner is None or None in names:
            return None
        found.update(*filter(None, names))
    return sorted(found)


@query()
def _changes_layers(facts: Facts) -> bool:
    """Whether the file hooks into some module's result, or edits a container of modules."""
    edited = [call.receiver for call in facts.calls_named(_ADD_A_LAYER)]
    edited += (each.target.value for each in facts.tree.of(cst.AssignTarget) if type(each.target) is cst.Subscript)
    return "forward_hook" in facts.code or any(facts.value(each).kind is Kind.MODULE for each in edited)


def _gives_several(layer: str) -> bool:
    return layer in layers.GIVE_TUPLES or "MaxPool" in layer


@query(False)
def is_likely_tensor(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether an unsafe fix may assume a tensor: the facts point to one, and the project shows nothing else there."""
    value, found = facts.value(node), sources(facts, node)
    if may_be_something_else(facts, node):
        return is_tensor(facts, node)
    if value.kind is not Kind.MAYBE:
        return value.kind is Kind.TENSOR
    return value.role is Role.INPUT or all(_comes_from_model(facts, source) for source in found)


def may_be_something_else(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the project shows a way for the value to be no tensor."""
    return any(_is_something_else(facts, source) for source in alternatives(facts, node))


def _is_something_else(facts: Facts, node: cst.BaseExpression) -> bool:
    call = facts.call(node)
    if call is not None and call.runs_model and not call.callees:
        return any(_is_layer_of_several(facts, part) for part in ancestry(facts, call.node.func))
    is_sum = call is not None and call.qualified == "builtins.sum"  # Of no tensors it is 0.
    return is_sum or facts.value(node).kind in _OTHER_KINDS or is_misdeclared(facts, node)


def _is_layer_of_several(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether this makes a module that returns a tuple, a list or a dict."""
    call, cls = facts.call(node), facts.value(node).const
    if call is None or not isinstance(cls, Class):
        return call is not None and (call.name in layers.GIVE_TUPLES or "return_indices" in call.keywords)
    forward = cls.method("forward")
    given = [] if forward is None else results(facts, forward)
    return any(facts.value(result).kind in (Kind.SEQUENCE, Kind.MAPPING) for result in given)


def _comes_from_model(facts: Facts, node: cst.BaseExpression) -> bool:
    call = facts.call(node)
    if call is not None:
        return call.runs_model or bool(call.op and call.receiver and is_likely_tensor(facts, call.receiver))
    if type(node) is cst.BinaryOperation:
        return is_likely_tensor(facts, node.left) or is_likely_tensor(facts, node.right)
    return isinstance(node, (cst.Attribute, cst.Subscript)) and is_likely_tensor(facts, node.value)
