"""Tables on the CPU that are indexed from the GPU, as a scheduler's are by its timesteps."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes
from torchlint.semantic.bindings.chains import chain
from torchlint.semantic.bindings.sources import sole_binding, sources
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import indices, path
from torchlint.values import Kind, Place, Value


def reads_index(facts: Facts, node: cst.Subscript) -> bool:
    """Whether a table that is made on the CPU is indexed by a GPU tensor that has a single element.

    No other can index a CPU tensor. If some method moves the table, only an annotation shows that there is one element.
    """
    table = facts.value(node.value)
    if table.place is Place.DEVICE or table.kind not in (Kind.TENSOR, Kind.ARRAY) or table.role is not None:
        return False
    keys = [key for key in indices(node) if _may_be_gpu_scalar(facts.value(key))]
    if table.place is Place.HOST or not keys:
        return bool(keys)
    starts_on_cpu = any(facts.value(source).place is Place.HOST for source in sources(facts, node.value))
    return starts_on_cpu and any(_is_declared_integer(facts, step) for key in keys for step in chain(facts, key))


def _may_be_gpu_scalar(key: Value) -> bool:
    return key.tensor_like and key.place is Place.DEVICE and not key.rank and not dtypes.is_mask(key.dtype)


def _is_declared_integer(facts: Facts, node: cst.BaseExpression) -> bool:
    parameter = facts.tree.parent(sole_binding(facts, node) or node)
    declared = parameter.annotation if type(parameter) is cst.Param else None
    return declared is not None and path(declared.annotation) == "int"
