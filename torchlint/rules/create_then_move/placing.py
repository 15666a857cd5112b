"""Gives a factory its device. A legacy constructor takes none, so a modern factory stands in for it."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, drop_trailer
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import quoted
from torchlint.fixing.proofs.callers import class_members
from torchlint.fixing.proofs.kinds import is_likely_tensor, is_tensor
from torchlint.fixing.proofs.numbers import constant, is_int, measured
from torchlint.fixing.recipes.destinations import Destination, dtype_code
from torchlint.fixing.rewrite import Replacement
from torchlint.knowledge import dtypes, ops
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import sources
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind

_FILLED_BY = {"zero_": "zeros", "normal_": "randn", "uniform_": "rand"}


def place(facts: Facts, factory: Call, target: Destination, assumed: list[str]) -> list[Replacement] | None:
    device = f"device={target.device}"
    if factory.op not in dtypes.LEGACY_TYPES:
        return add_arguments(facts, factory.node, [f"dtype={target.dtype}", device] if target.dtype else [device])
    torch = spell(facts, factory.node, "torch")
    if torch is None or factory.keywords:
        return None
    if len(factory.args) == 1 and any(_may_be_data(facts, source) for source in sources(facts, factory.args[0])):
        return None
    if all(argument.star for argument in factory.node.args) and factory.unpacks_args:
        assumed.append("it is given at least one size")
    if len(factory.args) == 1 and not _is_size(facts, factory.args[0]):
        fill = consuming_call(facts, factory.node)
        if facts.value(factory.args[0]).kind is not Kind.NUMBER and (fill is None or fill.op not in ops.FILLS):
            return None  # If it were data, the result would be uninitialised in its place.
        assumed.append(f"{quoted(facts, factory.args[0], 'the argument')} is a size")
    name, dropped = _modern_name(facts, factory)
    dtype = dtypes.LEGACY_TYPES[factory.op]
    options = [] if dtype == dtypes.DEFAULT else [f"dtype={dtype_code(dtype, torch.name)}"]
    options = options if factory.node.args else ["0", *options]
    renamed = Replacement(facts.source.positions.outer_span(factory.node.func), f"{torch.name}.{name}")
    return [*torch.imports, renamed, *add_arguments(facts, factory.node, [*options, device]), *dropped]


def _may_be_data(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether a legacy constructor may take this for data and not for a size, as it does a plain tuple."""
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add:
        return _may_be_data(facts, node.left)
    if type(node) is cst.Subscript and type(node.slice[0].slice) is cst.Slice:
        return any(_may_be_data(facts, source) for source in sources(facts, node.value))
    tensor, call = measured(facts, node), facts.call(node)
    if tensor is not None:
        return call is None and not is_likely_tensor(facts, tensor)
    return call is not None and call.qualified in ("builtins.list", "builtins.tuple")


def _is_size(facts: Facts, node: cst.BaseExpression) -> bool:
    for source in sources(facts, node):
        whole = source.value if type(source) is cst.Subscript else source
        tensor = measured(facts, whole)
        if not is_int(facts, source) and (tensor is None or not _has_a_size(facts, tensor, whole)):
            return False
    return True


def _has_a_size(facts: Facts, tensor: cst.BaseExpression, shape: cst.BaseExpression) -> bool:
    """Arrays have a `shape` too, and only tensors a `size()`, unless the file writes one."""
    return is_tensor(facts, tensor) or (type(shape) is cst.Call and "size" not in class_members(facts))


def _modern_name(facts: Facts, legacy: Call) -> tuple[str, list[Replacement]]:
    """With the removal of the method that filled the tensor, where that factory does the same."""
    fill = consuming_call(facts, legacy.node)
    given = (
        [constant(facts, each.value) if isinstance(each.value, cst.BaseNumber) else None for each in fill.node.args]
        if fill
        else []
    )
    name = None
    if fill is not None and fill.receiver is legacy.node and not fill.keywords:
        if fill.op == "fill_":
            name = "zeros" if given == [0] else "ones" if given == [1] else None
        elif given in ([], [0, 1]):
            name = _FILLED_BY.get(fill.op)
    return ("empty", []) if fill is None or name is None else (name, drop_trailer(facts, fill.node, legacy.node))
