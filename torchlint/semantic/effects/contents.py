"""Whether a CPU tensor is shown to hold the same numbers each time that a line reads it."""

from __future__ import annotations

from collections import defaultdict

import libcst as cst

from torchlint.knowledge import containers
from torchlint.project import questions
from torchlint.queries import query
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.bindings.variables import home, is_private, owner
from torchlint.semantic.effects.copies.buffers import Buffer, buffer_of, is_unseen
from torchlint.semantic.effects.copies.calls import BORROWERS, VIEW_ATTRIBUTES, shared_operand
from torchlint.semantic.effects.reading import LENDERS
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, number
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.sites import Loop
from torchlint.syntax.nodes import descendants, last_name, names_in, path
from torchlint.values import Kind

_GROUPS = (cst.Tuple, cst.List, cst.Dict, cst.IfExp, cst.BooleanOperation, cst.ListComp, cst.DictComp)
_HOLD = containers.ADDS | {"register_buffer"}
_READERS = ("builtins.", "math.", "copy.", "torch.nn.", "torch.save")


def keeps_contents(facts: Facts, tensor: cst.BaseExpression, loop: Loop | None = None) -> bool:
    """Whether other files only read its memory, and this file edits it only beforehand.

    That is outside the loop or, with no loop, while the tensor is being made. Pinned memory is there to be refilled.
    """
    buffer = buffer_of(facts, tensor)
    aliases = [alias for alias in _aliases(facts)[buffer] if not _is_moved(facts, alias)]
    if buffer.pins or any(_is_open(facts, alias, loop) or _is_given_out(facts, alias, tensor) for alias in aliases):
        return False
    changes = (alias for alias in aliases if _is_change(facts, alias, tensor))
    return all(_is_moved(facts, edit) or _is_beforehand(facts, edit, loop) for edit in (*buffer.edits, *changes))


def _is_moved(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether it is the copy that an upload made, which shares the tensor's memory only where there is no GPU."""
    if type(node) is cst.Subscript:
        return _is_moved(facts, node.value)
    if type(node) is cst.Name:
        given = [each for each in sources(facts, node) if type(facts.tree.parent(each)) is not cst.AugAssign]
        return bool(given) and all(type(each) is cst.Call and _is_moved(facts, each) for each in given)
    asked = facts.conversion(node)
    return asked is not None and asked.uploads


@query()
def _aliases(facts: Facts) -> dict[Buffer, list[cst.BaseExpression]]:
    found: dict[Buffer, list[cst.BaseExpression]] = defaultdict(list)
    for node in facts.tree.of(cst.Name, cst.Attribute, cst.Subscript, cst.Call, *_GROUPS):
        found[buffer_of(facts, node)].append(node)
    return found


def _is_open(facts: Facts, alias: cst.BaseExpression, loop: Loop | None) -> bool:
    """Whether NumPy, another file or unseen code may write to the memory by way of this expression."""
    parent, scope = facts.tree.parent(alias), owner(facts, alias)
    taker = facts.call(facts.tree.parent(parent)) if parent and type(parent) in (cst.Arg, cst.Attribute) else None
    if taker is not None and _lends(facts, taker, alias):
        return True
    if (call := facts.call(alias)) is not None:
        # Unseen code may hand out memory that it goes on filling. A function that gives a module its table does not.
        may_refill = (call.receiver is not None or loop is not None) and is_unseen(facts, call)
        return may_refill or call.name in LENDERS | BORROWERS
    is_array = facts.value(alias).kind is Kind.ARRAY
    if type(alias) is cst.Attribute and alias.attr.value not in VIEW_ATTRIBUTES:
        name = alias.attr.value
        if facts.value(alias.value).kind is Kind.IMPORT:
            return is_array or not ask(facts, questions.is_constant, f"{facts.value(alias.value).text}.{name}")
        is_own = facts.value(alias.value).const is not None or path(alias.value) == "self"
        return is_array or not is_own or name in _looked_up(facts) or ask(facts, questions.is_touched, name)
    if type(alias) is not cst.Name:
        return False
    if type(parent) is cst.Param:
        return ask(facts, questions.is_used_elsewhere, number(facts, scope))
    if alias.value in facts.tables.definitions.rebound:
        return True
    if type(parent) in (cst.ImportAlias, cst.AsName):
        return not (dotted := _imported_as(facts, alias)) or not ask(facts, questions.is_constant, dotted)
    if is_array and not _is_beforehand(facts, alias, loop):
        return True
    found = home(facts, scope, alias.value)
    return found is None or (found.parent is None and ask(facts, questions.is_touched, alias.value))


def _imported_as(facts: Facts, name: cst.Name) -> str:
    """The dotted name of what an import binds to the name. It is empty if another statement binds it."""
    alias, statement = facts.tree.enclosing(name, cst.ImportAlias), facts.tree.statement(name)
    if alias is None or type(statement) is not cst.ImportFrom:
        return "" if alias is None else path(alias.name) or ""
    return "." * len(statement.relative) + ".".join(filter(None, map(path, (statement.module, alias.name))))


def _is_given_out(facts: Facts, alias: cst.BaseExpression, tensor: cst.BaseExpression) -> bool:
    """Whether another function than the one that reads the tensor returns it to callers that are not seen."""
    scope = owner(facts, alias)
    if type(facts.tree.parent(alias)) not in (cst.Return, cst.Yield) or scope is owner(facts, tensor):
        return False
    is_fresh = type(alias) not in _GROUPS and _is_new(facts, alias)
    return not is_fresh and (not facts.callers(scope) or ask(facts, questions.is_used_elsewhere, number(facts, scope)))


def _lends(facts: Facts, call: Call, alias: cst.BaseExpression) -> bool:
    if call.name in LENDERS or call.name in BORROWERS:
        return True
    if call.receiver is alias or call.op or call.callees:
        return False
    if not call.qualified:
        return is_unseen(facts, call) or not (call.runs_model or call.name in _HOLD)
    if call.qualified.startswith("numpy."):
        return shared_operand(call) is alias and facts.value(alias).kind is Kind.TENSOR
    return not call.qualified.startswith(_READERS) or call.name == "memoryview"


@query()
def _looked_up(facts: Facts) -> set[str]:
    """The attributes that the file reaches by a string."""
    return {facts.value(call.argument(1)).text for call in facts.calls_named(["getattr", "setattr"])}


def _is_change(facts: Facts, alias: cst.BaseExpression, tensor: cst.BaseExpression) -> bool:
    """An edit, or another tensor for the attribute that holds it."""
    access = access_of(facts, alias)[0] if path(alias) else Access.READ
    is_holder = last_name(alias) in map(last_name, descendants(tensor))
    if access is Access.BIND:
        return is_holder and type(alias) is cst.Attribute
    # The buffer knows the edits of a container's tensors. To add to it changes none.
    return access is Access.EDIT and (is_holder or facts.value(alias).kind not in (Kind.SEQUENCE, Kind.MAPPING))


def _is_beforehand(facts: Facts, edit: cst.CSTNode, loop: Loop | None) -> bool:
    tree, scope = facts.tree, owner(facts, edit)
    if loop is not None and tree.contains(loop.node, edit):
        return False
    if loop is not None and scope is loop.site.scope:
        return True
    if scope.parent is None:
        return loop is not None or not any(_may_read_first(facts, call, edit) for call in facts.calls_in(scope))
    return _is_new(facts, edit)


def _may_read_first(facts: Facts, call: Call, edit: cst.CSTNode) -> bool:
    """Whether a call of the module's own code may run the reader before the edit. The tensor's maker does not."""
    ends = [facts.tree.last(loop.node) for loop in facts.site(edit).loops()]
    is_earlier = facts.tree.order(call.node) < max(ends, default=facts.tree.order(edit))
    is_maker = buffer_of(facts, call.node) is buffer_of(facts, edit)
    return is_earlier and not is_maker and bool(call.runs_model or call.callees or is_unseen(facts, call))


def _is_new(facts: Facts, node: cst.CSTNode, depth: int = 8) -> bool:
    """Whether the function has made this itself, or is the constructor of the object that holds it."""
    scope = owner(facts, node)
    if not depth:
        return False
    if type(node) is cst.Attribute and path(node.value) == "self":
        return scope.name == "__init__"
    if isinstance(node, (cst.Subscript, cst.Attribute)):
        return _is_new(facts, node.value, depth - 1)
    if type(node) is cst.Name:
        is_given = any(parameter.name.value == node.value for parameter in scope.parameters())
        made = (each for each in sources(facts, node) if path(each) != node.value)
        return (
            not is_given
            and is_private(facts, scope, node.value)
            and all(_is_new(facts, each, depth - 1) for each in made)
            and not _is_taken_out(facts, node)
        )
    call = facts.call(node)
    operand = None if call is None else shared_operand(call)
    if operand is not None:
        return _is_new(facts, operand, depth - 1)
    return call is None or bool(call.op or call.qualified)


def _is_taken_out(facts: Facts, variable: cst.Name) -> bool:
    """Whether a loop gives it its value, which then comes from a container."""
    loops = facts.site(variable).loops()
    return any(loop.target is not None and variable.value in names_in(loop.target) for loop in loops)
