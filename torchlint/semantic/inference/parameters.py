"""What a parameter holds: by its annotation, its default, and the calls in this file."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes
from torchlint.semantic.inference.annotations import annotated
from torchlint.semantic.inference.frame import Frame
from torchlint.syntax.nodes import descendants, only_index, path
from torchlint.values import UNKNOWN, Kind, Place, Value, likely

_CONTAINERS = (Kind.SEQUENCE, Kind.MAPPING, Kind.LOADER)


def parameter_value(frame: Frame, parameter: cst.Param, per_step: bool) -> Value:
    scope = frame.scope
    declared = UNKNOWN if parameter.annotation is None else annotated(parameter.annotation.annotation, frame.lookup)
    default = frame.values.get(id(parameter.default), values.NONE)
    # A framework, or another file, may pass other things than this file does.
    is_open = per_step and not scope.is_private and not scope.is_told
    places = (Place.HOST,) if is_open else (Place.DEVICE, Place.HOST)
    if declared.kind is Kind.TENSOR:
        if default.kind is Kind.NUMBER:
            return values.INPUT
        view = partial(_tensor, declared, places)
    elif declared.kind in _CONTAINERS:
        view = partial(_container, declared)
    elif declared.kind is Kind.UNKNOWN:
        unpassed = values.INPUT if per_step and parameter.annotation is None else UNKNOWN
        if default.kind is not Kind.NONE:
            unpassed = (
                likely(default)._replace(place=Place.UNKNOWN, role=None) if default.kind is not Kind.IMPORT else UNKNOWN
            )
        view = partial(_undeclared, unpassed, per_step, places)
    elif declared.kind is Kind.MODULE:
        view = partial(_module, declared)
    elif declared.kind is Kind.NUMBER and declared.dtype == dtypes.INT:
        view = partial(_integer, declared, parameter.name.value, scope.node)
    else:
        return declared
    return view(frame.read(scope.arguments[parameter.name.value], view))


def variadic_value(frame: Frame, parameter: cst.Param, container: Callable[[Value], Value]) -> Value:
    """What `*args` or `**kwargs` holds. `container` makes the tuple or the dict, given any of its elements."""
    declared = UNKNOWN if parameter.annotation is None else annotated(parameter.annotation.annotation, frame.lookup)
    view = partial(_variadic, container(likely(declared)))
    return view(frame.read(frame.scope.arguments[parameter.name.value], view))


def _variadic(declared: Value, passed: Value | None) -> Value:
    if passed is None or passed.kind is not declared.kind or passed.item is None:
        return declared
    given = likely(passed) if declared.item is UNKNOWN else values.refined(likely(passed), declared)
    # Its kind is certain. Its length is not, and is worth keeping only to tell different elements apart.
    if given.keys is not None:
        return given._replace(proven=True)
    return given if values.differ(given.items or ()) else given._replace(items=None, proven=True)


def _integer(declared: Value, name: str, function: cst.CSTNode, passed: Value | None) -> Value:
    """A GPU tensor serves as an index too, so it is often passed for an `int` that is one, such as a timestep."""
    if passed is None or passed.kind is not Kind.TENSOR or passed.place is not Place.DEVICE:
        return declared
    subscripts = (node for node in descendants(function) if type(node) is cst.Subscript)
    is_index = any(type(node.value) is cst.Attribute and path(only_index(node)) == name for node in subscripts)
    return passed if is_index else declared


def _module(declared: Value, passed: Value | None) -> Value:
    is_on_host = passed is not None and passed.kind is Kind.MODULE and passed.place is Place.HOST
    return declared._replace(place=Place.HOST) if is_on_host else declared


def _tensor(declared: Value, places: tuple[Place, ...], passed: Value | None) -> Value:
    if passed is None or not passed.tensor_like:
        return declared
    place = passed.place if passed.place in places else Place.UNKNOWN
    return declared._replace(place=place, dtype=dtypes.MASK if dtypes.is_mask(passed.dtype) else declared.dtype)


def _container(declared: Value, passed: Value | None) -> Value:
    if passed is None or passed.kind is not declared.kind:
        return declared
    if passed.kind is Kind.LOADER:
        return passed
    if passed.keys is None and passed.item in (None, UNKNOWN):
        return declared
    # One caller's length says nothing of another's, unless the annotation fixes it.
    is_record = passed.keys is not None or declared.items is not None
    return values.refined(passed if is_record else passed._replace(items=None), likely(declared))


def _undeclared(unpassed: Value, per_step: bool, places: tuple[Place, ...], passed: Value | None) -> Value:
    if passed is None or (per_step and passed.kind is Kind.UNKNOWN):
        return unpassed
    return passed._replace(place=Place.UNKNOWN) if passed.tensor_like and passed.place not in places else passed
