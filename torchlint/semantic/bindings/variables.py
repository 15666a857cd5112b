"""Which assignments a read of a variable can see, by Python's scoping rules and the flow of its function."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import containers
from torchlint.queries import query
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.uses import Access, Use, uses
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.syntax.nodes import COMPREHENSIONS, descendants, names_in
from torchlint.syntax.tree import children

# How far back a read looks for the assignment that certainly ran, so that the cost stays linear.
_MAX_LOOK_BACK = 32


class Reach(NamedTuple):
    targets: list[cst.Name]
    """The bindings whose value the read may get."""
    is_bound: bool
    """Whether one of them has certainly run."""


class _Variable(NamedTuple):
    orders: list[int]
    targets: list[cst.Name]
    reads: list[cst.Name]
    is_captured: bool


def owner(facts: Facts, node: cst.CSTNode) -> Scope:
    """The function that the node is in. Its parameters belong to it; its name, defaults and decorators do not."""
    definitions, tree = facts.tables.definitions, facts.tree
    parent = tree.parent(node)
    is_parameter = type(parent) is cst.Param and parent.name is node
    for outer, child in tree.climb(node, cst.FunctionDef):
        if child is outer.body or (is_parameter and child is outer.params):
            return definitions.functions[id(outer)]
    return definitions.module


def home(facts: Facts, scope: Scope | None, name: str) -> Scope | None:
    """The scope whose variable the name is, seen from `scope`. None for a builtin."""
    while scope is not None and not _is_bound(facts, scope, name):
        scope = scope.parent
    return scope


@query()
def _is_bound(facts: Facts, scope: Scope, name: str) -> bool:
    """Whether `_variable` has targets. It stops at the first, where a module's `torch` has hundreds of reads."""
    return any(_is_target(facts, scope, use) for use in uses(facts, scope, name))


def _is_target(facts: Facts, scope: Scope, use: Use) -> bool:
    node = use.node
    if type(node) is not cst.Name or not (use.access is Access.BIND or _names_package(facts, node)):
        return False
    return _is_own(facts, scope, node) and owner(facts, node) is scope and not _is_class_attribute(facts, scope, node)


def _is_own(facts: Facts, scope: Scope, node: cst.Name) -> bool:
    """Whether the name is a variable of the function or of one inside it, and not of a comprehension or a lambda."""
    return not (node is getattr(scope.node, "name", None) or _inner_binding(facts, node) or _is_renamed(facts, node))


def bindings(facts: Facts, scope: Scope, name: str) -> list[cst.Name]:
    return _variable(facts, scope, name).targets


def is_binding(facts: Facts, node: cst.Name) -> bool:
    """Whether the name is given a value here, so that earlier bindings say nothing of what it holds."""
    return _inner_binding(facts, node) is node or node in _targets(facts, owner(facts, node), node.value)


@query()
def _targets(facts: Facts, scope: Scope, name: str) -> frozenset[cst.Name]:
    return frozenset(bindings(facts, scope, name))


def is_private(facts: Facts, scope: Scope, name: str) -> bool:
    """Whether the name is a variable of this scope that only the scope's own statements can see."""
    variable = _variable(facts, scope, name)
    shared = variable.is_captured or name in facts.tables.definitions.rebound or inspects_variables(facts, scope)
    return bool(variable.targets) and not shared


@query()
def inspects_variables(facts: Facts, scope: Scope) -> bool:
    return any(
        call.qualified in ("builtins.locals", "builtins.eval", "builtins.exec")
        or (call.qualified == "builtins.vars" and not call.args)
        for call in facts.calls_in(scope)
    )


@query()
def reach(facts: Facts, read: cst.Name) -> Reach:
    inner = _inner_binding(facts, read)
    if inner is not None:
        return Reach([inner], True)
    scope, name = owner(facts, read), read.value
    found = home(facts, scope, name)
    if found is None or (found.parent is None and name in facts.context.patched):
        return Reach([], False)
    variable = _variable(facts, found, name)
    if name in facts.tables.definitions.rebound:
        everywhere = uses(facts, facts.tables.definitions.module, name)
        return Reach(
            [use.node for use in everywhere if use.access is Access.BIND and type(use.node) is cst.Name], False
        )
    if found is not scope or facts.tree.enclosing(read, cst.Lambda) is not None:
        return Reach(variable.targets, True)
    start, end = _exposure(facts, variable, read)
    return Reach(variable.targets[bisect_left(variable.orders, start) : bisect_right(variable.orders, end)], start >= 0)


def readers(facts: Facts, target: cst.Name) -> list[cst.Name]:
    """The reads in the target's function that may get the value bound here."""
    return _readers(facts, owner(facts, target), target.value).get(target, [])


@query()
def _readers(facts: Facts, scope: Scope, name: str) -> dict[cst.Name, list[cst.Name]]:
    found: dict[cst.Name, list[cst.Name]] = {}
    for read in _variable(facts, scope, name).reads:
        for target in reach(facts, read).targets:
            found.setdefault(target, []).append(read)
    return found


def is_bound_before(facts: Facts, read: cst.Name, statement: cst.CSTNode) -> bool:
    """Whether the variable certainly has a value where an earlier or enclosing statement starts."""
    scope = owner(facts, read)
    if _inner_binding(facts, read) is not None:
        return False
    return home(facts, scope, read.value) is not scope or last_certain(facts, read.value, statement) is not None


def last_certain(facts: Facts, name: str, node: cst.CSTNode) -> cst.Name | None:
    """The last binding that has run whenever the node starts."""
    variable = _variable(facts, owner(facts, node), name)
    position = _last_certain(facts, variable, node)
    return None if position is None else variable.targets[position]


def is_live_after(facts: Facts, statement: cst.CSTNode, name: str) -> bool:
    """Whether code outside the statement may read a value that the statement leaves in the variable."""
    scope = owner(facts, statement)
    if not is_private(facts, scope, name):
        return True
    starts, farthest = _exposures(facts, scope, name)
    position = bisect_left(starts, facts.tree.order(statement))
    return position > 0 and farthest[position - 1] > facts.tree.last(statement)


@query()
def _exposures(facts: Facts, scope: Scope, name: str) -> tuple[list[int], list[int]]:
    """The start of each read's exposure, in order, and the farthest end among those up to it."""
    variable = _variable(facts, scope, name)
    spans = sorted(_exposure(facts, variable, read) for read in variable.reads)
    return [start for start, _ in spans], list(accumulate((end for _, end in spans), max))


def _exposure(facts: Facts, variable: _Variable, read: cst.Name) -> tuple[int, int]:
    """The stretch in which a binding can reach the read: from the last certain one, to the end of a loop after it."""
    tree = facts.tree
    position = _last_certain(facts, variable, read)
    start, end = -1 if position is None else variable.orders[position], tree.order(read) - 1
    for loop in facts.site(read).loops():
        if tree.order(loop.node) > start:
            end = tree.last(loop.node) + 1
    return start, end


def _last_certain(facts: Facts, variable: _Variable, node: cst.CSTNode) -> int | None:
    stop = bisect_left(variable.orders, facts.tree.order(node))
    earlier = range(stop - 1, max(stop - _MAX_LOOK_BACK, 0) - 1, -1)
    return next((at for at in earlier if facts.tree.contains(_dominated(facts, variable.targets[at]), node)), None)


def _dominated(facts: Facts, target: cst.Name) -> cst.CSTNode:
    """The part of the code in which the binding has run, from its own place on."""
    statement = facts.tree.statement(target)
    if type(statement) is cst.For and facts.tree.contains(statement.target, target):
        return statement.body
    if type(statement) is cst.FunctionDef and statement.name is not target:
        return statement.body
    has_no_value = type(statement) is cst.Del or (type(statement) is cst.AnnAssign and statement.value is None)
    if has_no_value or isinstance(statement, (cst.Try, cst.Match)):
        return target
    branch = branch_of(facts, target)
    for block, child in facts.tree.climb(target, cst.With):
        if child is block.body and facts.tree.contains(branch, block) and _may_swallow(facts, block):
            return child
    return branch


def _may_swallow(facts: Facts, block: cst.With) -> bool:
    """Whether the code after a `with` may run though its body raised, as under `contextlib.suppress`."""
    calls = (facts.call(item.item) for item in block.items)
    return not all(call is not None and call.qualified.startswith(("torch.", "builtins.open")) for call in calls)


@query()
def _variable(facts: Facts, scope: Scope, name: str) -> _Variable:
    orders, targets, read, is_captured = [], [], [], False
    for use in uses(facts, scope, name):
        node = use.node
        if type(node) is not cst.Name or not _is_own(facts, scope, node):
            continue
        inner = owner(facts, node)
        binds = use.access is Access.BIND or _names_package(facts, node)
        if inner is not scope:
            is_captured |= _is_free(facts, inner, scope, name)
            continue
        if binds and not _is_class_attribute(facts, scope, node):
            orders.append(use.order)
            targets.append(node)
        if not binds or type(facts.tree.statement(node)) is cst.Del or type(facts.tree.parent(node)) is cst.AugAssign:
            read.append(node)
            is_captured |= _is_read_lazily(facts, node)
    return _Variable(orders, targets, read, is_captured)


def _is_free(facts: Facts, inner: Scope, scope: Scope, name: str) -> bool:
    """Whether an inner function's use of the name goes out to `scope`."""
    between: Scope | None = inner
    while between is not None and between is not scope:
        if not facts.tree.contains(scope.node, between.node) or _variable(facts, between, name).targets:
            return False
        between = between.parent
    return True


def _is_renamed(facts: Facts, node: cst.Name) -> bool:
    """Whether this is `a` of `import a as b`."""
    parent = facts.tree.parent(node)
    return type(parent) is cst.ImportAlias and parent.asname is not None


def _names_package(facts: Facts, node: cst.Name) -> bool:
    """Whether this is `a` of `import a.b`."""
    outer = parent = facts.tree.parent(node)
    while type(outer) is cst.Attribute:
        outer = facts.tree.parent(outer)
    return outer is not parent and type(outer) is cst.ImportAlias and outer.asname is None


def _is_class_attribute(facts: Facts, scope: Scope, target: cst.Name) -> bool:
    cls = next((outer for outer in facts.tree.around(target, cst.ClassDef) if outer.name is not target), None)
    return cls is not None and facts.tree.contains(scope.node, cls)


def _is_read_lazily(facts: Facts, read: cst.Name) -> bool:
    """Whether a lambda holds the read, or a generator that is not seen to be used up at once."""
    for outer in facts.tree.around(read, cst.Lambda, cst.GeneratorExp):
        parent = facts.tree.parent(outer)
        call = facts.call(facts.tree.parent(parent)) if type(parent) is cst.Arg else None
        if type(outer) is cst.Lambda or call is None or call.name not in containers.CONSUMERS:
            return True
    return False


def _inner_binding(facts: Facts, node: cst.Name) -> cst.Name | None:
    """The variable of a comprehension or a lambda that the name means, if it means one."""
    tree = facts.tree
    for outer in tree.around(node, cst.Lambda, *COMPREHENSIONS):
        binders: list[cst.CSTNode] = []
        if type(outer) is cst.Lambda:
            binders = [part.name for part in children(outer.params) if type(part) is cst.Param]
            if node not in binders and not tree.contains(outer.body, node):
                continue  # A default, as in `lambda i=i: i`, is read outside.
        elif isinstance(outer, COMPREHENSIONS) and not tree.contains(outer.for_in.iter, node):
            clause: cst.CompFor | None = outer.for_in
            while clause is not None:
                binders.append(clause.target)
                clause = clause.inner_for_in
        for binder in binders:
            if node.value in names_in(binder):
                return next(p for p in descendants(binder) if type(p) is cst.Name and p.value == node.value)
    return None
