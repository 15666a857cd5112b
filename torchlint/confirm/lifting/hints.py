"""Turns what the analysis knows about an expression into a hint for making it up."""

from __future__ import annotations

import ast
from functools import cached_property

import libcst as cst

from torchlint.confirm.child.snippets.job import Hint, Sort
from torchlint.confirm.lifting.uses import Uses
from torchlint.confirm.syntax import Extent, Syntax, extent
from torchlint.knowledge import dtypes
from torchlint.project.summary import GradMode
from torchlint.semantic.facts import Facts
from torchlint.settings.options import Options
from torchlint.syntax.parsing import parse
from torchlint.values import UNKNOWN, Grad, Kind, Place, Role, Value

_SORTS = {
    Kind.TENSOR: Sort.TENSOR,
    Kind.ARRAY: Sort.ARRAY,
    Kind.SEQUENCE: Sort.LIST,
    Kind.DEVICE: Sort.DEVICE,
    Kind.DTYPE: Sort.DTYPE,
    Kind.STRING: Sort.STRING,
    **dict.fromkeys((Kind.MODULE, Kind.LOADER, Kind.DATASET, Kind.OPTIMIZER, Kind.DISTRIBUTION), Sort.STAND_IN),
    **dict.fromkeys((Kind.QUEUE, Kind.MAPPING, Kind.FUNCTION, Kind.CLASS, Kind.INSTANCE), Sort.STAND_IN),
}
_NUMBERS = {dtypes.FLOAT: Sort.FLOAT, "bool": Sort.BOOL}
_FAMILIES: dict[str | None, tuple[str, ...]] = {
    dtypes.DEFAULT: ("float32",),
    dtypes.FLOATING: ("float32", "float16"),
    dtypes.INTEGRAL: ("int64", "int32"),
    dtypes.MASK: ("bool",),
}
_MOVES = ("to", "cuda", "type_as")
_OBJECTS = (Kind.MODULE, Kind.LOADER, Kind.DATASET, Kind.OPTIMIZER)
_COMPUTED_KINDS = (Kind.TENSOR, Kind.MAYBE, Kind.ARRAY, Kind.NUMBER, Kind.IMPORT)


class Knowledge:
    """The analysis of one file, asked by `ast` node."""

    def __init__(self, text: str, source: Syntax, options: Options, filename: str) -> None:
        self._source, self._syntax = parse(text), source
        self._facts = Facts(self._source, options, filename)

    def value(self, node: ast.expr) -> Value:
        found = self._expressions.get(extent(node))
        return self._facts.value(found) if found else UNKNOWN

    def surroundings(self, statement: ast.stmt) -> tuple[bool, bool]:
        """Whether autograd is off at a statement, and whether factories create on the device there."""
        known = (self._expressions.get(extent(node)) for node in ast.walk(statement) if isinstance(node, ast.expr))
        site = next((self._facts.site(node) for node in known if node), None)
        return (site.grad_mode is GradMode.OFF, site.default_device) if site else (False, False)

    def is_computation(self, expression: ast.expr, libraries: set[str]) -> bool:
        """Whether all that it calls are methods of tensors and functions of these libraries."""
        for node in ast.walk(expression):
            if isinstance(node, (ast.Starred, ast.Lambda, ast.Await, ast.Yield)):
                return False
            if isinstance(node, ast.Call):
                callee = self.value(node.func)
                if callee.kind is Kind.IMPORT:
                    if str(callee.const).partition(".")[0] not in libraries or self.value(node).kind in _OBJECTS:
                        return False
                elif (
                    not isinstance(node.func, ast.Attribute) or self.value(node.func.value).kind not in _COMPUTED_KINDS
                ):
                    return False
        return True

    def hints(self, variants: list[ast.Module], uploaded: Extent | None) -> dict[str, Hint]:
        """The first variant is the file's own code. `uploaded` is a span whose moves start on the host."""
        uses = Uses()
        uses.visit(variants[0])
        for path, node in uses.first_reads.items():
            _learn(uses.hints, path, self.value(node))
        moves = (each for each in ast.walk(variants[0]) if isinstance(each, ast.Attribute) and each.attr in _MOVES)
        for move in moves:
            if uploaded and uploaded.overlaps(extent(move)) and self.value(move.value).place is not Place.DEVICE:
                uses.hints[uses.path(move.value)].on_host = True
        for variant in variants[1:]:
            later = Uses()
            later.visit(variant)
            uses.hints = later.hints | uses.hints
        return dict(uses.hints)

    @cached_property
    def _expressions(self) -> dict[Extent, cst.BaseExpression]:
        positions, point = self._source.positions, self._syntax.point
        return {
            Extent(*(point(positions.location(offset)) for offset in positions.span(node))): node
            for node in self._source.tree.nodes
            if isinstance(node, (cst.Name, cst.Attribute, cst.Subscript, cst.Call))
        }


def _learn(hints: dict[str, Hint], path: str, value: Value) -> None:
    hint = hints[path]
    if hint.sort is not Sort.UNKNOWN:
        return
    hint.sort = (
        _NUMBERS.get(value.dtype or "", Sort.INT) if value.kind is Kind.NUMBER else _SORTS.get(value.kind, hint.sort)
    )
    if value.role is Role.SHAPE:
        hint.sort = Sort.SHAPE
    hint.on_host = value.place is Place.HOST
    if value.tensor_like:
        hint.likely_tensor = True
        hint.needs_grad = value.grad is Grad.LIKELY
        hint.dtypes = (value.dtype,) if value.dtype in dtypes.EXACT else _FAMILIES.get(value.dtype, ())
        hint.rank = hint.rank if value.rank is None else value.rank
    if value.items is not None and hint.length is None:
        hint.length = len(value.items) or None
    if value.item is not None:
        _learn(hints, path + "[]", value.item)
