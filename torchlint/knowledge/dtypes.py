"""Names of dtypes. An exact one is spelled as torch spells it; a loose one names only a family."""

from __future__ import annotations

DEFAULT = "default"
"""torch's default floating dtype: float32, unless the program sets another."""
FLOATING = "floating"
INTEGRAL = "integral"
MASK = "mask"
"""Likely bool, as an annotation or a use says."""
INT = "int"
FLOAT = "float"
"""Python's own numbers."""

HALVES = frozenset({"float16", "bfloat16"})
FLOATS = HALVES | {"float32", "float64"}
SHORT_INTEGERS = frozenset({"uint8", "int8", "int16"})
INTEGERS = SHORT_INTEGERS | {"int32", "int64"}
EXACT = FLOATS | INTEGERS | {"bool", "complex64", "complex128"}

CAST_METHODS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "bool": "bool",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
}
ATTRIBUTES = {name: name for name in EXACT} | {
    name: dtype for name, dtype in CAST_METHODS.items() if name not in ("char", "byte")
}
"""The dtype that `torch.<name>` is."""
LEGACY_TYPES = {f"{name.capitalize()}Tensor": dtype for name, dtype in CAST_METHODS.items() if name != "bfloat16"} | {
    "BFloat16Tensor": "bfloat16",
    "Tensor": DEFAULT,
}

# For each dtype, the others that hold every one of its values.
_WIDER = {
    "bool": FLOATS | INTEGERS,
    "uint8": FLOATS | {"int16", "int32", "int64"},
    "int8": FLOATS | {"int16", "int32", "int64"},
    "int16": frozenset({"int32", "int64", "float32", "float64"}),
    "int32": frozenset({"int64", "float64"}),
    "float16": frozenset({"float32", "float64"}),
    "bfloat16": frozenset({"float32", "float64"}),
    "float32": frozenset({"float64"}),
}
_FAMILY: dict[str | None, str] = {
    **dict.fromkeys((*FLOATS, DEFAULT, FLOATING), FLOATING),
    **dict.fromkeys((*INTEGERS, INTEGRAL), INTEGRAL),
    **dict.fromkeys(("bool", MASK), MASK),
}


def loosen(dtype: str | None) -> str | None:
    return _FAMILY.get(dtype)


def join(a: str | None, b: str | None) -> str | None:
    if a == b:
        return a
    return loosen(a) if loosen(a) == loosen(b) else None


def is_mask(dtype: str | None) -> bool:
    return loosen(dtype) == MASK


def is_floating(dtype: str | None) -> bool:
    return loosen(dtype) == FLOATING


def is_lossless(source: str | None, target: str | None) -> bool:
    """Whether a cast between these exact dtypes keeps every value."""
    return source in EXACT and (source == target or target in _WIDER.get(source, ()))


def promote(a: str | None, b: str | None) -> str | None:
    """The dtype of `a + b`, where `a` is a tensor's dtype and `b` a tensor's or a Python number's."""
    if a == b or (b == INT and not is_mask(a)) or (b == FLOAT and is_floating(a)):
        return a
    if b == FLOAT or is_floating(a) or is_floating(b):
        return FLOATING
    return INTEGRAL if loosen(a) and (b == INT or loosen(b)) and not (is_mask(a) and is_mask(b)) else None
