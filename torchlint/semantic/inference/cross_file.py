"""What other files tell of a value, as the inference's own values. None of it is ever proved."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchlint.knowledge import dtypes
from torchlint.project.context import Context, Fact
from torchlint.semantic.model.scopes import Definitions
from torchlint.values import LOADER, UNKNOWN, Grad, Kind, Place, Role, Value, join_all


class Record(NamedTuple):
    """The `const` of an instance of another file's class: those of its fields that hold data."""

    fields: tuple[tuple[str, Value], ...]


def value_of(facts: Iterable[Fact]) -> Value:
    return join_all(map(_value, facts)) or UNKNOWN


def _value(fact: Fact) -> Value:
    kind = getattr(Kind, fact.kind)
    fields = tuple((name, value_of(facts)) for name, facts in fact.fields)
    if kind is Kind.INSTANCE and not fields:
        return UNKNOWN
    return Value(
        kind,
        getattr(Place, fact.place),
        dtypes.MASK if fact.is_mask else None,
        grad=Grad.LIKELY if fact.has_grad else Grad.UNKNOWN,
        role=getattr(Role, fact.role, None),
        const=Record(fields) if fields else fact.text if kind is Kind.IMPORT else None,
        item=value_of(fact.item) if kind in (Kind.SEQUENCE, Kind.MAPPING) else None,
        items=tuple(map(value_of, fact.items)) or None,
    )


def is_guess(result: Value) -> bool:
    return result.kind in (Kind.UNKNOWN, Kind.MAYBE) or result == LOADER


def improved(result: Value, told: Iterable[Fact]) -> Value:
    """A call's result, where the file could only guess at it. The arguments may still show the place."""
    value = value_of(told)
    if not is_guess(result) or value == UNKNOWN:
        return result
    if value.tensor_like and value.place is Place.UNKNOWN:
        return value._replace(place=result.place, grad=value.grad if result.grad is Grad.UNKNOWN else result.grad)
    return value


def fill_slots(definitions: Definitions, context: Context) -> None:
    """Gives parameters and attributes what callers and bases in other files put there."""
    scopes, classes = [definitions.module, *definitions.functions.values()], list(definitions.classes.values())
    definitions.rebound.update(context.patched)
    for number, parameters in context.arguments.items():
        for name, facts in parameters.items():
            scopes[number].arguments[name].put(scopes[number].node, value_of(facts))
            scopes[number].is_told = True
    for number, attributes in context.inherited.items():
        for name, facts in attributes.items():
            classes[number].attributes[name].put(classes[number].node, value_of(facts))
    for number, results in context.results.items():
        scopes[number].told_results = results
