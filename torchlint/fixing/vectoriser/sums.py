"""A sum over some dimensions: as `@` or `einsum` where it is one of products, and otherwise as `sum`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from string import ascii_lowercase

from torchlint.fixing.editing.text import binary, called
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.vectoriser.axes import Axis, Dim, Refusal, Rest, in_order
from torchlint.fixing.vectoriser.batched import NARROW_INTEGERS, Batched, aligned, arithmetic
from torchlint.fixing.vectoriser.nest import Nest
from torchlint.knowledge import dtypes
from torchlint.syntax.nodes import last_name


def summed(nest: Nest, term: Batched, over: Collection[Dim]) -> Batched:
    if not over:
        return term
    if term.dtypes & (NARROW_INTEGERS | dtypes.HALVES):
        raise Refusal("in a narrow dtype, the sum depends on the dtype of the running total")
    factors = term.factors or (term,)
    inner = [factor for factor in factors if any(dim in over for dim in factor.dims)]
    if not set(over) <= set(term.dims) or not _can_contract(nest, inner):
        return reduced(term, "sum", over)
    nest.assumed.append("the factors have one floating dtype")
    result = _matrix_product(inner, over) or _einsum(nest, inner, over)
    result = replace(result, is_python=all(factor.is_python for factor in inner))
    outer = [factor for factor in factors if all(factor is not other for other in inner)]
    return replace(reduce(lambda left, right: arithmetic(left, "*", right), outer, result), factors=())


def reduced(term: Batched, method: str, over: Collection[Dim]) -> Batched:
    """The term reduced over some of its dimensions, by a method that takes `dim=`."""
    if not set(over) <= set(term.dims) or any(isinstance(dim, Rest) for dim in over):
        raise Refusal("the term does not span what it is reduced over")
    positions = sorted(map(term.dims.index, over))
    left = [dim for dim in term.dims if dim not in over]
    argument = f"dim={positions[0] if len(positions) == 1 else tuple(positions)}" if left else ""
    order = "p=2, " if method == "norm" and left else ""  # TorchScript takes no `dim` without it.
    result = term.then(f".{method}({order}{argument})", left)
    return replace(result, dtypes=frozenset({"int64"})) if method == "sum" and term.dtypes == {"bool"} else result


def _can_contract(nest: Nest, factors: Sequence[Batched]) -> bool:
    """`@` promotes nothing, has no integer kernels on a GPU, and is halved by autocast."""
    if len(factors) < 2 or mentions(nest.facts, Topic.AUTOCAST) or any(factor.is_number for factor in factors):
        return False
    untyped = (factor.base for factor in factors if factor.base is not None and not factor.dtypes)
    if any(last_name(part) == "from_numpy" for base in untyped for part in ancestry(nest.facts, base)):
        return False  # NumPy's floats are float64.
    if any(isinstance(dim, Rest) for factor in factors for dim in factor.dims):
        return False
    kinds = {dtype for factor in factors for dtype in factor.dtypes} - {dtypes.FLOATING}
    if len(kinds) > 1 or not kinds <= dtypes.FLOATS:
        return False
    # The factors' own dimensions may be broadcast against each other, and row by row `(a * b).sum()` is plainer.
    is_row_by_row = len({frozenset(factor.dims) for factor in factors}) == 1 and len(factors[0].dims) > 1
    return not is_row_by_row and sum(bool(factor.own_dims) for factor in factors) < 2


def _matrix_product(factors: Sequence[Batched], over: Collection[Dim]) -> Batched | None:
    if len(factors) != 2 or len(over) != 1 or any(len(factor.dims) > 2 for factor in factors):
        return None
    (shared,), (left, right) = over, factors
    rows, columns = ([dim for dim in factor.dims if dim != shared] for factor in factors)
    if rows and rows == columns:
        return None
    if rows and columns:
        is_swapped = in_order({*rows, *columns}) != (*rows, *columns)
    else:  # The vector goes on the side where the matrix needs no transpose.
        is_swapped = left.dims[0] == shared if rows else bool(columns) and right.dims[1] == shared
    if is_swapped:
        left, right, rows, columns = right, left, columns, rows
    text = binary(aligned(left, [*rows, shared]), "@", aligned(right, [shared, *columns]))
    return Batched(text, (*rows, *columns), left.dtypes | right.dtypes)


def _einsum(nest: Nest, factors: Sequence[Batched], over: Collection[Dim]) -> Batched:
    dims = in_order({dim for factor in factors for dim in factor.dims})
    letters: dict[Dim, str] = {}
    for dim in dims:
        wanted = dim.name.lower() if isinstance(dim, Axis) else ""
        letters[dim] = next(c for c in wanted + ascii_lowercase if c in ascii_lowercase and c not in letters.values())
    left = tuple(dim for dim in dims if dim not in over)
    *inputs, output = ("".join(map(letters.__getitem__, part)) for part in (*(f.dims for f in factors), left))
    text = called(nest.torch("einsum"), nest.string(f"{','.join(inputs)}->{output}"), *(f.text for f in factors))
    return Batched(text, left, frozenset(dtype for factor in factors for dtype in factor.dtypes))
