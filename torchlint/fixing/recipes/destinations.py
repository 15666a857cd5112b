"""The `device=` and `dtype=` arguments that stand for a move or a cast."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.text import quoted, string, written
from torchlint.fixing.proofs.ancestry import alternatives
from torchlint.fixing.proofs.callers import may_error_be_caught
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_tensor, may_be_something_else
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.surroundings import has_unread_code, is_misdeclared, may_be_anywhere
from torchlint.fixing.proofs.tensors import is_dtype
from torchlint.fixing.proofs.unusual import is_seen_unusual
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.semantic.bindings.sources import attribute_values, sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import captures_of, own_switches
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import last_name
from torchlint.values import Kind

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
        if move.op != "type_as" and may_be_something_else(facts, asked.like):
            return None
        if Switch.SPARSE_TENSORS.name in own_switches(facts) and may_error_be_caught(facts, move.node):
            return None  # The move refuses a tensor of another layout.
        like = written(facts, asked.like)
        is_certain = move.op == "type_as" or is_tensor(facts, asked.like)
        assumed: tuple[str, ...] = () if is_certain else (f"{quoted(facts, asked.like, 'the argument')} is a tensor",)
        if may_be_anywhere(facts, Switch.TENSOR_SUBCLASSES):  # The move gives its result the argument's class.
            if is_seen_unusual(facts, asked.like):
                return None
            assumed += (f"{quoted(facts, asked.like, 'the argument')} is of no subclass of `Tensor`",)
        return Destination(like.then(".device").code, like.then(".dtype").code, assumed)
    if move.op == "cuda":
        return _cuda(facts, move, asked.device)
    dtype = move.argument(2, "dtype")
    if asked.device is None or (dtype is not None) != asked.casts or len(move.args) > 2:
        return None
    is_named = "device" in move.keywords or dtype is not None
    found = sources(facts, asked.device)
    if any(_is_no_device(facts, source) for source in _stored_too(facts, asked.device)):
        return None
    is_certain = is_named or all(_is_device(facts, source) for source in found)
    assumed = () if is_certain else (f"{quoted(facts, asked.device, 'the argument')} is a device",)
    return Destination(str(written(facts, asked.device)), str(written(facts, dtype)) if dtype else None, assumed)


def is_never_none(facts: Facts, move: Call) -> bool:
    """Whether the move certainly names a device. `.to(None)` leaves a tensor where it is, unlike `device=None`."""
    asked = facts.conversion(move.node)
    if asked is None or asked.device is None or move.op == "cuda":
        return True
    return all(_names_device(facts, source) for source in sources(facts, asked.device))


def _names_device(facts: Facts, node: cst.BaseExpression) -> bool:
    if type(node) is cst.Attribute:
        return node.attr.value == "device" and facts.value(node.value).tensor_like
    return type(node) is not cst.Name and facts.value(node).proven and facts.value(node).kind is not Kind.NONE


def dtype_code(dtype: str, torch: str) -> str:
    return f"{torch}.get_default_dtype()" if dtype == dtypes.DEFAULT else f"{torch}.{_USUAL_SPELLING.get(dtype, dtype)}"


def cast_dtype(facts: Facts, cast: Call, torch: str) -> str | None:
    """The code of the dtype that a plain cast asks for."""
    if cast.op in dtypes.CAST_METHODS:
        return None if cast.node.args else dtype_code(dtypes.CAST_METHODS[cast.op], torch)
    given = cast.argument(1, "dtype")
    if cast.op not in ("to", "type") or len(cast.node.args) != 1 or given is None:
        return None
    if cast.op == "type" and not is_dtype(facts, given, may_be_legacy=True):
        return None
    kinds = {facts.value(source).kind for source in _stored_too(facts, given)} - {Kind.UNKNOWN}
    is_named = all(facts.value(each).proven or last_name(each) == "dtype" for each in sources(facts, given))
    return str(written(facts, given)) if is_named and kinds == {Kind.DTYPE} and is_pure(facts, given) else None


def _stored_too(facts: Facts, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """What the node may be, with all that the file stores in attributes of the same name, on whatever object."""
    found = alternatives(facts, node)
    attributes = (each for each in found if type(each) is cst.Attribute and not is_tensor(facts, each.value))
    stored = (value for each in attributes for value in attribute_values(facts).get(each.attr.value, ()))
    return [node, *found, *(source for value in stored for source in alternatives(facts, value))]


def _is_no_device(facts: Facts, node: cst.BaseExpression) -> bool:
    return facts.value(node).kind not in (*_DEVICE_KINDS, Kind.UNKNOWN, Kind.MAYBE) or is_misdeclared(facts, node)


def _is_device(facts: Facts, node: cst.BaseExpression) -> bool:
    """An attribute named `device` is one, and so is a parameter that is declared as one, if no caller disagrees."""
    value, parent = facts.value(node), facts.tree.parent(node)
    if type(parent) is cst.Param and parent.name is node and parent.annotation is not None:
        return value.kind in _DEVICE_KINDS and not has_unread_code(facts)
    return (value.kind in _DEVICE_KINDS and value.proven) or (
        type(node) is cst.Attribute and last_name(node) == "device"
    )


def _cuda(facts: Facts, move: Call, index: cst.BaseExpression | None) -> Destination | None:
    """`.cuda(None)` is the current GPU, where `device=None` is the host, so the argument must be known."""
    # To run such code with no GPU, projects replace `Tensor.cuda` with a function that does nothing.
    assumed = ("the code that could not be read does not replace `Tensor.cuda`",) * has_unread_code(facts)
    if index is None:
        return Destination(string(facts, move.node, "cuda"), None, assumed)
    number = constant(facts, index)
    if type(index) is cst.Integer and number is not None:
        return Destination(string(facts, move.node, f"cuda:{number}"), None, assumed)
    values = [facts.value(source) for source in sources(facts, index)]
    if (
        all(value.kind in (Kind.DEVICE, Kind.STRING) and value.proven for value in values)
        and type(index) is not cst.Name
    ):
        return Destination(str(written(facts, index)), None, assumed)
    return None
