"""Tables on the CPU that are indexed from the GPU, as a scheduler's are by its timesteps."""

from __future__ import annotations

import libcst as cst

from torchlint.knowledge import dtypes
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import indices
from torchlint.values import Kind, Place


def reads_index(facts: Facts, node: cst.Subscript) -> bool:
    """Whether a CPU tensor or an array is indexed by a GPU tensor. Only one with a single element can do that."""
    table = facts.value(node.value)
    if table.place is not Place.HOST or table.kind not in (Kind.TENSOR, Kind.ARRAY) or table.role is not None:
        return False
    keys = map(facts.value, indices(node))
    return any(
        key.kind is Kind.TENSOR and key.place is Place.DEVICE and not key.rank and not dtypes.is_mask(key.dtype)
        for key in keys
    )
