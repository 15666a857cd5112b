"""Which memory an expression may share: through names, views, containers, attributes and calls within the file."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

import libcst as cst

from torchlint.knowledge import containers, dtypes, layers, ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import assigned, attribute_values, given
from torchlint.semantic.bindings.variables import home, owner, reach
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import descendants, last_name, path
from torchlint.syntax.tree import children
from torchlint.values import Kind

Root = cst.CSTNode | str
"""The expression that made some memory, the binding through which it came in, or the name that it is kept under."""

ANYTHING = "*"
"""The root of what is too tangled to follow."""
GRADIENT = ".grad"
STATISTICS = frozenset({".running_mean", ".running_var", ".num_batches_tracked"})
"""The buffers that torch's norm layers change whenever they run."""

_MAX_STEPS = 200
_MAY_SHARE = ops.MAY_SHARE | dtypes.LEGACY_TYPES.keys()
_IMMUTABLE = (Kind.NUMBER, Kind.STRING, Kind.NONE, Kind.DEVICE, Kind.DTYPE, Kind.FUNCTION, Kind.CLASS)


@query()
def roots(facts: Facts, node: cst.CSTNode) -> frozenset[Root]:
    found: set[Root] = set()
    seen = {id(node)}
    waiting = [node]
    while waiting:
        own, behind = _step(facts, waiting.pop())
        found.update(own)
        for earlier in behind:
            if id(earlier) not in seen:
                seen.add(id(earlier))
                waiting.append(earlier)
            if len(seen) > _MAX_STEPS:
                return frozenset({*found, ANYTHING})
    return frozenset(found)


def may_share(facts: Facts, first: cst.CSTNode, second: cst.CSTNode) -> bool:
    ours, theirs = roots(facts, first), roots(facts, second)
    return not ours.isdisjoint(theirs) or (bool(ours and theirs) and (ANYTHING in ours or ANYTHING in theirs))


def has_other_holder(facts: Facts, node: cst.CSTNode, name: str, within: cst.CSTNode) -> bool:
    """Whether `may_share` holds for the node and any variable under `within` that is neither `name` nor a tensor."""
    holders, memory = _holders(facts, within), roots(facts, node)
    shared = holders if ANYTHING in memory else [*memory, ANYTHING]
    return bool(memory) and any(other != name for root in shared for other in holders.get(root, ()))


@query()
def _holders(facts: Facts, within: cst.CSTNode) -> dict[Root, set[str]]:
    found: dict[Root, set[str]] = {}
    for node in facts.tree.under(within):
        if type(node) is cst.Name and not facts.value(node).tensor_like:
            for root in roots(facts, node):
                found.setdefault(root, set()).add(node.value)
    return found


def is_new(facts: Facts, node: cst.CSTNode, within: cst.CSTNode) -> bool:
    """Whether all the memory that the node may hold is made by torch, under `within`.

    Any other code may return what it keeps: a parameter, a cache, or the output buffer of a CUDA graph.
    """
    return all(
        not isinstance(root, (str, cst.Name))
        and facts.tree.contains(within, root)
        and ((call := facts.call(root)) is None or _is_torchs(facts, call))
        for root in roots(facts, node)
    )


def is_handed_over(facts: Facts, node: cst.CSTNode, within: cst.CSTNode) -> bool:
    """Whether code under `within` gives the node's memory to code that is not known to leave it as it is."""
    handed = _handed_over(facts, within)
    return ANYTHING in handed or not handed.isdisjoint(roots(facts, node))


@query()
def _handed_over(facts: Facts, within: cst.CSTNode) -> frozenset[Root]:
    nodes = facts.tree.under(within)
    calls = (call for node in nodes if (call := facts.call(node)) and not _is_torchs(facts, call))
    takers = (call for call in calls if call.name not in containers.ADDS and not call.qualified.startswith("builtins."))
    given: list[cst.CSTNode] = [each for call in takers for each in (*call.operands, *call.keywords.values())]
    given += (node for node in nodes if type(node) is cst.Yield)
    given += (
        assigned(facts, node.target) or node
        for node in nodes
        if type(node) is cst.AssignTarget and type(node.target) is cst.Attribute
    )
    return frozenset().union(*(roots(facts, each) for each in given))


def _is_torchs(facts: Facts, call: Call) -> bool:
    """Whether it runs an op, or one of torch's layers that holds no others."""
    layer = facts.value(call.node.func)
    is_layer = call.runs_model and layer.proven and bool(layer.text) and layer.text not in layers.OPAQUE
    return bool(call.op) or is_layer or call.qualified.startswith("torch.nn.functional.")


def works_in_place(facts: Facts, call: Call) -> bool:
    """Whether the call has `inplace=True`, or runs a layer that the file built with it."""
    return _may_be_in_place_layer(facts, call.node.func) if call.runs_model else _asks_in_place(facts, call)


@query(False)
def _may_be_in_place_layer(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether a layer, or a container of layers, may edit its input. In a `Sequential`, only the first can."""
    call = facts.call(node)
    if call is not None and _asks_in_place(facts, call):
        return True
    if call is not None and call.name == "Sequential" and call.args and not call.unpacks_args:
        layers_given = call.args if _is_taken_apart(facts, call) else _up_to_first_copy(facts, call.args)
        return any(_may_be_in_place_layer(facts, layer) for layer in layers_given)
    if call is not None and isinstance(cls := facts.value(call.node.func).const, Class):
        forward = cls.method("forward")
        if forward is not None and _edits_its_input(facts, forward):
            return True
    behind: list[cst.CSTNode] = [] if type(node) is cst.Attribute else children(node)
    if type(node) is cst.Attribute:
        behind += (*attribute_values(facts).get(node.attr.value, ()), *stored_in(facts, node))
    elif type(node) is cst.Name:
        behind += (*stored_in(facts, node), *_step(facts, node)[1])
    elif call is not None:
        behind += (*call.operands, *(result for callee in call.callees for result in results(facts, callee)))
    return any(_may_be_in_place_layer(facts, part) for part in behind)


def _is_taken_apart(facts: Facts, sequential: Call) -> bool:
    """Whether the file loops over it or indexes it, so that any of its layers may get a tensor from outside."""
    statement = facts.tree.parent(sequential.node)
    return type(statement) is cst.Assign and last_name(statement.targets[0].target) in _taken_apart(facts)


@query()
def _taken_apart(facts: Facts) -> set[str]:
    loops = (loop.iterable for loop in facts.tables.loops.values() if loop.iterable is not None)
    looped = {last_name(part) for iterable in loops for part in descendants(iterable)}
    return looped | {last_name(node.value) for node in facts.tree.of(cst.Subscript)}


def _up_to_first_copy(facts: Facts, given: list[cst.BaseExpression]) -> list[cst.BaseExpression]:
    passing = sum(1 for _ in takewhile(lambda layer: facts.value(layer).text.startswith(layers.MAY_SHARE), given))
    return given[: passing + 1]


def _edits_its_input(facts: Facts, forward: Scope) -> bool:
    def is_input(node: cst.CSTNode | None) -> bool:
        targets = reach(facts, node).targets if type(node) is cst.Name else []
        return any(type(facts.tree.parent(target)) is cst.Param for target in targets)

    return any(
        is_input(call.args[0] if call.runs_model and call.args else call.subject)
        and (ops.is_in_place(call.name) or works_in_place(facts, call))
        for call in facts.calls_in(forward)
    ) or any(type(node) is cst.AugAssign and is_input(node.target) for node in facts.tree.under(forward.node))


def _asks_in_place(facts: Facts, call: Call) -> bool:
    flag = call.keywords.get("inplace")
    if flag is None and call.name.lower().endswith(("elu", "relu6", "silu", "mish")) and call.args:
        return facts.value(call.args[-1]).const is True
    return flag is not None and facts.value(flag).const is not False


@query()
def _step(facts: Facts, node: cst.CSTNode) -> tuple[list[Root], list[cst.CSTNode]]:
    """The node's own roots, and the nodes whose memory it may share."""
    value = facts.value(node)
    if value.kind in _IMMUTABLE and value.proven:
        return [], []
    if type(node) is cst.Name:
        return _variable_step(facts, node)
    if type(node) is cst.Attribute:
        return _attribute_step(facts, node)
    if type(node) is cst.Subscript:
        return [], [node.value]
    if (call := facts.call(node)) is not None:
        lists_buffers = call.name in ("buffers", "named_buffers", "get_buffer", "state_dict")
        return [node, *(STATISTICS if lists_buffers else ())], list(_passed_on(facts, call))
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Plus:
        return [], [node.expression]
    if isinstance(node, (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison)) and value.kind is not Kind.SEQUENCE:
        return [node], []
    if isinstance(node, (cst.ListComp, cst.SetComp, cst.GeneratorExp)):
        return [node], [node.elt]
    if type(node) is cst.IfExp:
        return [], [node.body, node.orelse]
    return [node] if isinstance(node, (cst.List, cst.Dict, cst.DictComp)) else [], children(node)


def _variable_step(facts: Facts, node: cst.Name) -> tuple[list[Root], list[cst.CSTNode]]:
    targets, scope = reach(facts, node).targets, owner(facts, node)
    stored = _stored(facts, scope).get(node.value, [])
    if len(targets) + len(stored) > _MAX_STEPS:
        return [ANYTHING], []
    own: list[Root] = [] if targets else [node.value]
    behind: list[cst.CSTNode] = list(stored)
    for target in targets:
        values, is_all = given(facts, target)
        behind += values
        if is_all:
            continue
        statement = facts.tree.enclosing(target, cst.CompFor) or facts.tree.statement(target)
        if type(statement) is cst.AugAssign:
            behind.append(target)
        elif isinstance(statement, (cst.For, cst.CompFor)):
            behind.append(statement.iter)
        elif type(statement) is cst.Assign:
            behind.append(statement.value)
            continue
        own.append(target)
    return own, behind


def _attribute_step(facts: Facts, node: cst.Attribute) -> tuple[list[Root], list[cst.CSTNode]]:
    name, base = node.attr.value, facts.value(node.value)
    if name in ops.METADATA:
        return [], []
    if base.kind in (Kind.TENSOR, Kind.SEQUENCE, Kind.ARRAY):
        return [GRADIENT] if name == "grad" else [], [node.value]
    stored = _stored(facts, owner(facts, node)).get(path(node) or "", [])
    behind: list[cst.CSTNode] = [*attribute_values(facts).get(name, ()), *stored]
    # The attributes of one object are taken to be apart, unless the object may itself be a tensor.
    if base.kind not in (Kind.MODULE, Kind.INSTANCE, Kind.IMPORT) and last_name(node.value) != "self":
        behind.append(node.value)
    return [f".{name}"], behind


def _passed_on(facts: Facts, call: Call) -> Iterable[cst.CSTNode]:
    """What the call may return itself, or a view of."""
    arguments = [*call.args, *call.keywords.values()]
    if "out" in call.keywords:
        return [call.keywords["out"]]
    if call.op:
        passes = call.op in _MAY_SHARE or ops.is_in_place(call.op)
        if call.op in ops.MAY_SHARE_ANY and not (call.op == "einsum" and len(call.args) > 2):
            return call.operands
        return call.operands[:1] if passes or works_in_place(facts, call) else []
    if call.callees:
        return [*arguments, *(node for callee in call.callees for node in _outer_results(facts, callee))]
    if call.runs_model:
        layer = facts.value(call.node.func).const
        passes = isinstance(layer, str) and layer.startswith(layers.MAY_SHARE)
        return arguments if passes or works_in_place(facts, call) else []
    if call.name in ("clone", "deepcopy", "len", "range") or facts.value(call.node).kind is Kind.NUMBER:
        return []
    return [*call.operands, *call.keywords.values()]


@query()
def _outer_results(facts: Facts, scope: Scope) -> list[cst.CSTNode]:
    """The attributes and outer variables that a function's results mention."""
    return [
        part
        for result in results(facts, scope)
        for part in descendants(result)
        if facts.value(part).kind not in (Kind.IMPORT, Kind.MODULE)
        and (
            (type(part) is cst.Attribute and last_name(part.value) == "self")
            or (type(part) is cst.Name and home(facts, scope, part.value) not in (scope, None))
        )
    ]


@query()
def results(facts: Facts, scope: Scope) -> list[cst.CSTNode]:
    """What the function returns or yields."""
    exits = [node for node in facts.tree.under(scope.node) if type(node) is cst.Return or type(node) is cst.Yield]
    return [node.value for node in exits if node.value is not None and owner(facts, node) is scope]


@query()
def _stored(facts: Facts, scope: Scope) -> dict[str, list[cst.BaseExpression]]:
    """What the function puts into each container. A store into a tensor copies, and so shares nothing."""
    found: dict[str, list[cst.BaseExpression]] = {}
    for call in facts.calls_in(scope):
        if call.name in containers.ADDS and not call.op and (name := path(call.receiver)):
            found.setdefault(name, []).extend(call.args)
    for node in facts.tree.under(scope.node):
        if type(node) is cst.AssignTarget and type(node.target) is cst.Subscript:
            container, value = node.target.value, assigned(facts, node.target)
            if not facts.value(container).tensor_like and (name := path(container)) and value is not None:
                found.setdefault(name, []).append(value)
    return found


def stored_in(facts: Facts, container: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What the file puts into a container: this function into a variable, and any into an attribute."""
    if type(container) is cst.Attribute:
        return _stored_in_attributes(facts).get(container.attr.value, [])
    name = path(container)
    scope = name and home(facts, owner(facts, container), name)
    return _stored(facts, scope).get(name, []) if name and scope else []


@query()
def _stored_in_attributes(facts: Facts) -> dict[str, list[cst.BaseExpression]]:
    found: dict[str, list[cst.BaseExpression]] = {}
    for call in facts.calls_named(containers.ADDS):
        if type(call.receiver) is cst.Attribute and not call.op:
            found.setdefault(call.receiver.attr.value, []).extend(call.args)
    return found


@query()
def kept(facts: Facts, scope: Scope) -> frozenset[Root]:
    """The memory that the function hands out, or puts in a container or an attribute."""
    nodes = [*results(facts, scope), *(value for values in _stored(facts, scope).values() for value in values)]
    for node in facts.tree.under(scope.node):
        if type(node) is cst.AssignTarget and type(node.target) is cst.Attribute:
            nodes.append(assigned(facts, node.target) or node.target)
        elif type(node) is cst.ListComp or type(node) is cst.DictComp:
            nodes.append(node)
    return frozenset().union(*(roots(facts, node) for node in nodes))
