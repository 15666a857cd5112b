"""The state of the symbolic run of one nest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import string
from torchlint.fixing.proofs.sizes import rank
from torchlint.fixing.rewrite import Replacement
from torchlint.fixing.vectoriser.axes import Axis, Refusal
from torchlint.fixing.vectoriser.batched import Batched
from torchlint.fixing.vectoriser.dependence import Reference, TensorAccess
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.uses import uses_under
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import descendants, names_in, path
from torchlint.values import Kind, Place
from torchlint.wording import plural


class Temporary(NamedTuple):
    term: Batched
    depth: int
    """How many loops are around its assignment."""


Meaning = Axis | TensorAccess | Temporary
"""What a variable of the nest stands for: a counter, an element of a tensor, or a value of one iteration."""


class Unknown(Enum):
    """What a run makes of a tensor whose rank is not known. They are tried in this order."""

    ANY_RANK = auto()
    SCALARS = auto()
    """It gives single elements, which the nest must then bear out."""
    MATRIX = auto()
    """It has the rank that a product of matrices needs."""
    LIKE_TARGET = auto()
    """It is a term of a sum that is stored, and so has the shape of the target."""


class Nest:
    def __init__(self, facts: Facts, node: cst.CSTNode, unknown: Unknown) -> None:
        self.facts, self.node, self.unknown = facts, node, unknown
        self.of_scalars = unknown is Unknown.SCALARS
        self.loops: tuple[Axis, ...] = ()
        self.meanings: dict[str, Meaning] = {}
        self.temporaries: set[str] = set()
        """The variables that the new code leaves with another value than the loop did."""
        self.named_places: dict[cst.CSTNode, cst.BaseExpression] = {}
        """For `n = lengths[i].item()` and then `x[i, :n]`: what stands in for that read of `n`."""
        self.references: list[Reference] = []
        self.places: set[Place] = set()
        self.lines: list[str] = []
        self.edits: list[Replacement] = []
        """Those outside the nest."""
        self.assumed = ["results may round differently"]
        self.may_raise = False
        """Whether the new code could fail where the outermost loop would not have run."""
        self.strays_from_python = False
        """Whether tensors take over arithmetic on Python's numbers, in a dtype that may not hold its results."""
        self.mixes_types = False
        """Whether an iteration chose between a float and an int."""
        self.reshaped: set[str | None] = set()
        """The tensors that are given the shape of the target."""
        self.conditions: list[Batched] = []
        self.assigned = {
            part.value
            for binder in descendants(node)
            if isinstance(binder, (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.CompFor))
            and not isinstance(binder.target, (cst.Subscript, cst.Attribute))
            for part in descendants(binder.target)
            if type(part) is cst.Name
        }

    def rank(self, tensor: cst.BaseExpression) -> int | None:
        known, name = rank(self.facts, tensor), path(tensor)
        if known is not None or name is None or self.unknown is not Unknown.MATRIX:
            return known
        guess = max(
            (_dimensions_used(self.facts, use.node) for use in uses_under(self.facts, self.node, name)), default=0
        )
        self.assumed.append(f"`{name}` has {plural(guess, 'dimension')}")
        return guess

    def varies(self, node: cst.CSTNode) -> bool:
        return not self.assigned.isdisjoint(names_in(node))

    @contextmanager
    def inside(self, axis: Axis, variables: dict[str, Meaning]) -> Iterator[None]:
        """Runs a loop's body. What it leaves in its variables belongs to its last iteration, so they go with it."""
        if not variables.keys().isdisjoint(self.meanings):
            raise Refusal("an inner loop reuses a variable")
        before = set(self.meanings)
        self.loops += (axis,)
        self.meanings.update(variables)
        yield
        self.loops = self.loops[:-1]
        self.meanings = {name: meaning for name, meaning in self.meanings.items() if name in before}

    def refer(self, access: TensorAccess, is_write: bool = False) -> None:
        self.references.append(Reference(access, self.loops, is_write))

    def torch(self, name: str) -> str:
        spelling = spell(self.facts, self.node, "torch")
        if spelling is None:
            raise Refusal("torch has no name here")
        self.edits += spelling.imports
        return f"{spelling.name}.{name}"

    def string(self, content: str) -> str:
        return string(self.facts, self.node, content)

    @cached_property
    def anchor(self) -> cst.BaseExpression:
        """A tensor on the device that the nest works on."""
        for node in self.facts.tree.under(self.node):
            value = self.facts.value(node)
            if isinstance(node, cst.BaseExpression) and path(node) and not self.varies(node):
                is_picked = type(self.facts.tree.parent(node)) in (cst.Subscript, cst.For, cst.CompFor, cst.Arg)
                if is_picked and value.kind is Kind.TENSOR and value.place is not Place.HOST and value.rank != 0:
                    return node
        raise Refusal("nothing shows the device")


def _dimensions_used(facts: Facts, node: cst.CSTNode) -> int:
    """Its indices, and one more if none is a slice and the row goes into a product of vectors."""
    parts: list[cst.SubscriptElement] = []
    while type(parent := facts.tree.parent(node)) is cst.Subscript and parent.value is node:
        parts, node = [*parts, *parent.slice], parent
    if any(type(part.slice) is cst.Slice for part in parts) or not parts:
        return len(parts)
    operator = type(getattr(parent, "operator", None))
    taker = consuming_call(facts, parent) if parent is not None and operator is cst.Multiply else None
    call = (
        facts.call(facts.tree.parent(parent))
        if parent is not None and type(parent) in (cst.Arg, cst.Attribute)
        else None
    )
    is_vector = operator is cst.MatrixMultiply or (call is not None and call.name in ("dot", "matmul"))
    return len(parts) + (is_vector or (taker is not None and taker.name == "sum"))
