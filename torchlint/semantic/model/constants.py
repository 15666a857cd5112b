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
    def defaults(self) -> dict[str, int]:
        """By name, the int that an option defaults to, where all of the name agree."""
        numbers = {name: set(map(int_literal, nodes)) - {None} for name, nodes in self._defaults.items()}
        return {name: number for name, known in numbers.items() if len(known) == 1 and (number := known.pop())}

    @cached_property
    def flags(self) -> dict[str, bool]:
        """Likewise, whether it is true."""
        truths = {name: set(map(_truth, nodes)) - {None} for name, nodes in self._defaults.items()}
        return {name: True in known for name, known in truths.items() if len(known) == 1}

    @cached_property
    def _defaults(self) -> dict[str, list[cst.BaseExpression | None]]:
        """Of parameters, fields and the flags of argparse."""
        found = defaultdict(list)
        for parameter in self._tree.of(cst.Param):
            found[parameter.name.value].append(parameter.default)
        for field in self._tree.of(cst.AnnAssign):
            found[last_name(field.target)].append(field.value)
        for call in [call for call in self._tree.of(cst.Call) if last_name(call) == "add_argument"]:
            flags = [
                part.value.raw_value for part in call.args if not part.keyword and type(part.value) is cst.SimpleString
            ]
            for part in call.args if flags else ():
                if last_name(part.keyword) == "default":
                    found[flags[-1].lstrip("-").replace("-", "_")].append(part.value)
        return found


def _truth(node: cst.BaseExpression | None) -> bool | None:
    if type(node) is cst.Integer or type(node) is cst.Float:
        return bool(node.value.strip("0._"))
    return {"True": True, "False": False}.get(last_name(node))
