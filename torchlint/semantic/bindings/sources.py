"""The expressions that a variable may stand for: through assignments, arguments and attributes of this file."""

from __future__ import annotations

from itertools import dropwhile

import libcst as cst

from torchlint.queries import query
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.uses import Access, uses
from torchlint.semantic.bindings.variables import is_binding, is_private, owner, reach, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import last_name
from torchlint.values import Kind

_MAX_STEPS = 48


@query()
def sources(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What the node may be. Where the file does not show all of that, the list holds a name or attribute too.

    So what holds of every source is proved, and what holds of any one of them is a hazard that the file shows.
    """
    found: list[cst.BaseExpression] = []
    seen: set[int] = set()
    waiting = [node]
    while waiting:
        current = waiting.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if len(seen) > _MAX_STEPS:
            return [*found, node]
        if type(current) is cst.IfExp:
            waiting += (current.body, current.orelse)
        elif targets := _bindings_of(facts, current):
            for target in targets[-_MAX_STEPS:]:
                values, is_all = given(facts, target)
                waiting += values
                found += [] if is_all and len(targets) <= _MAX_STEPS else [target]
        else:
            found.append(current)
            if type(current) is cst.Attribute and facts.value(current.value).kind in (Kind.MODULE, Kind.INSTANCE):
                waiting += attribute_values(facts).get(current.attr.value, ())[:_MAX_STEPS]
    return found


def _bindings_of(facts: Facts, node: cst.BaseExpression) -> list[cst.Name]:
    if type(node) is not cst.Name:
        return []
    return [node] if is_binding(facts, node) else reach(facts, node).targets


def definition(facts: Facts, node: cst.BaseExpression) -> cst.BaseExpression:
    """What a variable was assigned, if only one assignment can have given it its value. Otherwise the node."""
    for _ in range(_MAX_STEPS):
        target = sole_binding(facts, node)
        value = target and assigned(facts, target)
        if value is None:
            break
        node = value
    return node


def sole_binding(facts: Facts, node: cst.BaseExpression) -> cst.Name | None:
    if type(node) is not cst.Name or is_binding(facts, node):
        return None
    targets, is_bound = reach(facts, node)
    return targets[0] if is_bound and len(targets) == 1 else None


def single_use(facts: Facts, read: cst.BaseExpression) -> cst.Assign | None:
    """The statement `name = value` of the same block, if this is the only read that can see it."""
    target = sole_binding(facts, read)
    statement = facts.tree.statement(target) if target is not None else None
    if target is None or type(statement) is not cst.Assign or [part.target for part in statement.targets] != [target]:
        return None
    is_straight = branch_of(facts, statement) is branch_of(facts, read)
    is_own = is_private(facts, owner(facts, read), target.value)
    return statement if is_straight and is_own and readers(facts, target) == [read] else None


def assigned(facts: Facts, target: cst.BaseExpression) -> cst.BaseExpression | None:
    """The value of a plain assignment, or the target's part of `a, b = x, y`."""
    parent = facts.tree.parent(target)
    if isinstance(parent, (cst.AnnAssign, cst.NamedExpr)):
        return parent.value
    holder = parent and facts.tree.parent(parent)
    if type(parent) is cst.AssignTarget and type(holder) is cst.Assign:
        return holder.value
    if type(parent) is cst.Element and isinstance(holder, (cst.Tuple, cst.List)):
        targets, values = plain_elements(holder), plain_elements(assigned(facts, holder))
        if targets and values and len(targets) == len(values):
            return values[targets.index(target)]
    return None


def plain_elements(node: cst.CSTNode | None) -> list[cst.BaseExpression] | None:
    """The parts of a tuple or list display without a star."""
    if isinstance(node, (cst.Tuple, cst.List)) and all(type(part) is cst.Element for part in node.elements):
        return [part.value for part in node.elements]
    return None


def given(facts: Facts, target: cst.Name) -> tuple[list[cst.BaseExpression], bool]:
    """The expressions that a binding may take, and whether those are all."""
    value, parent = assigned(facts, target), facts.tree.parent(target)
    if value is not None:
        return [value], True
    if isinstance(parent, (cst.For, cst.CompFor)) and isinstance(parent.iter, (cst.Tuple, cst.List)):
        parts = parent.iter.elements
        return [part.value for part in parts], all(type(part) is cst.Element for part in parts)
    if type(parent) is cst.Param and not parent.star and facts.tree.enclosing(parent, cst.Lambda) is None:
        return _passed(facts, owner(facts, target), parent)
    return [], False


@query()
def _passed(facts: Facts, scope: Scope, parameter: cst.Param) -> tuple[list[cst.BaseExpression], bool]:
    calls = facts.callers(scope)
    values = [argument_for(call, scope, parameter) for call in calls[:_MAX_STEPS]]
    is_all = len(calls) <= _MAX_STEPS and _is_only_called(facts, scope)
    if not is_all or None in values:
        values.append(parameter.default)
    return [value for value in values if value is not None], is_all


def argument_for(call: Call, callee: Scope, parameter: cst.Param) -> cst.BaseExpression | None:
    """A function that is handed over is taken to get what follows it, as in `partial(f, x)` and `submit(f, x)`."""
    takes_context = call.name == "apply" and callee.name == "forward"
    positional, args = callee.positional()[callee.binds_first or takes_context :], call.args
    if callee in call.handed:
        args = list(dropwhile(lambda given: last_name(given) != callee.name, args))[1:]
    if parameter in positional and positional.index(parameter) < len(args):
        return args[positional.index(parameter)]
    return call.keywords.get(parameter.name.value)


@query()
def _is_only_called(facts: Facts, scope: Scope) -> bool:
    """Whether this is an inner function whose every use is a plain call, so that all its arguments are seen."""
    is_wrapped = not all(name in ("torch.no_grad", "torch.inference_mode") for name in scope.decorators)
    if scope.owner is not None or is_wrapped or scope.parent is None or scope.parent.parent is None:
        return False
    calls = facts.callers(scope)
    plain = {id(call.node.func) for call in calls if not (call.unpacks_args or call.unpacks_keywords)}
    reads = _reads(facts, scope.parent, scope.name)
    return bool(calls) and len(reads) == len(calls) and all(id(read) in plain for read in reads)


@query()
def _reads(facts: Facts, scope: Scope, name: str) -> list[cst.BaseExpression]:
    return [use.node for use in uses(facts, scope, name) if use.access is not Access.BIND]


@query()
def attribute_values(facts: Facts) -> dict[str, list[cst.BaseExpression]]:
    """What the file assigns to attributes of each name, of whatever object."""
    found: dict[str, list[cst.BaseExpression]] = {}
    holders: list[cst.AssignTarget | cst.AnnAssign] = [*facts.tree.of(cst.AssignTarget), *facts.tree.of(cst.AnnAssign)]
    for holder in holders:
        whole = holder.target
        for target in [part.value for part in whole.elements] if type(whole) is cst.Tuple else [whole]:
            if type(target) is cst.Attribute and (value := assigned(facts, target)) is not None:
                found.setdefault(target.attr.value, []).append(value)
    return found


def may_be_none(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether the file gives the value None somewhere, or declares that it may be."""
    for source in sources(facts, node):
        parent = facts.tree.parent(source)
        if facts.value(source).kind is Kind.NONE:
            return True
        if type(parent) is cst.Param and parent.annotation is not None:
            declared = facts.source.code(parent.annotation.annotation)
            if "None" in declared or "Optional" in declared:
                return True
    return False
