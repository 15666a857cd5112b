"""The values of options, by a file's defaults and its project's configs. They are known before any inference."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import libcst as cst

from torchlint.semantic.model.configured import Configured
from torchlint.settings.config_values import ConfigValues, Scalar
from torchlint.syntax.nodes import int_literal, last_name
from torchlint.syntax.tree import Tree

_MOST = 16


class Constants:
    def __init__(self, tree: Tree, config_values: ConfigValues) -> None:
        self._tree, self._configured = tree, Configured(tree, config_values.entries)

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
            whole = holder.target
            for target in [part.value for part in whole.elements] if type(whole) is cst.Tuple else [whole]:
                if type(target) is cst.Attribute:
                    function, statement = self._tree.enclosing(holder, cst.FunctionDef), self._tree.statement(holder)
                    is_given = type(statement) is cst.Assign and int_literal(statement.value) is None
                    is_first = function is not None and function.name.value == "__init__"
                    (fixed if is_given and is_first else changed).add(target.attr.value)
        return fixed - changed

    def number(self, option: cst.BaseExpression) -> int | None:
        """The least positive int that a config gives an option. Failing that its default, if all of its name agree."""
        if given := [value for value in self.configured(option) if type(value) is int and value > 0]:
            return min(given)
        known = set(map(int_literal, self._of(option))) - {None}
        return known.pop() or None if len(known) == 1 else None

    def flag(self, option: cst.BaseExpression) -> bool | None:
        """Whether any config switches an option on. If none says, whether it is on by default."""
        given = self.configured(option)
        if any(given) or (given and None not in given):
            return any(given)
        known = set(map(_truth, self._of(option))) - {None}
        return known.pop() if len(known) == 1 else None

    def mode(self, option: cst.BaseExpression) -> str | None:
        """The string that an option is by default, if all of its name agree."""
        known = {each.raw_value for each in self._of(option) if type(each) is cst.SimpleString}
        return known.pop() if len(known) == 1 else None

    def configured(self, option: cst.BaseExpression) -> list[Scalar | None]:
        """The values that configs give an option. None stands for one that is neither a number nor a truth value."""
        entries = self._configured.entries(option)
        is_parsed = entries and type(option) is cst.Attribute and last_name(option.value) == "args"
        return [] if is_parsed and last_name(option) in self._flags else [entry.value for entry in entries]

    def _of(self, option: cst.BaseExpression) -> list[cst.BaseExpression | None]:
        name = last_name(option)
        own = self._parameters.get(name, []) if type(option) is cst.Name else []
        return [*(parameter.default for parameter in own[:_MOST]), *self._settings.get(name, [])[:_MOST]]

    @cached_property
    def _parameters(self) -> dict[str, list[cst.Param]]:
        found = defaultdict(list)
        for parameter in self._tree.of(cst.Param):
            if parameter.default is not None:
                found[parameter.name.value].append(parameter)
        return found

    @cached_property
    def _settings(self) -> dict[str, list[cst.BaseExpression | None]]:
        """The defaults of constructors, of fields and of the flags of argparse."""
        found = defaultdict(list)
        for function in self._tree.of(cst.FunctionDef):
            taken = (*function.params.params, *function.params.kwonly_params)
            for parameter in taken if function.name.value == "__init__" else ():
                found[parameter.name.value].append(parameter.default)
        for field in self._tree.of(cst.AnnAssign):
            found[last_name(field.target)].append(field.value)
        for name, defaults in self._flags.items():
            found[name] += defaults
        return found

    @cached_property
    def _flags(self) -> dict[str, list[cst.BaseExpression | None]]:
        found = defaultdict(list)
        for call in [call for call in self._tree.of(cst.Call) if last_name(call) == "add_argument"]:
            given = {last_name(part.keyword): part.value for part in call.args}  # The last flag has no keyword.
            name, action = (
                getattr(node, "raw_value", "") for node in (given.get("dest", given.get("")), given.get("action"))
            )
            implied = cst.Name("True") if action == "store_false" else None
            found[name.lstrip("-").replace("-", "_")].append(given.get("default", implied))
        return found


def _truth(node: cst.BaseExpression | None) -> bool | None:
    if type(node) is cst.Integer or type(node) is cst.Float:
        return bool(node.value.strip("0._"))
    return {"True": True, "False": False}.get(last_name(node))
