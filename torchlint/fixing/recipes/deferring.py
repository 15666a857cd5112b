"""What a loop does to one variable on every iteration is collected in a list, and done once after the loop."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from torchlint.fixing.editing.text import quoted
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.callers import by_name
from torchlint.fixing.proofs.edits import is_edited
from torchlint.fixing.proofs.effects import holds, is_generator
from torchlint.fixing.proofs.memory import has_other_holder, is_handed_over, is_new, roots
from torchlint.knowledge import ops
from torchlint.queries import query
from torchlint.semantic.bindings.sources import sole_binding, sources
from torchlint.semantic.bindings.uses import uses_under
from torchlint.semantic.bindings.variables import is_bound_before, is_private, owner, readers
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import indices, last_name, only_index, path, shape_key
from torchlint.syntax.tree import children
from torchlint.values import Kind

_CUTS = ("narrow", "select", "split", "chunk", "unbind", "diagonal", "tensor_split", "unfold")
Tolerance = Callable[[Facts, list[cst.BaseExpression]], bool]
"""Whether these uses of a store, which are all that a loop has, are ones that its fix rewrites or that do not mind."""


def deferrable_loop(
    facts: Facts, store: cst.BaseExpression, tolerates: Tolerance, restarts: bool = False
) -> Loop | None:
    """The outermost loop around `store` during which nothing can see that it lags behind.

    A store that `restarts` on the innermost loop's first iteration needs no value before it, and no outer loop.
    """
    variable = store.value if isinstance(store, (cst.Attribute, cst.Subscript)) else store
    if type(variable) is not cst.Name or (variable is not store and field_of(store) is None):
        return None
    if facts.source.cells and owner(facts, store).parent is None:
        return None  # Whoever interrupts a cell expects what it has collected so far.
    if variable is not store and _may_be_seen(facts, store):
        return None
    found = None
    for loop in facts.site(store).loops()[: 1 if restarts else None]:
        if not isinstance(loop.node, (cst.For, cst.While)) or loop.node.orelse is not None:
            break
        has_value = (restarts and variable is store) or is_bound_before(facts, variable, loop.node)
        if not has_value or not _is_unobserved(facts, loop, variable.value, field_of(store), tolerates):
            break
        if type(store) is cst.Attribute and any(_may_run_in(facts, each, loop) for each in _other_users(facts, store)):
            break
        found = loop
    # A handler, or the code after it, would see the variable without what the loop had collected.
    return None if found is None or is_guarded(facts, found.node) else found


def needs_copy(facts: Facts, part: cst.BaseExpression, loop: Loop) -> bool:
    """Whether a tensor that is kept for after the loop may have changed by then, or would keep a larger one alive."""
    start, end = facts.tree.order(loop.node), facts.tree.last(loop.node)
    if _is_cut_from_more(facts, part, loop) or not is_new(facts, part, loop.node):
        return True
    is_changed = is_edited(facts, part, facts.tree.last(part), end) or _is_carried_over(facts, part, start)
    return is_changed or is_handed_over(facts, part, loop.node)


@query(False)
def _is_cut_from_more(facts: Facts, part: cst.BaseExpression, loop: Loop) -> bool:
    """Whether it may be a view of a piece of what only this iteration needs."""
    for source in alternatives(facts, part):
        call, statement = facts.call(source), facts.tree.statement(source)
        if type(source) is cst.Subscript:
            whole, keys = source.value, [facts.value(index) for index in indices(source)]
            cuts = any(key.kind is not Kind.NONE for key in keys) or any(children(each.slice) for each in source.slice)
            cuts &= facts.value(whole).kind not in (Kind.SEQUENCE, Kind.MAPPING) and not any(
                k.tensor_like for k in keys
            )
        elif call is not None and call.op in ops.MAY_SHARE and call.subject is not None:
            whole, cuts = call.subject, call.op in _CUTS
        elif type(statement) is cst.Assign and type(facts.tree.parent(source)) is cst.Element:
            whole, cuts = statement.value, False
        elif type(source) is cst.Attribute and source.attr.value in ("data", "T"):
            whole, cuts = source.value, False
        else:
            continue
        is_passing = any(
            not isinstance(root, str) and facts.tree.contains(loop.node, root) for root in roots(facts, whole)
        )
        if (cuts and is_passing) or _is_cut_from_more(facts, whole, loop):
            return True
    return False


def assumed_of(facts: Facts, store: cst.BaseExpression) -> list[str]:
    """What the file cannot show, for a store that lags behind until its loop has ended."""
    assumed = []
    if type(store) is cst.Attribute:
        assumed.append(f"other code does not read {quoted(facts, store, 'it')} during the loop")
    # A variable goes with its function, unless a context manager swallows the exception.
    if type(store) is not cst.Name or facts.tree.enclosing(store, cst.With) is not None:
        assumed.append("no exception ends the loop")
    return assumed


def _may_be_seen(facts: Facts, field: cst.BaseExpression) -> bool:
    if _may_be_caught(facts, owner(facts, field)):
        return True
    if type(field) is cst.Attribute:
        return _is_seen_from_outside(facts, field)
    assert isinstance(field, cst.Subscript)
    assert isinstance(field.value, cst.Name)
    target = sole_binding(facts, field.value)
    if target is None or len(getattr(facts.tree.statement(target), "targets", ())) != 1:
        return True
    # A dict gets another name wherever it is used whole. That counts until it is made anew.
    outer = [loop.node for loop in facts.site(field).loops() if not facts.tree.contains(loop.node, target)]
    end = facts.tree.last(outer[-1] if outer else field)
    whole = (read for read in readers(facts, target) if type(facts.tree.parent(read)) is not cst.Subscript)
    return any(facts.tree.order(read) < end for read in whole)


def _other_users(facts: Facts, store: cst.Attribute) -> set[Scope]:
    """The other functions that read the attribute, or set it."""
    same = (node for node in by_name(facts)[store.attr.value] if type(node) is cst.Attribute)
    own = owner(facts, store)
    return {owner(facts, node) for node in same if owner(facts, node) is not own or _is_in_lambda(facts, node)}


@query(False)
def _may_run_in(facts: Facts, scope: Scope, loop: Loop) -> bool:
    """Whether the loop may call the function, also by way of a hook, a callback, a property or a generator."""
    if scope.parent is None or scope.name == "__init__":
        return False
    if scope is loop.site.scope or scope.is_property or scope.name.startswith("__") or is_generator(facts, scope):
        return True
    mentions = by_name(facts).get(scope.name, ())
    for use in (each for each in mentions if type(facts.tree.parent(each)) is not cst.FunctionDef):
        caller, is_called = owner(facts, use), getattr(facts.tree.parent(use), "func", None) is use
        if not is_called or _is_in_lambda(facts, use) or facts.tree.contains(loop.node, use):
            return True
        if caller is not loop.site.scope and _may_run_in(facts, caller, loop):
            return True
    return scope.name == "forward"


def _is_in_lambda(facts: Facts, node: cst.CSTNode) -> bool:
    return facts.tree.enclosing(node, cst.Lambda) is not None


def _is_seen_from_outside(facts: Facts, store: cst.Attribute) -> bool:
    """Whether the file reads such a field by way of another object, or its class hands itself to one."""
    name, cls = path(store.value), facts.tree.enclosing(store, cst.ClassDef)
    if any(type(node) is cst.Attribute and path(node.value) != name for node in by_name(facts)[store.attr.value]):
        return True
    inside = facts.tree.under(cls) if cls is not None and name == "self" else ()
    handed = (node for node in inside if type(node) is cst.Arg and path(node.value) == name)
    return any(last_name(facts.tree.parent(node)) != "super" for node in handed)


def _is_carried_over(facts: Facts, part: cst.BaseExpression, start: int) -> bool:
    """A variable that an earlier iteration filled may be edited further up in the next one."""
    return type(part) is not cst.Call and is_edited(facts, part, start, facts.tree.last(part))


@query()
def _is_unobserved(facts: Facts, loop: Loop, name: str, field: str | None, tolerates: Tolerance) -> bool:
    if field is None:
        found = [use.node for use in uses_under(facts, loop.node, name)]
        return is_private(facts, loop.site.scope, name) and tolerates(facts, found)
    fields = _fields(facts, loop, name)
    return fields is not None and tolerates(facts, fields[field])


@query()
def _fields(facts: Facts, loop: Loop, name: str) -> dict[str, list[cst.BaseExpression]] | None:
    """The loop's uses of each field of an object or a dict. None if anything else could look at the fields."""
    tree, found = facts.tree, uses_under(facts, loop.node, name)
    if holds(facts, loop.node, cst.Return, cst.Raise, cst.Yield, cst.Await) or uses_under(facts, loop.node, "super"):
        return None
    fields: dict[str, list[cst.BaseExpression]] = {}
    for member in (tree.parent(use.node) for use in found):
        if not isinstance(member, cst.BaseExpression) or (field := field_of(member)) is None:
            return None
        if not _cannot_look(facts, member) or (
            type(member) is cst.Subscript and not is_private(facts, loop.site.scope, name)
        ):
            return None
        fields.setdefault(field, []).append(member)
    return None if has_other_holder(facts, found[0].node, name, loop.node) else fields


def field_of(node: cst.CSTNode) -> str | None:
    if type(node) is cst.Attribute:
        return node.attr.value
    key = only_index(node) if type(node) is cst.Subscript else None
    return key.raw_value if type(key) is cst.SimpleString else None


def _cannot_look(facts: Facts, member: cst.CSTNode) -> bool:
    """Another field of the same object cannot see this one. A method or a property can."""
    if type(member) is not cst.Attribute:
        return True
    methods = getattr(facts.value(member.value).const, "method", None)
    if methods is not None and methods(member.attr.value) is not None:
        return False
    call = facts.call(facts.tree.parent(member))
    return call is None or (call.runs_model and facts.value(member).kind is not Kind.FUNCTION)


@query(False)
def _may_be_caught(facts: Facts, scope: Scope) -> bool:
    """Whether a caller in the file goes on after an exception of the function."""
    calls = [*facts.callers(scope), *(call for call in facts.calls_named([scope.name]) if not call.callees)]
    return any(is_guarded(facts, call.node) or _may_be_caught(facts, call.site.scope) for call in calls)


def is_guarded(facts: Facts, node: cst.CSTNode) -> bool:
    for outer in facts.tree.around(node, cst.FunctionDef, cst.Try, cst.TryStar, cst.With):
        if type(outer) is cst.FunctionDef:
            break
        if isinstance(outer, (cst.Try, cst.TryStar)):
            return True
        if type(outer) is cst.With and any(_may_swallow(facts, each.item) for each in outer.items):
            return True
    return False


def _may_swallow(facts: Facts, manager: cst.BaseExpression) -> bool:
    """Whether it is `suppress`, or a context manager of the file."""
    calls = filter(None, map(facts.call, sources(facts, manager)))
    return any(c.name == "suppress" or c.callees or facts.value(c.node).kind is Kind.INSTANCE for c in calls)


def is_same_place(first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
    return path(first) == path(second) if path(first) else shape_key(first) == shape_key(second)
