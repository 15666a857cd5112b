"""Instances of the file's own classes: what kind of thing each is, and what its attributes hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torchlint.semantic.model.scopes import Class, Scope
from torchlint.values import Kind, Place, Role, Value, join, likely, shared

if TYPE_CHECKING:
    from torchlint.semantic.inference.frame import Frame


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
    found = None
    for owner in (cls, *cls.ancestors):
        if "__init__" in owner.methods:
            frame.tables.request(owner.methods["__init__"])
        value = frame.read(owner.attributes[name])
        if value is not None:
            found = value if found is None else join(found, value)
    if found is not None and found.role is Role.STATE:
        found = found._replace(place=Place.UNKNOWN)
    if found is not None and found.kind in (Kind.NUMBER, Kind.STRING, Kind.DTYPE):
        return likely(found)  # A subclass, or the object's user, may set another.
    return found and shared(found)


def holds_object(cls: Class, name: str) -> bool:
    """Whether the name is no method but something that the class was given or has stored."""
    if any(owner.attributes[name].sources for owner in (cls, *cls.ancestors)):
        return True
    constructor = cls.method("__init__")
    return constructor is not None and any(parameter.name.value == name for parameter in constructor.parameters())


def functions(*scopes: Scope) -> Value:
    return Value(Kind.FUNCTION, const=scopes)
