"""Hands the arguments of a call to the parameters of a function, or to the fields of a class, of the same file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from torchlint import values
from torchlint.knowledge import ops
from torchlint.semantic.inference.frame import Frame
from torchlint.semantic.inference.python_results import any_value, dictionary
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Kind, Place, Role, Value, element, likely

_UNINFORMATIVE = (Kind.UNKNOWN, Kind.NONE, Kind.IMPORT)


class _Bound(NamedTuple):
    named: dict[str, Value]
    rest: list[Value]
    """The positional arguments that no name takes."""
    more_args: Value | None
    """Any element of a `*` argument whose length is not known, or of the arguments after it."""
    more_keywords: list[Value]
    """Any value of each `**` argument whose keys are not known."""


def _bind(frame: Frame, call: Call, names: Sequence[str]) -> _Bound:
    """Pairs the arguments with the names of the positional parameters, and opens what is unpacked."""
    positional: list[Value] = []
    unplaced: list[Value] = []
    named: dict[str, Value] = {}
    more_keywords = []
    for argument in call.node.args:
        value = frame.values[id(argument.value)]
        if argument.keyword is not None:
            named[argument.keyword.value] = value
        elif argument.star == "**" and value.keys is not None:
            named |= value.entries
        elif argument.star == "**":
            more_keywords.append(any_value(value))
        elif not argument.star:
            (unplaced or positional).append(value)
        elif value.kind is Kind.SEQUENCE and value.items is not None:
            (unplaced or positional).extend(value.items)
        else:
            unplaced.append(element(value))
    named |= zip(names, positional, strict=False)
    return _Bound(named, positional[len(names) :], values.any_element(unplaced), more_keywords)


def pass_arguments(frame: Frame, call: Call, callee: Scope, skips_first: bool) -> None:
    """Fills the callee's `arguments`. With `skips_first`, its first parameter is given by no argument."""
    if type(callee.node) is not cst.FunctionDef:
        return
    positional = callee.positional()[skips_first:]
    bound = _bind(frame, call, [parameter.name.value for parameter in positional])
    may_pass_more = bound.more_args is not None or bool(bound.more_keywords)
    is_public = not callee.is_private
    for parameter in (*callee.node.params.kwonly_params, *positional):
        name = parameter.name.value
        value = bound.named.pop(name, values.UNKNOWN if may_pass_more else None)
        if value is None:
            continue
        slot = callee.arguments[name]
        if value.kind not in _UNINFORMATIVE or value.place is Place.HOST:
            slot.put(call.node, likely(value))
        if is_public:
            slot.doubt(call.node, _may_stand_for_device(frame, callee, value))
    rest, keywords = callee.node.params.star_arg, callee.node.params.star_kwarg
    if type(rest) is cst.Param:
        given = values.fixed_sequence(bound.rest)
        if bound.more_args is not None:
            given = values.sequence(values.any_element([*bound.rest, bound.more_args]))
        callee.arguments[rest.name.value].put(call.node, likely(given))
    if keywords is not None:
        given = dictionary([*bound.named.items(), *(("", value) for value in bound.more_keywords)])
        callee.arguments[keywords.name.value].put(call.node, likely(given))


def _may_stand_for_device(frame: Frame, callee: Scope, value: Value) -> bool:
    """Whether a public function that is given this may be given a device tensor, by this call or by its users."""
    if value.place is not Place.HOST:
        return value.kind is Kind.UNKNOWN
    if value.role is Role.STATE or conventions.is_test(frame.scope):
        return True
    if not conventions.runs_per_step(callee):
        return False
    # A framework moves a batch, and a model's file often tries the model on made-up data.
    maker = frame.tables.calls.get(id(value.origin))
    is_made_up = maker is not None and (maker.op in ops.FACTORIES or frame.scope.parent is None)
    return is_made_up or value.kind is not Kind.TENSOR or value.role is Role.BATCH


def fill_fields(frame: Frame, call: Call, cls: Class) -> None:
    """Does what the generated constructor of a dataclass, a named tuple or their like does."""
    fields = cls.fields()
    for name, value in _bind(frame, call, list(fields)).named.items():
        if name in fields:
            fields[name].attributes[name].put(call.node, likely(value))


def record(frame: Frame, call: Call, names: Sequence[str], kind: Kind) -> Value:
    """The object whose fields are the arguments, of which the positional ones have these names."""
    named = _bind(frame, call, names).named
    return likely(values.keyed(dict.fromkeys(names, values.UNKNOWN) | named, kind))
