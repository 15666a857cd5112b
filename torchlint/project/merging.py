"""Merges all that a term may be into one value that names nothing of the project, as the inference takes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torchlint.knowledge import ops
from torchlint.project.ids import ClassId, TermId
from torchlint.project.linker import Linker
from torchlint.project.objects import ANY_KEY, Extras, StoreSlot, Values, is_registry
from torchlint.project.program import lineage
from torchlint.project.terms import Container
from torchlint.queries import query
from torchlint.values import (
    LIST,
    UNKNOWN,
    Kind,
    Place,
    Role,
    Value,
    any_element,
    any_entry,
    fixed_sequence,
    join_all,
    keyed,
    likely,
)

_MOST_NESTING = 3
_MAY_MIX = (
    {Kind.TENSOR, Kind.NUMBER},
    {Kind.TENSOR, Kind.ARRAY},
    {Kind.ARRAY, Kind.NUMBER},
    {Kind.DEVICE, Kind.STRING, Kind.NUMBER},
)
_NO_DATA = (Kind.UNKNOWN, Kind.MAYBE, Kind.NONE)


def merged(linker: Linker, values: Values, file: str) -> Value:
    """An object gets those of its fields that hold data and that the file mentions."""
    classes = {value.const for value in values if value.kind is Kind.INSTANCE and type(value.const) is ClassId}
    found = _merged(linker, values, _MOST_NESTING)
    if len(classes) != 1 or (found.kind is not Kind.MODULE and found != UNKNOWN):
        return found
    fields = _fields(linker, classes.pop(), file)
    if not fields:
        return found
    kind = Kind.INSTANCE if found == UNKNOWN else found.kind
    return found._replace(kind=kind, items=tuple(fields.values()), keys=tuple(fields))


def holds_data(value: Value) -> bool:
    return value.kind in (Kind.TENSOR, Kind.ARRAY, Kind.LOADER) or any(map(holds_data, parts_of(value)))


def parts_of(value: Value) -> Iterable[Value]:
    return value.items or ([value.item] if value.item else ())


@query()
def attribute_names(linker: Linker, file: str) -> frozenset[str]:
    """Those that the file mentions."""
    outline = linker.modules.outlines.get(file)
    return frozenset(outline.attributes.split() if outline else ())


@query()
def _fields(linker: Linker, cls: ClassId, file: str) -> dict[str, Value]:
    """With the methods that tensors have too, such as `item`, by which the file would take the object for a tensor."""
    instance, used, found = Value(Kind.INSTANCE, const=cls), attribute_names(linker, file), {}
    for owner in map(linker.cls, lineage(linker, cls)):
        for name in used.intersection({*owner.attributes, *owner.fields}):
            field = _merged(linker, linker.values.attribute(instance, name), _MOST_NESTING - 1)
            if holds_data(field) or field.kind in (Kind.SEQUENCE, Kind.MAPPING):
                found[name] = field
        found |= dict.fromkeys(used.intersection(owner.methods, ops.METHODS) - ops.COMMON, UNKNOWN)
    return dict(sorted(found.items()))


@query()
def _merged(linker: Linker, values: Values, nesting: int) -> Value:
    return joined(_resolved(linker, value, nesting) for value in values if not is_registry(value))


def joined(values: Iterable[Value]) -> Value:
    found = _in_order(values)
    kinds = {value.kind for value in found} - {Kind.UNKNOWN, Kind.MAYBE, Kind.NONE}
    if len(kinds) > 1 and not any(kinds <= each for each in _MAY_MIX):
        return UNKNOWN
    whole = join_all(found) or UNKNOWN
    is_doubted = whole.tensor_like and whole.place is Place.HOST and UNKNOWN in found
    return whole._replace(place=Place.UNKNOWN) if is_doubted else whole


def _in_order(values: Iterable[Value]) -> list[Value]:
    """Without the guess that a function of tensors gives a tensor, if anything better is known."""
    found = set(values)
    if len(found) > 1 and any(value.kind not in _NO_DATA for value in found):
        found = {value for value in found if value.kind is not Kind.MAYBE or value.role is not Role.RESULT}
    return sorted(found, key=repr) if len(found) > 1 else list(found)


@query()
def _resolved(linker: Linker, value: Value, nesting: int) -> Value:
    const = value.const
    if value.kind is Kind.INSTANCE and type(const) is ClassId:
        made = (linker.cls(cls).instance for cls in lineage(linker, const))
        instance = next((each for each in made if each.kind is not Kind.INSTANCE), UNKNOWN)
        if instance.kind is not Kind.SEQUENCE and instance.kind is not Kind.MAPPING:
            return instance._replace(place=value.place) if instance.kind is Kind.MODULE else instance
        names = linker.cls(const).fields if nesting else ()  # It is a named tuple or a typed dict.
        return likely(
            keyed({it: _merged(linker, linker.values.attribute(value, it), nesting - 1) for it in names}, instance.kind)
        )
    if type(const) is TermId or type(const) is Extras:
        return _container(linker, value, nesting) if nesting else UNKNOWN
    if value.kind is Kind.IMPORT:
        return value if value.text.startswith("torch.") else UNKNOWN
    if value.kind in (Kind.FUNCTION, Kind.CLASS) or (value.kind is Kind.INSTANCE and not value.keys):
        return UNKNOWN
    is_named = type(const) is str and value.kind not in (Kind.STRING, Kind.TENSOR, Kind.NONE)
    return likely(value)._replace(const=const if is_named else None)


def _container(linker: Linker, value: Value, nesting: int) -> Value:
    const, is_mapping = value.const, value.kind is Kind.MAPPING
    keys: Sequence[int | str | None] = ()
    is_list = False
    if type(const) is TermId and type(term := linker.summaries[const.file].terms[const.number]) is Container:
        keys, is_list = () if linker.graph.stored_in(StoreSlot(const, ANY_KEY)) else term.keys, term.is_list
    elif type(const) is Extras and is_mapping:
        keys = sorted(linker.values.passing.keyword_names(const.function), key=str)
    if keys and None not in keys:
        items = {str(key): _merged(linker, linker.values.item(value, key), nesting - 1) for key in keys}
        found = likely(keyed(items) if is_mapping else fixed_sequence(items.values()))
    else:
        members = _in_order(_resolved(linker, each, nesting - 1) for each in linker.values.item(value, None))
        found = Value(value.kind, item=(any_entry if is_mapping else any_element)(members) or UNKNOWN)
    return found._replace(const=LIST) if is_list else found
