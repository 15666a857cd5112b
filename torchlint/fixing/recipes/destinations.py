"""The `device=` and `dtype=` arguments that stand for a move or a cast."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.text import quoted, string, written
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.tensors import is_tensor
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.steps import captures_of
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Kind
from torchlint.syntax.nodes import last_name

_DEVICE_KINDS = (Kind.DEVICE, Kind.STRING, Kind.NUMBER, Kind.NONE)
_USUAL_SPELLING = {"int64": "long"}


class Destination(NamedTuple):
    device: str
    dtype: str | None = None
    """The code of the dtype, if the move also casts."""
    assumed: tuple[str, ...] = ()


def destination(facts: Facts, move: Call) -> Destination | None:
    asked = facts.conversion(move.node)
    if asked is None or not asked.uploads or asked.opaque or move.op == "type":
        return None
    if not move.keywords.keys() <= {"device", "dtype", "non_blocking"}:
        return None
    if not all(is_pure(facts, argument.value) for argument in move.node.args):
        return None
    if asked.like is not None:
        if mentions(facts, Topic.TRACING) or Capture.TRACE in captures_of(facts, move.node):
            return None  # A trace follows the tensor's device through `type_as`, and bakes in a `device=`.
        like = written(facts, asked.like)
        is_certain = move.op == "type_as" or is_tensor(facts, asked.like)
        assumed = () if is_certain else (f"{quoted(facts, asked.like, 'the argument')} is a tensor",)
        return Destination(like.then(".device").code, like.then(".dtype").code, assumed)
    if move.op == "cuda":
        return _cuda(facts, move, asked.device)
    dtype = move.argument(2, "dtype")
    if asked.device is None or (dtype is not None) != asked.casts or len(move.args) > 2:
        return None
    is_named = "device" in move.keywords or dtype is not None
    found = sources(facts, asked.device)
    if any(facts.value(source).kind not in (*_DEVICE_KINDS, Kind.UNKNOWN, Kind.MAYBE) for source in found):
        return None
    is_certain = is_named or all(_is_device(facts, source) for source in found)
    assumed = () if is_certain else (f"{quoted(facts, asked.device, 'the argument')} is a device",)
    return Destination(str(written(facts, asked.device)), str(written(facts, dtype)) if dtype else None, assumed)


def dtype_code(dtype: str, torch: str) -> str:
    return f"{torch}.get_default_dtype()" if dtype == dtypes.DEFAULT else f"{torch}.{_USUAL_SPELLING.get(dtype, dtype)}"


def cast_dtype(facts: Facts, cast: Call, torch: str) -> str | None:
    """The code of the dtype that a plain cast asks for."""
    if cast.op in dtypes.CAST_METHODS:
        return None if cast.node.args else dtype_code(dtypes.CAST_METHODS[cast.op], torch)
    given = cast.argument(1, "dtype")
    if cast.op not in ("to", "type") or len(cast.node.args) != 1 or given is None:
        return None
    return str(written(facts, given)) if facts.value(given).kind is Kind.DTYPE and is_pure(facts, given) else None


def _is_device(facts: Facts, node: cst.BaseExpression) -> bool:
    value = facts.value(node)
    return (value.kind in _DEVICE_KINDS and value.proven) or (
        type(node) is cst.Attribute and last_name(node) == "device"
    )


def _cuda(facts: Facts, move: Call, index: cst.BaseExpression | None) -> Destination | None:
    """`.cuda(None)` is the current GPU, where `device=None` is the host, so the argument must be known."""
    if index is None:
        return Destination(string(facts, move.node, "cuda"))
    number = constant(facts, index)
    if type(index) is cst.Integer and number is not None:
        return Destination(string(facts, move.node, f"cuda:{number}"))
    values = [facts.value(source) for source in sources(facts, index)]
    if (
        all(value.kind in (Kind.DEVICE, Kind.STRING) and value.proven for value in values)
        and type(index) is not cst.Name
    ):
        return Destination(str(written(facts, index)))
    return None
