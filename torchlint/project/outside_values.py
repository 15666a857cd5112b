"""Chooses what to tell a file of its parameters, results, attributes and imports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from torchlint.knowledge import dtypes, ops
from torchlint.project.context import Level, OutsideValues
from torchlint.project.heat import function_heat, spot_heat
from torchlint.project.ids import CallId, ClassId, FunctionId
from torchlint.project.linker import Linker, calls_in
from torchlint.project.loops import function_effects
from torchlint.project.merging import attribute_names, holds_data, joined, merged, parts_of
from torchlint.project.modules import module_of
from torchlint.project.objects import ANYTHING, NONE, Edge, Module, StoreSlot, Values, union
from torchlint.project.program import descendants, heirs_among, in_lineage, ranks
from torchlint.project.summary import FunctionKind, Probe
from torchlint.project.terms import MADE_UP, NOTHING, Imported, Known
from torchlint.queries import query
from torchlint.values import INPUT, LIST, UNKNOWN, Kind, Place, Role, Value

Key = TypeVar("Key")

_VAGUE = (Kind.UNKNOWN, Kind.MAYBE)
_MAY_LEARN = (*_VAGUE, Kind.TENSOR, Kind.ARRAY, Kind.SEQUENCE, Kind.MAPPING, Kind.LOADER, Kind.MODULE)
_TELLING = (Kind.TENSOR, Kind.MAYBE, Kind.DEVICE, Kind.IMPORT, Kind.DISTRIBUTION, Kind.SEQUENCE)
_HOLDERS = (Kind.SEQUENCE, Kind.MAPPING, Kind.MODULE)
_MISFITS = {
    Kind.TENSOR: {Kind.SEQUENCE, Kind.MAPPING, Kind.ARRAY, Kind.NUMBER, Kind.INSTANCE},
    Kind.DEVICE: {Kind.DTYPE, Kind.TENSOR},
}


def outside_values(linker: Linker, file: str) -> OutsideValues:
    """Only functions are told that have a probe which turns out otherwise, or a finding which may be false."""
    summary = linker.summaries[file]
    probed = {probe.function for probe in summary.probes if FunctionId(file, probe.function) in linker.graph.hooks}
    for probe in summary.probes:
        if probe.function not in probed and _turns_out_otherwise(linker, file, probe):
            probed.add(probe.function)
    suspects = (at for at in summary.suspects if function_heat(linker, FunctionId(file, at)).level is not Level.NEVER)
    functions = [FunctionId(file, number) for number in sorted(probed.union(suspects))]
    variables = _variables(linker, file)
    if not functions:
        return OutsideValues(variables=variables)
    found = OutsideValues(
        _filled((each.number, _arguments(linker, each)) for each in functions),
        _filled((each.number, _results(linker, each)) for each in functions),
        _filled((at, _attributes(linker, ClassId(file, at))) for at in range(len(summary.classes))),
        dict(_imports(linker, file)),
        variables,
    )
    return found if probed or _may_change_finding(linker, file, found) else OutsideValues(variables=variables)


def _may_change_finding(linker: Linker, file: str, found: OutsideValues) -> bool:
    """With no probe against it, only a value matters that is special, or is no tensor where the file guessed one."""
    told = (*found.arguments.values(), *found.results.values(), *found.attributes.values(), found.imports)
    if any(_is_special(value) for values in told for value in values.values()):
        return True
    if any(value.kind is Kind.INSTANCE or value.kind is Kind.IMPORT for value in found.imports.values()):
        return True  # The class of a named tuple, or another name for one of torch's functions.
    for number in found.arguments.keys() | found.results.keys():
        function, results = FunctionId(file, number), found.results.get(number, {})
        inputs, calls = linker.function(function).inputs, map(linker.call, calls_in(linker, function))
        pairs = [(inputs[name].known, value) for name, value in found.arguments.get(number, {}).items()]
        pairs += ((call.gives, results[call.spelled]) for call in calls if call.gives and call.spelled in results)
        is_mistaken = any(
            not value.tensor_like and (known.tensor_like or value.kind not in _HOLDERS) for known, value in pairs
        )
        if is_mistaken and not _sets_up(linker, function):
            return True
    return False


def _filled(pairs: Iterable[tuple[Key, dict[str, Value]]]) -> dict[Key, dict[str, Value]]:
    return {key: values for key, values in pairs if values}


def _turns_out_otherwise(linker: Linker, file: str, probe: Probe) -> bool:
    function = FunctionId(file, probe.function)
    if linker.function(function).kind is FunctionKind.NEVER:
        return False
    values = linker.values.term(file, probe.term)
    value, known = merged(linker, values, file), probe.known
    if type(linker.summaries[file].terms[probe.term]) is Imported and _is_one(values):
        return True
    if known.kind in _VAGUE and any(each.kind is Kind.TENSOR for each in values):
        return not _sets_up(linker, function)  # The hot callers may be those that pass it.
    if value.kind is Kind.IMPORT:
        return value.text.rpartition(".")[2] in ops.FUNCTIONS or value.text.endswith("Tensor")
    if value.kind is Kind.TENSOR and known.kind is Kind.TENSOR:
        is_news = value.place is not known.place and (
            Place.HOST in (value.place, known.place) or _may_be_on_host(linker, function)
        )
        is_news = is_news or dtypes.is_mask(value.dtype) > dtypes.is_mask(known.dtype)
    else:
        is_data = value.kind in (Kind.TENSOR, Kind.ARRAY, Kind.LOADER, Kind.DISTRIBUTION) or value.role is Role.SELDOM
        is_data = is_data or (value.kind is Kind.MAYBE and known.kind is Kind.UNKNOWN and value.role is Role.INPUT)
        is_listed = probe.is_index and value.const == LIST and known.kind in _VAGUE
        is_listed = is_listed or _lists_weights(value) > _lists_weights(known)
        is_news = (is_data and (value.kind is not known.kind or value.role is Role.PINNED)) or is_listed
    return is_news and not _sets_up(linker, function)


def _lists_weights(value: Value) -> bool:
    return any(part.role is Role.STATE or _lists_weights(part) for part in parts_of(value))


def _is_one(values: Values) -> bool:
    """Whether it is the constant 1, which makes `i % n` no interval."""
    return [value.const for value in values] == [1]


def _may_be_on_host(linker: Linker, function: FunctionId) -> bool:
    """Whether its name has the file take its tensors for host tensors."""
    return linker.function(function).kind in (FunctionKind.SET_UP, FunctionKind.COMPUTES)


def _sets_up(linker: Linker, function: FunctionId) -> bool:
    """Whether the function is so cold that no tensor in it makes a finding."""
    return function_heat(linker, function).is_cold and not function_effects(linker, function)


def _arguments(linker: Linker, function: FunctionId) -> dict[str, Value]:
    record, file, found = linker.function(function), function.file, {}
    edges, passing = linker.graph.edges_to(function), linker.values.passing
    for name, given in record.inputs.items():
        if function in linker.graph.hooks and given.known == UNKNOWN and name != "self":
            found[name] = INPUT
        if given.known.kind not in (*_MAY_LEARN, Kind.NUMBER) or not (edges or given.annotation != NOTHING):
            continue
        if name[0] == "*":
            value = merged(linker, passing.parameter(function, name), file)
        else:
            passed = {edge: values for edge in edges if (values := passing.argument(edge, name))}
            if len(set(passed.values())) > 1:
                # A finding is about the hot calls, whatever the others pass.
                passed = {edge: values for edge, values in passed.items() if _is_hot(linker, edge)} or passed
            declared = NONE if given.annotation == NOTHING else linker.values.term(file, given.annotation)
            values = union(list(passed.values()))
            # All the callers of a private function are in sight, so one that shows nothing raises no doubt.
            value = merged(linker, declared or (values - ANYTHING if record.is_private else values), file)
            if value.tensor_like and value.place is Place.HOST and not _stays_on_host(linker, function, passed):
                value = value._replace(place=Place.UNKNOWN)
        if _is_news(value, given.known):
            found[name] = value
    return found


def _is_hot(linker: Linker, edge: Edge) -> bool:
    return spot_heat(linker, edge.call.file, linker.call(edge.call).spot).is_hot


def _stays_on_host(linker: Linker, function: FunctionId, passed: Mapping[Edge, Values]) -> bool:
    """A step has callers that are not to be seen, so that to try it on made-up data shows nothing of its real data."""
    if linker.function(function).kind not in (FunctionKind.HOOK, FunctionKind.STEP):
        return True
    return all(
        linker.holder(edge.call).number and value.tensor_like and value.const != MADE_UP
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
        and any(value.kind in misfits for edge in edges for value in linker.values.passing.argument(edge, name) or ())
    )


def _results(linker: Linker, function: FunctionId) -> dict[str, Value]:
    alike: dict[str, list[CallId]] = {}
    for call in calls_in(linker, function):
        if linker.call(call).gives is not None:
            alike.setdefault(linker.call(call).spelled, []).append(call)
    found = {}
    for spelled, calls in alike.items():
        # Of calls that are spelled alike, only what holds of all can be told.
        told = {merged(linker, linker.values.passing.result(call), function.file) for call in calls}
        value = joined(told) if len({each.kind for each in told} - {Kind.UNKNOWN}) <= 1 else UNKNOWN
        if len({each.place for each in told}) > 1:
            value = value._replace(place=Place.UNKNOWN)  # Each call's own arguments will show it.
        # An array or a tensor, and a batch that may have been moved, say less than the call's own arguments do.
        is_open = value.role is Role.MIXED or (value.item or value).role is Role.BATCH
        if not is_open and any(_is_news(value, linker.call(call).gives or UNKNOWN) for call in calls):
            found[spelled] = value
    return found


def _attributes(linker: Linker, cls: ClassId) -> dict[str, Value]:
    """Those that bases, subclasses or other code in other files store in its instances."""
    used, names = attribute_names(linker, cls.file), set[str]()
    held = _open_attributes(linker, cls.file)
    heirs = (heir for heir in heirs_among(linker, cls, held) if heir.file != cls.file)
    names.update(*(held.get(owner, ()) for owner in (*in_lineage(linker, cls, held), *heirs)))
    names.update(name for name in used & linker.stored_names if linker.graph.stored_in(StoreSlot(cls, name)))
    instance = Value(Kind.INSTANCE, const=cls)
    told = ((name, merged(linker, linker.values.attribute(instance, name), cls.file)) for name in sorted(names))
    return {
        name: value for name, value in told if holds_data(value) or _is_special(value) or value.kind is Kind.SEQUENCE
    }


@query()
def _open_attributes(linker: Linker, file: str) -> dict[ClassId, list[str]]:
    """For the file's classes and their relatives, the attributes that it uses and that other files may fill."""
    own = [ClassId(file, number) for number in range(len(linker.summaries[file].classes))]
    family = set[ClassId]().union(*(ranks(linker, cls) for cls in own), *(descendants(linker, cls) for cls in own))
    used, others, found = attribute_names(linker, file), family.difference(own), dict[ClassId, list[str]]()
    for name in used if others else ():
        for owner in linker.holders.get(name, {}).keys() & others:
            found.setdefault(owner, []).append(name)
    for cls in own:
        mentioned = used.intersection({*linker.cls(cls).attributes, *linker.cls(cls).fields})
        if names := [name for name in mentioned if _is_open(linker, cls, name)]:
            found[cls] = names
    return found


def _is_open(linker: Linker, cls: ClassId, name: str) -> bool:
    """Whether what the attribute holds may come from another file."""
    term = linker.cls(cls).attributes.get(name)
    return term is None or (term != NOTHING and type(linker.summaries[cls.file].terms[term]) is not Known)


def _variables(linker: Linker, file: str) -> dict[str, Value]:
    module = Value(Kind.IMPORT, const=Module(module_of(file)))
    names = sorted(linker.modules.patched.get(module_of(file), ()))
    told = ((name, merged(linker, linker.values.attribute(module, name), file)) for name in names)
    return {name: value for name, value in told if holds_data(value)}


def _imports(linker: Linker, file: str) -> Iterator[tuple[str, Value]]:
    for dotted in linker.summaries[file].imports:
        values = linker.values.imported(file, dotted)
        value = merged(linker, values, file)
        if _is_one(values):
            yield dotted, value._replace(const=1)
        elif _is_news(value, UNKNOWN) and value.text != dotted:
            yield dotted, value


def _is_news(value: Value, known: Value) -> bool:
    """Whether it says more than what is `known`."""
    if known.kind is Kind.LOADER:  # Only its name says so.
        return value.role is Role.PINNED or (value.kind is Kind.SEQUENCE and holds_data(value))
    if known.kind is Kind.NUMBER:  # Only an annotation or a default says so.
        return value.kind is Kind.TENSOR and value.place is Place.DEVICE
    if value.kind is Kind.STRING:
        return known.kind is Kind.MAYBE or (known.kind is Kind.UNKNOWN and value.place is Place.HOST)
    if known.place is Place.HOST and value.tensor_like and value.place is not Place.HOST:
        return True
    if _is_special(value):
        return (value.kind, value.place, value.dtype, value.item) != (known.kind, known.place, known.dtype, known.item)
    if known.kind is Kind.TENSOR:
        return value.place is Place.DEVICE and known.place is not Place.DEVICE
    if known.kind is Kind.MAYBE:
        return value.kind not in _VAGUE
    if known.kind is Kind.UNKNOWN and value.kind in _TELLING:
        return True
    return (holds_data(value) or bool(value.keys)) and (value.item, value.items) != (known.item, known.items)


def _is_special(value: Value) -> bool:
    """Whether it is more than a plain tensor, which a file can mostly tell by its use."""
    if value.kind in (Kind.ARRAY, Kind.LOADER) or value.role is Role.SELDOM or dtypes.is_mask(value.dtype):
        return value.kind is not Kind.NUMBER or value.role is Role.SELDOM
    is_on_host = value.place is Place.HOST and value.kind is not Kind.STRING
    return is_on_host or any(map(_is_special, parts_of(value)))
