"""Where a device argument points, and what `.to(...)` and its kin ask for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import dtypes, names
from torchlint.knowledge.ops import MOVES
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name, words
from torchlint.values import UNKNOWN, Kind, Place, Value


class Conversion(NamedTuple):
    """The change of place and dtype that a call asks for."""

    moves: bool = False
    place: Place = Place.UNKNOWN
    device: cst.BaseExpression | None = None
    """The argument that names the device. None for `.cuda()` and `.cpu()`."""
    casts: bool = False
    dtype: str | None = None
    like: cst.BaseExpression | None = None
    """The tensor whose place and dtype are asked for."""
    opaque: bool = False
    """Whether an argument might be a device, a dtype or a tensor."""
    non_blocking: bool = False

    @property
    def uploads(self) -> bool:
        return self.moves and self.place is not Place.HOST

    @property
    def downloads(self) -> bool:
        return self.moves and self.place is Place.HOST


def place_of_text(text: str) -> Place:
    if text.startswith(("cpu", "meta")):
        return Place.HOST
    return Place.DEVICE if text in names.ACCELERATORS else Place.UNKNOWN


def place_of_device(node: cst.BaseExpression, value: Value) -> Place:
    """Where `device=node` puts a tensor."""
    if value.place is not Place.UNKNOWN and value.kind in (Kind.DEVICE, Kind.STRING):
        return value.place
    if value.kind is Kind.NONE or "cpu" in last_name(node).lower():
        return Place.HOST
    # `other.device` is no more known to be a device than `other` is; any other choice is made to use one.
    return Place.UNKNOWN if value.kind is Kind.DEVICE and value.origin is not None else Place.DEVICE


def dtype_of(value: Value) -> str | None:
    """The dtype that an argument names."""
    if value.kind is Kind.DTYPE:
        return value.dtype
    if value.kind is Kind.IMPORT:
        module, _, name = value.text.rpartition(".")
        if module in ("torch", "torch.cuda"):
            return dtypes.LEGACY_TYPES.get(name)
        return {"builtins.bool": "bool", "builtins.int": "int64", "builtins.float": "float64"}.get(value.text)
    return None


def combined_place(operands: Iterable[Value]) -> Place:
    """Where the result of an op on these values is."""
    host = unsure = host_vector = False
    for value in operands:
        if value.place is Place.DEVICE and value.tensor_like:
            return Place.DEVICE
        if value.place is Place.HOST and value.kind is not Kind.STRING:
            host = True
            host_vector |= bool(value.rank)
        elif value.tensor_like:
            unsure = True
    # Only a 0-dim host tensor may meet a device tensor.
    return Place.HOST if host_vector or (host and not unsure) else Place.UNKNOWN


def conversion(call: Call, values: Mapping[int, Value]) -> Conversion | None:
    """What the call asks for, if it is a cast or a move."""
    name = call.op
    if call.receiver is None or not (name in MOVES or name in dtypes.CAST_METHODS):
        return None
    if name in dtypes.CAST_METHODS:
        return Conversion(casts=True, dtype=dtypes.CAST_METHODS[name])
    flag = call.keywords.get("non_blocking")
    asked = Conversion(non_blocking=flag is not None and values.get(id(flag), UNKNOWN).const is not False)
    if name in ("cuda", "cpu"):
        place = Place.DEVICE if name == "cuda" else Place.HOST
        return asked._replace(moves=True, place=place, device=call.argument(1, "device"))
    if call.unpacks_args or call.unpacks_keywords:
        return asked._replace(opaque=True)
    arguments = [("", argument) for argument in call.args] + list(call.keywords.items())
    for keyword, argument in arguments:
        if keyword not in ("non_blocking", "copy", "memory_format"):
            asked = _with_argument(asked, name, keyword, argument, values.get(id(argument), UNKNOWN))
    return asked if arguments else None


def _with_argument(asked: Conversion, method: str, keyword: str, node: cst.BaseExpression, value: Value) -> Conversion:
    if method == "type_as" or (value.kind is Kind.TENSOR and keyword != "device"):
        return asked._replace(moves=True, place=value.place, casts=True, dtype=value.dtype, like=node)
    if method == "type":
        legacy = value.text if value.kind is Kind.IMPORT else ""
        if legacy.startswith("torch.") and legacy.endswith("Tensor"):
            asked = asked._replace(moves=True, place=Place.DEVICE if ".cuda." in legacy else Place.HOST)
        elif value.kind is not Kind.DTYPE:
            asked = asked._replace(opaque=True)
        return asked._replace(casts=True, dtype=dtype_of(value))
    if value.dtype == "bool" and value.kind is Kind.NUMBER:
        return asked._replace(non_blocking=value.const is not False)
    if keyword == "dtype" or value.kind is Kind.DTYPE or dtype_of(value):
        return asked._replace(casts=True, dtype=dtype_of(value))
    named = words(last_name(node))
    if keyword != "device" and (asked.moves or "dtype" in named):
        return asked._replace(casts=True)
    if keyword == "device" or value.kind in (Kind.DEVICE, Kind.NUMBER) or names.has_word(named, names.DEVICE_WORDS):
        return asked._replace(moves=True, place=place_of_device(node, value), device=node)
    if value.kind is Kind.STRING and (value.const is None or value.place is not Place.UNKNOWN):
        return asked._replace(moves=True, place=place_of_device(node, value), device=node)
    return asked._replace(opaque=True)
