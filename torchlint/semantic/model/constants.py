"""What a file's text shows to be fixed, for the conditions that are judged while its values are still inferred."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import libcst as cst

from torchlint.syntax.nodes import int_literal, last_name
from torchlint.syntax.tree import Tree


class Constants:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    @cached_property
    def fixed_attributes(self) -> set[str]:
        """Those that only constructors set, and not to a number, from which other files might count up."""
        fixed: set[str] = set()
        changed: set[str] = set()
        holders: list[cst.AssignTarget | cst.AugAssign] = [
            *self._tree.of(cst.AssignTarget),
            *self._tree.of(cst.AugAssign),
        ]
        for holder in holders:
            if type(holder.target) is cst.Attribute:
                function, statement = self._tree.enclosing(holder, cst.FunctionDef), self._tree.statement(holder)
                is_given = type(statement) is cst.Assign and int_literal(statement.value) is None
                is_first = function is not None and function.name.value == "__init__"
                (fixed if is_given and is_first else changed).add(holder.target.attr.value)
        return fixed - changed

    @cached_property
    def defaults(self) -> dict[str, int | None]:
        """By name, the int that a parameter, a field or a flag of argparse defaults to, where all of the name agree."""
        found = defaultdict(set)
        for parameter in self._tree.of(cst.Param):
            found[parameter.name.value].add(int_literal(parameter.default))
        for field in self._tree.of(cst.AnnAssign):
            found[last_name(field.target)].add(int_literal(field.value))
        for call in self._tree.of(cst.Call):
            flags = [
                part.value.raw_value for part in call.args if not part.keyword and type(part.value) is cst.SimpleString
            ]
            if flags and last_name(call) == "add_argument":
                default = next((part.value for part in call.args if last_name(part.keyword) == "default"), None)
                found[flags[-1].lstrip("-").replace("-", "_")].add(int_literal(default))
        return {name: known.pop() for name, numbers in found.items() if len(known := numbers - {None}) == 1}
