"""Finds the entries of the project's configs that an expression reads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import libcst as cst

from torchlint.settings.config_values import Entry
from torchlint.syntax.nodes import last_name, only_index, path, words
from torchlint.syntax.tree import Tree

_CONFIG_WORD = re.compile(r"cfgs?|conf|configs?|args|opts?|options|h?params|hps?|hyp|settings")
_MOST_ASSIGNMENTS = 8
_LONGEST_CHAIN = 4


class Configured:
    """A name of one word, such as `interval`, is in many configs. It matches only where its surroundings do too."""

    def __init__(self, tree: Tree, entries: Mapping[str, Sequence[Entry]]) -> None:
        self._tree, self._entries = tree, entries

    def entries(self, node: cst.BaseExpression, depth: int = _LONGEST_CHAIN) -> Sequence[Entry]:
        """Nothing, unless all that the expression may hold comes from configs."""
        if not (self._entries and depth):
            return ()
        if type(node) is cst.Call and path(node.func) in ("int", "bool") and len(node.args) == 1:
            return self.entries(node.args[0].value, depth)
        is_own = type(node) is cst.Attribute and path(node.value) == "self"
        if not is_own and type(node) is not cst.Name:
            holder, name = _look_up(node)
            return self._in_section(name, holder) if holder else ()
        scope = self._tree.enclosing(node, cst.ClassDef) if is_own else self._tree.enclosing(node, cst.FunctionDef)
        if given := self._assignments.get((id(scope), path(node))):
            if len(given) > _MOST_ASSIGNMENTS:
                return ()
            found = [self.entries(value, depth - 1) if value else () for value in given]
            return [entry for entries in found for entry in entries] if all(found) else ()
        if type(scope) is cst.ClassDef:
            return self._of_class(last_name(node), scope)
        return self._of_parameter(last_name(node), scope) if type(scope) is cst.FunctionDef else ()

    def _in_section(self, name: str, holder: cst.BaseExpression) -> Sequence[Entry]:
        """The entries that `cfg.name`, `cfg.section.name` or `self.section_cfg.name` reads."""
        entries = self._entries.get(name, ())
        held_in = words(_look_up(holder)[1] or last_name(holder))
        if section := tuple(word for word in held_in if not _CONFIG_WORD.fullmatch(word)):
            exact = [entry for entry in entries if words(entry.section) in (section, held_in)]
            return exact or [entry for entry in entries if entry.is_top_level and _is_specific(name)]
        # A function is often handed one section of the whole config.
        return [entry for entry in entries if entry.is_top_level] or (entries if _is_specific(name) else ())

    def _of_parameter(self, name: str, function: cst.FunctionDef) -> Sequence[Entry]:
        if not any(each.name.value == name for each in (*function.params.params, *function.params.kwonly_params)):
            return ()
        if function.name.value == "__init__" and (owner := self._tree.enclosing(function, cst.ClassDef)):
            return self._of_class(name, owner)
        return [entry for entry in self._entries.get(name, ()) if entry.target == function.name.value]

    def _of_class(self, name: str, owner: cst.ClassDef) -> Sequence[Entry]:
        """What a config passes to another class says nothing of this one."""
        entries, own = self._entries.get(name, ()), words(owner.name.value)
        exact = [entry for entry in entries if words(entry.target or entry.section) == own]
        return exact or [entry for entry in entries if not entry.target and _is_specific(name)]

    @cached_property
    def _assignments(self) -> dict[tuple[int, str | None], list[cst.BaseExpression | None]]:
        """The values of each function's variables and of each class's attributes. None is one that is not seen."""
        found = defaultdict(list)
        tree = self._tree
        holders: list[cst.AssignTarget | cst.AnnAssign | cst.AugAssign] = [
            *tree.of(cst.AssignTarget),
            *tree.of(cst.AnnAssign),
            *tree.of(cst.AugAssign),
        ]
        for holder in holders:
            statement = tree.statement(holder)
            value = statement.value if isinstance(statement, (cst.Assign, cst.AnnAssign)) else None
            for target, part in _pairs(holder.target, value):
                is_name = type(target) is cst.Name
                scope = tree.enclosing(holder, cst.FunctionDef) if is_name else tree.enclosing(holder, cst.ClassDef)
                found[id(scope), path(target)].append(part)
        return found


def _pairs(
    target: cst.BaseExpression, value: cst.BaseExpression | None
) -> list[tuple[cst.BaseExpression, cst.BaseExpression | None]]:
    if type(target) is not cst.Tuple:
        return [(target, value)]
    if type(value) is cst.Tuple and len(value.elements) == len(target.elements):
        return [(left.value, right.value) for left, right in zip(target.elements, value.elements, strict=True)]
    return [(part.value, None) for part in target.elements]


def _look_up(node: cst.BaseExpression) -> tuple[cst.BaseExpression | None, str]:
    """`a` and "b", of `a.b`, `a["b"]`, `a.get("b")` and `getattr(a, "b")`."""
    if type(node) is cst.Attribute:
        return node.value, node.attr.value
    holder, key = None, None
    if type(node) is cst.Subscript:
        holder, key = node.value, only_index(node)
    elif type(node) is cst.Call and type(node.func) is cst.Attribute and last_name(node) == "get" and node.args:
        holder, key = node.func.value, node.args[0].value
    elif type(node) is cst.Call and path(node.func) == "getattr" and len(node.args) > 1:
        holder, key = node.args[0].value, node.args[1].value
    return (holder, key.raw_value) if type(key) is cst.SimpleString else (None, "")


def _is_specific(name: str) -> bool:
    return len(words(name)) > 1
