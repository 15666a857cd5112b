"""The state of the symbolic run of one nest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import string
from torchlint.fixing.rewrite import Replacement
from torchlint.fixing.vectoriser.axes import Axis, Refusal
from torchlint.fixing.vectoriser.dependence import Access, Reference
from torchlint.fixing.vectoriser.terms import Term
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.values import Kind, Place
from torchlint.syntax.nodes import descendants, last_name, names_in, path


class Temporary(NamedTuple):
    term: Term
    depth: int
    """How many loops are around its assignment."""


Meaning = Axis | Access | Temporary
"""What a variable of the nest stands for: a counter, an element of a tensor, or a value of one iteration."""


class Nest:
    def __init__(self, facts: Facts, node: cst.CSTNode, of_scalars: bool) -> None:
        self.facts, self.node = facts, node
        self.of_scalars = of_scalars
        """Whether a tensor of unknown rank is taken to give single elements, which the nest must then bear out."""
        self.loops: tuple[Axis, ...] = ()
        self.meanings: dict[str, Meaning] = {}
        self.temporaries: set[str] = set()
        """The variables that the new code leaves with another value than the loop did."""
        self.references: list[Reference] = []
        self.places: set[Place] = set()
        self.lines: list[str] = []
        self.edits: list[Replacement] = []
        """Those outside the nest."""
        self.assumed = ["results may round differently"]
        self.may_raise = False
        """Whether the new code could fail where the outermost loop would not have run."""
        self.conditions: list[Term] = []
        self.assigned = {
            part.value
            for binder in descendants(node)
            if isinstance(binder, (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For, cst.CompFor))
            and not isinstance(binder.target, (cst.Subscript, cst.Attribute))
            for part in descendants(binder.target)
            if type(part) is cst.Name
        }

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

    def refer(self, access: Access, is_write: bool = False) -> None:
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

    @cached_property
    def may_autocast(self) -> bool:
        headers: list[cst.CSTNode] = []
        for outer in self.facts.tree.around(self.node, cst.With, cst.FunctionDef, cst.ClassDef):
            headers += getattr(outer, "decorators", ()) if type(outer) is not cst.With else outer.items
        return any(last_name(part) in ("autocast", "custom_fwd") for header in headers for part in descendants(header))
