"""What a parameter holds: by its annotation, its default, and the calls in this file."""

from __future__ import annotations

from functools import partial

import libcst as cst

from torchlint import values
from torchlint.knowledge import dtypes
from torchlint.semantic.inference.annotations import annotated
from torchlint.semantic.inference.frame import Frame
from torchlint.values import UNKNOWN, Kind, Place, Value, likely

_CONTAINERS = (Kind.SEQUENCE, Kind.MAPPING, Kind.LOADER)


def parameter_value(frame: Frame, parameter: cst.Param, per_step: bool) -> Value:
    scope = frame.scope
    declared = UNKNOWN if parameter.annotation is None else annotated(parameter.annotation.annotation, frame.lookup)
    default = frame.values.get(id(parameter.default), values.NONE)
    # A framework, or another file, may pass a device tensor where this file only passes host tensors.
    is_open = per_step and not scope.is_private and not scope.is_told
    if declared.kind is Kind.TENSOR:
        if default.kind is Kind.NUMBER:
            return values.INPUT
        places = () if is_open else (Place.DEVICE, Place.HOST) if scope.is_private or scope.is_told else (Place.DEVICE,)
        view = partial(_tensor, declared, places)
    elif declared.kind in _CONTAINERS:
        view = partial(_container, declared)
    elif declared.kind is Kind.UNKNOWN:
        unpassed = values.INPUT if per_step and parameter.annotation is None else UNKNOWN
        if default.kind is not Kind.NONE:
            unpassed = (
                likely(default)._replace(place=Place.UNKNOWN, role=None) if default.kind is not Kind.IMPORT else UNKNOWN
            )
        view = partial(_undeclared, unpassed, per_step, is_open)
    else:
        return declared
    return view(frame.read(scope.arguments[parameter.name.value], view))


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
    return declared if passed.item in (None, UNKNOWN) else passed._replace(items=declared.items)


def _undeclared(unpassed: Value, per_step: bool, is_open: bool, passed: Value | None) -> Value:
    if passed is None or (per_step and passed.kind is Kind.UNKNOWN):
        return unpassed
    return passed._replace(place=Place.UNKNOWN) if is_open and passed.tensor_like else passed
