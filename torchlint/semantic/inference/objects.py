"""Instances of the file's own classes: what kind of thing each is, and what its attributes hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torchlint.semantic.model.scopes import Class, JoinedSlots, Scope
from torchlint.values import UNKNOWN, Kind, Place, Role, Value, keyed, likely, shared

if TYPE_CHECKING:
    from torchlint.semantic.inference.frame import Frame

CONTAINER_BASES = {"NamedTuple": Kind.SEQUENCE, "TypedDict": Kind.MAPPING}


def instance_of(cls: Class) -> Value:
    kind = Kind.INSTANCE
    if cls.is_module:
        kind = Kind.MODULE
    elif any(name.endswith("Dataset") or name.startswith("torchvision.datasets.") for name in cls.base_names):
        kind = Kind.DATASET
    elif any(name.startswith("torch.optim.") and "lr_scheduler" not in name for name in cls.base_names):
        kind = Kind.OPTIMIZER
    return Value(kind, const=cls)


def member(frame: Frame, cls: Class, name: str) -> Value | None:
    """A method or attribute of the class, if this file defines or sets it."""
    method = cls.method(name)
    if method is not None:
        if method.is_property:
            frame.tables.request(method)
            return frame.read(method.result)
        overrides = (subclass.methods[name] for subclass in cls.subclasses if name in subclass.methods)
        return functions(method, *overrides)
    found = _stored(frame, (cls, *cls.ancestors), name)
    if found is None or found.kind is Kind.NONE:  # It is there for a subclass, or for the object's user, to set.
        found = _stored(frame, tuple(cls.subclasses), name) if cls.subclasses else None
        found = None if found is None or found.kind is Kind.NONE else likely(found)
    if found is not None and found.role is Role.STATE:
        found = found._replace(place=Place.UNKNOWN)
    if found is not None and found.kind in (Kind.NUMBER, Kind.STRING, Kind.DTYPE):
        return likely(found)  # A subclass, or the object's user, may set another.
    return found and shared(found)


def _stored(frame: Frame, owners: tuple[Class, ...], name: str) -> Value | None:
    for owner in owners:
        if "__init__" in owner.methods:
            frame.tables.request(owner.methods["__init__"])
    return frame.read(JoinedSlots(owners, name))


def field(frame: Frame, holder: Value, name: str) -> Value | None:
    """An attribute of an object whose class or whose fields are known."""
    if holder.keys is not None and holder.kind is not Kind.MAPPING and name in holder.keys:
        return likely(holder.entries[name])
    return member(frame, holder.const, name) if isinstance(holder.const, Class) else None


def as_container(frame: Frame, value: Value) -> Value:
    """An instance of one of the file's named tuples or typed dicts as the tuple or dict that it is, or else `value`."""
    cls = value.const
    if value.kind is not Kind.INSTANCE or not isinstance(cls, Class):
        return value
    kind = next((CONTAINER_BASES[name] for name in cls.lineage() if name in CONTAINER_BASES), None)
    if kind is None:
        return value
    return likely(keyed({name: member(frame, cls, name) or UNKNOWN for name in cls.fields()}, kind))


def holds_object(cls: Class, name: str) -> bool:
    """Whether the name is no method but something that the class was given or has stored."""
    if JoinedSlots((cls, *cls.ancestors), name).value is not None:
        return True
    constructor = cls.method("__init__")
    return constructor is not None and any(parameter.name.value == name for parameter in constructor.parameters())


def functions(*scopes: Scope) -> Value:
    return Value(Kind.FUNCTION, const=scopes)
