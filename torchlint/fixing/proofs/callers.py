"""Whether a file shows all that its parameters and attributes are given, and who may catch a function's errors."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.fixing.proofs.surroundings import is_whole_project
from torchlint.queries import query
from torchlint.semantic.bindings.sources import argument_for, attribute_values
from torchlint.semantic.bindings.uses import Access, access_of
from torchlint.semantic.bindings.variables import owner
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.syntax.nodes import last_name, names_in, path, small_statements
from torchlint.values import Kind

_PLAIN_DECORATORS = ("torch.", "builtins.staticmethod", "builtins.classmethod")
_KEEP_IN_SIGHT = (cst.Call, cst.Attribute, cst.Assign, cst.AssignTarget, cst.Expr, cst.Param)
_STORE_BY_NAME = ("setattr", "__setattr__", "add_module", "register_module", "vars")
_NOT_FROM_TENSORS = {"KeyboardInterrupt", "StopIteration", "SystemExit", "ImportError", "OSError", "FileNotFoundError"}
_CATCHING_CONTEXTS = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


def are_all_arguments_seen(facts: Facts, parameter: cst.Param) -> bool:
    """Whether the parameter's `sources` hold what each call in the project passes. A library may have no call."""
    scope = owner(facts, parameter.name)
    if parameter not in scope.parameters() or not is_whole_project(facts) or not _are_own_calls_seen(facts, scope):
        return False
    return all(
        not call.unpacks_args
        and not call.unpacks_keywords
        and (argument_for(call, scope, parameter) or (scope not in call.handed and parameter.default))
        for call in facts.callers(scope)
    )


@query()
def _are_own_calls_seen(facts: Facts, scope: Scope) -> bool:
    """Whether each mention of it in the file is one of its `callers`, and none an entry in a table or a guess."""
    if not all(name.startswith(_PLAIN_DECORATORS) for name in scope.decorators):
        return False
    calls = facts.callers(scope)
    if scope.owner is not None and scope.owner.node.decorators:
        return False
    if scope.owner is not None and (scope.name == "forward" or scope.name.startswith("__")):
        # These run with no mention of their name.
        handed_on = [is_out for cls, is_out in _instances(facts).items() if cls.method(scope.name) is scope]
        if any(handed_on) or (handed_on and not calls):
            return False
    seen = {id(node) for call in calls for node in (call.node.func, *call.args, *call.keywords.values())}
    return all(id(node) in seen for node in _mentions(facts, scope))


@query()
def _instances(facts: Facts) -> dict[Class, bool]:
    """The classes of which the file holds an instance, and whether it hands one on, as to a `Sequential`."""
    found: dict[Class, bool] = {}
    for node in facts.tree.of(cst.Name, cst.Attribute, cst.Call):
        value, parent = facts.value(node), facts.tree.parent(node)
        if isinstance(value.const, Class) and (path(node) != "self" and last_name(node) != "super"):
            is_made = value.kind is not Kind.CLASS
            is_out = type(parent) not in _KEEP_IN_SIGHT and last_name(parent and facts.tree.parent(parent)) != "super"
            is_base = type(parent) is cst.Arg and type(facts.tree.parent(parent)) is cst.ClassDef
            if is_made or (is_out and not is_base):
                found[value.const] = found.get(value.const, False) or is_out
    return found


def _mentions(facts: Facts, scope: Scope) -> Iterator[cst.BaseExpression]:
    """The expressions that may stand for the function. What `super()` gives is never the method itself."""
    for node in by_name(facts).get(scope.name, ()):
        value = facts.value(node)
        if value.kind is Kind.FUNCTION and type(value.const) is tuple:
            yield from [node] * (scope in value.const)
        elif type(node) is cst.SimpleString or (type(node) is cst.Attribute and scope.owner is not None):
            yield from [node] * (value.kind is not Kind.IMPORT and last_name(getattr(node, "value", None)) != "super")


@query()
def by_name(facts: Facts) -> dict[str, list[cst.BaseExpression]]:
    found: dict[str, list[cst.BaseExpression]] = {}
    for node in facts.tree.of(cst.Name, cst.Attribute, cst.SimpleString):
        found.setdefault(node.raw_value if type(node) is cst.SimpleString else last_name(node), []).append(node)
    return found


def stores_of(facts: Facts, attribute: cst.Attribute) -> list[cst.BaseExpression] | None:
    """All that the project may put in an attribute of one of the file's classes. None if that is not known."""
    cls, name = facts.value(attribute.value).const, attribute.attr.value
    if not isinstance(cls, Class) or not all(base.startswith("torch.") for base in cls.base_names):
        return None
    return _stores(facts, name) if is_whole_project(facts) else None


@query()
def _stores(facts: Facts, name: str) -> list[cst.BaseExpression] | None:
    values = attribute_values(facts).get(name, [])
    named = (node for node in by_name(facts).get(name, ()) if type(node) is cst.Attribute)
    if sum(access_of(facts, node)[0] is Access.BIND for node in named) != len(values):
        return None
    if facts.calls_named(_STORE_BY_NAME) or "__dict__" in facts.code or name in class_members(facts):
        return None
    registered = [call.args for call in facts.calls_named(("register_buffer", "register_parameter")) if call.args]
    registered = [given for given in registered if facts.value(given[0]).text in (name, "")]
    if any(len(given) < 2 for given in registered):
        return None
    return [*values, *(given[1] for given in registered)] or None


@query()
def class_members(facts: Facts) -> set[str]:
    """The names of the methods, properties and fields in the bodies of the file's classes."""
    found: set[str] = set()
    for statement in (each for cls in facts.tree.of(cst.ClassDef) for each in small_statements(cls.body)):
        targets = statement.targets if type(statement) is cst.Assign else [statement]
        found.update(last_name(getattr(each, "target", None) or getattr(each, "name", None)) for each in targets)
    return found


def assumed_to_raise_nothing(facts: Facts, node: cst.CSTNode, assumption: str) -> list[str] | None:
    """What a rewrite must assume if it accepts an input that the old code rejects. None if the file counts on that."""
    if _is_error_caught(facts, node):
        return None
    is_private = owner(facts, node).parent is None or is_whole_project(facts)
    return [] if is_private and not may_error_be_caught(facts, node) else [assumption]


def may_error_be_caught(facts: Facts, node: cst.CSTNode) -> bool:
    """Whether the file may catch what a tensor raises here, also by way of a call that is not followed."""
    return _is_error_caught(facts, node) or (_catches_any(facts) and not _is_path_seen(facts, owner(facts, node)))


@query()
def _catches_any(facts: Facts) -> bool:
    return any(map(_catches, facts.tree.of(cst.Try, cst.TryStar, cst.With)))


def _catches(node: cst.CSTNode) -> bool:
    if isinstance(node, (cst.Try, cst.TryStar)):
        return any(each.type is None or names_in(each.type) - _NOT_FROM_TENSORS for each in node.handlers)
    return type(node) is cst.With and any(last_name(each.item) in _CATCHING_CONTEXTS for each in node.items)


@query(True)
def _is_path_seen(facts: Facts, scope: Scope) -> bool:
    callers = (call.site.scope for call in facts.callers(scope))
    return _are_own_calls_seen(facts, scope) and all(_is_path_seen(facts, caller) for caller in callers)


def _is_error_caught(facts: Facts, node: cst.CSTNode) -> bool:
    for outer, child in facts.tree.climb(node, cst.FunctionDef, cst.Try, cst.TryStar, cst.With):
        if type(outer) is cst.FunctionDef:
            return _is_caught_by_caller(facts, facts.scope(outer))
        if child is getattr(outer, "body", None) and _catches(outer):
            return True
    return False


@query(False)
def _is_caught_by_caller(facts: Facts, scope: Scope) -> bool:
    return any(_is_error_caught(facts, call.node) for call in facts.callers(scope))
