"""Hands the inference what other files show of its values. None of it is ever proved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import libcst as cst

from torchlint.project.context import Context
from torchlint.semantic.model.scopes import Definitions
from torchlint.syntax.tree import Tree
from torchlint.values import LOADER, Grad, Kind, Place, Role, Value


class Outside(NamedTuple):
    """The values that have no slot to go into."""

    imports: Mapping[str, Value]
    """By their dotted names."""
    lambdas: Mapping[int, Value]
    """By the `id` of a lambda's parameter."""
    stepped: tuple[str, ...]
    """The methods that the training loops of other files call on every pass."""


def is_guess(result: Value) -> bool:
    return result.kind in (Kind.UNKNOWN, Kind.MAYBE) or result == LOADER


def improved(result: Value, told: Value, call: cst.Call) -> Value:
    """A call's result, where the file could only guess at it. The arguments may still show the place."""
    if not is_guess(result):
        return result
    if told.tensor_like and told.place is Place.UNKNOWN:
        grad = told.grad if result.grad is Grad.UNKNOWN else result.grad
        return told._replace(
            place=result.place, grad=grad, role=Role.OUTPUT if result.role is Role.OUTPUT else told.role
        )
    return told._replace(origin=call) if told.role is Role.CLOCK else told


def fill_slots(tree: Tree, definitions: Definitions, context: Context) -> Outside:
    """Gives parameters and attributes what callers and bases in other files put there."""
    scopes, classes = [definitions.module, *definitions.functions.values()], list(definitions.classes.values())
    definitions.rebound.update(context.patched)
    told, lambdas = context.values, dict[int, Value]()
    for number, scope in enumerate(scopes):
        scope.told_results = told.results.get(number)
        scope.is_told = number in told.arguments
        for name, value in told.arguments.get(number, {}).items():
            scope.arguments[starred_parameters(scope.node).get(name, name)].told = value
    for number, node in enumerate(tree.of(cst.Lambda) if told.arguments else (), len(scopes)):
        given = told.arguments.get(number, {})
        lambdas |= {id(each): given[each.name.value] for each in node.params.params if each.name.value in given}
    for number, attributes in told.attributes.items():
        for name, value in attributes.items():
            classes[number].attributes[name].told = value
    for name, value in told.variables.items():
        definitions.module.variables[name].told = value
    return Outside(told.imports, lambdas, context.stepped)


def starred_parameters(function: cst.FunctionDef | cst.Lambda | cst.Module) -> dict[str, str]:
    """The names of its `*args` and `**kwargs`, by their stars."""
    found = () if isinstance(function, cst.Module) else (function.params.star_arg, function.params.star_kwarg)
    return {stars: each.name.value for stars, each in zip(("*", "**"), found, strict=False) if type(each) is cst.Param}
