"""An expression over all iterations at once, and how two of them are lined up for broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.fixing.editing.text import Text, binary
from torchlint.fixing.vectoriser.axes import Axis, Dim, Refusal, Rest, in_order
from torchlint.knowledge import dtypes

NARROW_INTEGERS = dtypes.INTEGERS - {"int64"}


@dataclass(frozen=True)
class Batched:
    text: Text
    dims: tuple[Dim, ...] = ()
    dtypes: frozenset[str] = frozenset()
    """Those of the tensors that it is computed from, where the file shows them."""
    is_python: bool = False
    """Whether each iteration had a Python number here."""
    base: cst.BaseExpression | None = None
    """The tensor outside the nest with which it shares memory, if there is one."""
    factors: tuple[Batched, ...] = ()
    """What it is the product of, if it is one."""

    @property
    def axes(self) -> list[Axis]:
        return [dim for dim in self.dims if isinstance(dim, Axis)]

    @property
    def own_dims(self) -> list[Dim]:
        """The dimensions that its value had in one iteration."""
        return [dim for dim in in_order(set(self.dims)) if not isinstance(dim, Axis)]

    @property
    def is_number(self) -> bool:
        return self.is_python and not self.dims

    @property
    def is_floating(self) -> bool:
        """Whether nothing shows that it is not."""
        return not self.dtypes or any(map(dtypes.is_floating, self.dtypes))

    def then(self, trailer: str, dims: Sequence[Dim] | None = None) -> Batched:
        """A new tensor that a method computes from this one."""
        return Batched(self.text.then(trailer), self.dims if dims is None else tuple(dims), self.dtypes, self.is_python)


def aligned(term: Batched, dims: Sequence[Dim]) -> Text:
    """The term with its dimensions in this order, and with one of size 1 for each that it lacks."""
    if not term.dims:
        return term.text
    present = [dim for dim in dims if dim in term.dims]
    has_rest = any(isinstance(dim, Rest) for dim in dims)
    if len(present) < len(term.dims) or (has_rest and (tuple(present) != term.dims or present[-1] != dims[-1])):
        raise Refusal("the shapes may not line up")
    text, order = term.text, [term.dims.index(dim) for dim in present]
    if order != sorted(order):
        text = text.then(".T" if len(order) == 2 else f".permute({', '.join(map(str, order))})")
    slots = [":" if dim in present else "None" for dim in dims[dims.index(present[0]) :]]
    while slots and slots[-1] == ":":
        slots.pop()
    return text.then(f"[{', '.join(slots)}]" if slots else "")


def elementwise(operands: Sequence[Batched], build: Callable[[list[Text]], Text]) -> Batched:
    """The result of an op that broadcasts its operands."""
    _check_promotion(operands)
    wanted = {dim for operand in operands for dim in operand.dims}
    if len({dim for dim in wanted if not isinstance(dim, Axis)}) > 1 and any(isinstance(d, Rest) for d in wanted):
        raise Refusal("the ranks are not known")
    dims = next((operand.dims for operand in operands if set(operand.dims) == wanted), in_order(wanted))
    text = build([aligned(operand, dims) for operand in operands])
    kinds = frozenset(dtype for operand in operands for dtype in operand.dtypes)
    return Batched(text, dims, kinds, all(operand.is_python for operand in operands))


def arithmetic(left: Batched, symbol: str, right: Batched) -> Batched:
    if symbol in "+-" and "bool" in left.dtypes & right.dtypes and (left.is_python or right.is_python):
        raise Refusal("Python adds bools as ints")
    if symbol == "**" and _is_python_int(left) and _is_python_int(right) and not right.text.code.isdigit():
        raise Refusal("a power of Python's ints neither overflows nor stays an int")
    result = elementwise((left, right), lambda texts: binary(texts[0], symbol, texts[1]))
    if result.dtypes == {"bool"} and symbol not in "&|^" and not (left.dtypes and right.dtypes):
        result = replace(result, dtypes=frozenset({"int64"} if left.is_number or right.is_number else ()))
    if symbol == "*":
        return replace(result, factors=(*(left.factors or [left]), *(right.factors or [right])))
    if symbol == "/" and not result.is_floating:
        return replace(result, dtypes=frozenset({"float32"}))
    return result


def mixes_types(choices: Sequence[Batched]) -> bool:
    """Whether Python's numbers to choose from may be of different types, which a tensor's elements are not."""
    kinds = {"int" if _is_python_int(term) else "float" if term.dtypes else term.text for term in choices}
    return all(term.is_python for term in choices) and len(kinds) > 1


def _is_python_int(term: Batched) -> bool:
    return term.is_python and (not term.is_floating or term.text.code.lstrip("-").isdigit())


def _check_promotion(operands: Sequence[Batched]) -> None:
    """A 0-dim tensor and a Python number give way in promotion. As vectors they no longer would."""
    tensors = [operand for operand in operands if not operand.is_python]
    kinds = {dtype for operand in tensors for dtype in operand.dtypes if dtype in dtypes.EXACT}
    numbers = [operand for operand in operands if operand.is_python and operand.dims]
    if numbers and kinds & (dtypes.HALVES | NARROW_INTEGERS):
        raise Refusal("a number that varies would widen the dtype")
    kinds |= {"float64" for number in numbers if "float64" in number.dtypes}
    is_mixed = len(kinds & dtypes.FLOATS) > 1 or len(kinds & dtypes.INTEGERS) > 1
    if is_mixed and (numbers or len({(bool(term.dims), bool(term.own_dims)) for term in tensors}) > 1):
        raise Refusal("the dtypes would be promoted differently")
