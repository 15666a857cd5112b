"""Chooses what to tell a file of its parameters, results, attributes and imports: all that could change a finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from torchlint.knowledge import dtypes
from torchlint.project.context import OutsideValues
from torchlint.project.evaluation import Edge, Slot, Values, union
from torchlint.project.heat import function_heat, spot_heat
from torchlint.project.ids import CallId, ClassId, FunctionId, TermId
from torchlint.project.linker import Linker
from torchlint.project.loops import function_effects
from torchlint.project.merging import attribute_names, holds_data, joined, merged, parts_of
from torchlint.project.program import lineage
from torchlint.project.summary import FunctionKind
from torchlint.project.terms import MADE_UP, NOTHING
from torchlint.values import UNKNOWN, Kind, Place, Role, Value

Key = TypeVar("Key")

_VAGUE = (Kind.UNKNOWN, Kind.MAYBE)
_CONTAINERS = (Kind.SEQUENCE, Kind.MAPPING)
_DATA = (Kind.TENSOR, Kind.ARRAY, Kind.LOADER)
_MISFITS = {
    Kind.TENSOR: {Kind.SEQUENCE, Kind.MAPPING, Kind.ARRAY, Kind.NUMBER, Kind.INSTANCE},
    Kind.DEVICE: {Kind.DTYPE, Kind.TENSOR},
}


def outside_values(linker: Linker, file: str) -> OutsideValues:
    summary = linker.summaries[file]
    return OutsideValues(
        _filled((at, _arguments(linker, FunctionId(file, at))) for at in range(1, len(summary.functions))),
        _results(linker, file),
        _filled((at, _attributes(linker, ClassId(file, at))) for at in range(len(summary.classes))),
        dict(_imports(linker, file)),
    )


def _filled(pairs: Iterable[tuple[Key, dict[str, Value]]]) -> dict[Key, dict[str, Value]]:
    return {key: values for key, values in pairs if values}


def _arguments(linker: Linker, function: FunctionId) -> dict[str, Value]:
    record, file, found = linker.function(function), function.file, {}
    edges = [
        edge
        for edge in (() if record.kind is FunctionKind.NEVER else linker.graph.edges_to(function))
        if edge.call.file != file or not linker.call(edge.call).is_followed
    ]
    for name, given in record.inputs.items():
        if given.known.kind not in (*_VAGUE, *_DATA, *_CONTAINERS) or not (edges or given.annotation != NOTHING):
            continue
        passed = {edge: values for edge in edges if (values := linker.values.argument(edge, name))}
        if len(set(passed.values())) > 1:
            # A finding is about the hot calls, whatever the others pass.
            passed = {edge: values for edge, values in passed.items() if _is_hot(linker, edge)} or passed
        declared = [] if given.annotation == NOTHING else [linker.values.term(file, given.annotation)]
        is_starred = name[0] == "*" and passed
        value = merged(linker, union([*passed.values(), *declared]), file)
        value = Value(given.known.kind, item=value) if is_starred else value
        if value.tensor_like and value.place is Place.HOST and not _stays_on_host(linker, function, passed):
            value = value._replace(place=Place.UNKNOWN)
        if _is_news(value, given.known) and (_is_special(value) or not _sets_up(linker, function)):
            found[name] = value
    return found


def _stays_on_host(linker: Linker, function: FunctionId, passed: Mapping[Edge, Values]) -> bool:
    """A step has callers that are not to be seen, so that to try it on made-up data shows nothing of its real data."""
    if linker.function(function).kind not in (FunctionKind.HOOK, FunctionKind.STEP):
        return True
    return all(
        linker.holder(edge.call).number and value.kind is Kind.TENSOR and value.const != MADE_UP
        for edge, values in passed.items()
        for value in values
    )


def misdeclared(linker: Linker, function: FunctionId) -> tuple[str, ...]:
    """The parameters for a tensor or a device to which another file passes something else."""
    edges = [edge for edge in linker.graph.edges_to(function) if edge.call.file != function.file]
    return tuple(
        name
        for name, given in linker.function(function).inputs.items()
        if (misfits := _MISFITS.get(given.known.kind))
        and any(value.kind in misfits for edge in edges for value in linker.values.argument(edge, name) or ())
    )


def _sets_up(linker: Linker, function: FunctionId) -> bool:
    """Whether the function is so cold that a plain tensor in it makes no finding."""
    kind = linker.function(function).kind
    if kind is FunctionKind.SET_UP or kind is FunctionKind.COMPUTES:
        return function_heat(linker, function).is_cold and not function_effects(linker, function)
    return kind is FunctionKind.ONCE and linker.function(function).name != "__init__"


def _is_hot(linker: Linker, edge: Edge) -> bool:
    return spot_heat(linker, edge.call.file, linker.call(edge.call).spot).is_hot


def _results(linker: Linker, file: str) -> dict[int, dict[str, Value]]:
    summary = linker.summaries[file]
    alike: dict[tuple[int, str], list[CallId]] = {}
    for number, call in enumerate(summary.calls):
        if call.gives is not None and summary.functions[call.spot.function].kind is not FunctionKind.NEVER:
            alike.setdefault((call.spot.function, call.spelled), []).append(CallId(file, number))
    found: dict[int, dict[str, Value]] = {}
    for (function, spelled), calls in alike.items():
        known, is_followed = linker.call(calls[0]).gives or UNKNOWN, linker.call(calls[0]).is_followed
        if is_followed and all(callee.file == file for callee in linker.callees(calls[0])):
            continue
        told = [merged(linker, linker.values.result(call), file) for call in calls]
        # Of calls that are spelled alike, only what holds of all can be told.
        value = joined(told) if len({each.kind for each in told} - {Kind.UNKNOWN}) == 1 or len(told) == 1 else UNKNOWN
        if _is_news(value, known) and (_is_special(value) or not _sets_up(linker, FunctionId(file, function))):
            found.setdefault(function, {})[spelled] = value
    return found


def _attributes(linker: Linker, cls: ClassId) -> dict[str, Value]:
    """What bases in other files store in its instances, and what is assigned to them from outside."""
    used, found = attribute_names(linker, cls.file), dict[str, list[Values]]()
    for owner in lineage(linker, cls):
        record = linker.cls(owner)
        for name in sorted(used & {*record.attributes, *record.fields}):
            sources = [each for each in linker.graph.stored_in(Slot(owner, name)) if each.file != cls.file]
            sources += (
                [TermId(owner.file, record.attributes[name])]
                if owner.file != cls.file and name in record.attributes
                else []
            )
            if sources:
                found.setdefault(name, []).extend(linker.values.term(*each) for each in sources)
    told = ((name, merged(linker, union(parts), cls.file)) for name, parts in found.items())
    return {name: value for name, value in told if holds_data(value) or _is_special(value)}


def _imports(linker: Linker, file: str) -> Iterator[tuple[str, Value]]:
    for dotted in linker.summaries[file].imports:
        values = linker.values.imported(file, dotted)
        # A constant comes with an unknown twin, for what a user may put in its place.
        known = values - {UNKNOWN}
        value = merged(linker, known, file)
        if value.kind is Kind.NUMBER and len(known) == 1:
            yield dotted, value._replace(const=next(iter(known)).const)
        elif _is_news(value, UNKNOWN):
            yield dotted, value


def _is_news(value: Value, known: Value) -> bool:
    """Whether it could change a finding, in a file that takes the value for what is `known`."""
    if known.kind is Kind.LOADER:  # Only its name says so.
        return value.role is Role.PINNED or (value.kind is Kind.SEQUENCE and holds_data(value))
    if _is_special(value):
        return (
            value.kind is not known.kind
            or value.place is not known.place
            or value.dtype != known.dtype
            or bool(value.item)
        )
    if known.kind is Kind.TENSOR:
        return value.place is Place.DEVICE and known.place is not Place.DEVICE
    if known.kind is Kind.MAYBE:
        return value.kind not in _VAGUE and (value.kind is not Kind.TENSOR or known.role is not Role.OUTPUT)
    return holds_data(value) or value.kind in (Kind.MAYBE, Kind.DEVICE, Kind.IMPORT, Kind.INSTANCE, Kind.DISTRIBUTION)


def _is_special(value: Value) -> bool:
    """Whether it is more than a plain tensor, which a file can mostly tell by its use."""
    if value.kind in (Kind.ARRAY, Kind.LOADER) or value.role is Role.SELDOM or dtypes.is_mask(value.dtype):
        return value.kind is not Kind.NUMBER or value.role is Role.SELDOM
    is_on_host = value.place is Place.HOST and value.kind is not Kind.STRING
    return is_on_host or any(map(_is_special, parts_of(value)))
