"""A subscript of the nest as a slice of the whole tensor, or as a gather from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import libcst as cst

from torchlint.fixing.editing.text import Text, called, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.sizes import rank, shape_source, size
from torchlint.fixing.proofs.tensors import visible_dtypes
from torchlint.fixing.vectoriser.axes import Axis, Dim, Quantity, Refusal, Rest
from torchlint.fixing.vectoriser.batched import Batched, aligned, elementwise
from torchlint.fixing.vectoriser.bounds import check_not_negative, leading_access
from torchlint.fixing.vectoriser.dependence import AxisIndex, Counter, Slice, TensorAccess
from torchlint.fixing.vectoriser.nest import Nest, Unknown
from torchlint.knowledge import dtypes
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import path
from torchlint.values import Place


def read(nest: Nest, access: TensorAccess) -> Batched:
    nest.refer(access)
    nest.places.add(nest.facts.value(access.tensor).place)
    if any(isinstance(index, Batched) for index in access.indices):
        return _gathered(nest, access)
    term = sliced(nest, access)
    if nest.of_scalars and nest.rank(access.tensor) is None and not is_diagonal(access):
        return _as_scalars(nest, access, term)
    return _like_target(nest, access, term) if nest.unknown is Unknown.LIKE_TARGET else term


def _like_target(nest: Nest, access: TensorAccess, term: Batched) -> Batched:
    """Gives a term of `out[i] = a[i] + b[i]` the target's shape. If it has other sizes that raises, and never errs."""
    facts, statement = nest.facts, nest.facts.tree.statement(access.tensor)
    stored = statement.targets[0].target if type(statement) is cst.Assign else getattr(statement, "target", None)
    if type(stored) is not cst.Subscript or len(nest.loops) != 1 or nest.conditions:
        raise Refusal("nothing gives the shape")
    whole = leading_access(nest, stored)
    target = sliced(nest, whole)
    if term.dims == target.dims:
        return term
    nest.reshaped.add(path(access.tensor))
    if len(nest.reshaped) > 1 or not all(isinstance(each.dims[-1], Rest) and each.axes for each in (term, target)):
        raise Refusal("the ranks are not known")
    if len(term.dims) != len(target.dims) or not _is_added(nest, access.tensor):
        raise Refusal("a factor, or what is subtracted, is as often one number for a whole row")
    source = shape_source(facts, whole.tensor)
    if any(path(part) and shape_source(facts, part) is source for part in _made_from(facts, access.tensor)):
        raise Refusal("what is made from a tensor, in another shape, has mostly lost a dimension")
    nest.assumed.append(f"each row of `{path(access.tensor)}` is as large as one of `{path(whole.tensor)}`")
    return replace(term.then(f".reshape_as({target.text})", target.dims), base=term.base)


def _is_added(nest: Nest, tensor: cst.BaseExpression) -> bool:
    """Whether its element is added to others, after nothing but scaling by what the loop leaves as it is."""
    tree = nest.facts.tree
    node = tree.parent(tensor)
    while node is not None and type(outer := tree.parent(node)) is cst.BinaryOperation:
        other = outer.right if outer.left is node else outer.left
        if nest.varies(other):
            return type(outer.operator) is cst.Add or (type(outer.operator) is cst.Subtract and outer.left is node)
        node = outer
    return False


def _made_from(facts: Facts, tensor: cst.BaseExpression) -> list[cst.BaseExpression]:
    return [part for part in ancestry(facts, tensor) if isinstance(part, cst.BaseExpression)]


def sliced(nest: Nest, access: TensorAccess) -> Batched:
    """The view that holds what the access picks in any iteration."""
    axes = [index.axis for index in access.indices if isinstance(index, Counter)]
    if is_diagonal(access) and len(set(axes)) == len(access.indices) - 1 == len(axes) - 1:
        return _diagonal(nest, access, axes)
    if len(set(axes)) < len(axes) or any(isinstance(index, Batched) for index in access.indices):
        raise Refusal("an index is repeated")
    if not axes and access.indices:
        nest.may_raise = True
    slots = [_slot(nest, access, position, index) for position, index in enumerate(access.indices)]
    while slots and slots[-1] == ":":
        slots.pop()
    kept = [index.axis if isinstance(index, Counter) else None for index in access.indices if not _is_fixed(index)]
    text = written(nest.facts, access.tensor).then(f"[{', '.join(slots)}]" if slots else "")
    return Batched(text, _dims(nest, access, kept), dtypes_of(nest.facts, access.tensor), base=access.tensor)


def rows_of(nest: Nest, access: TensorAccess) -> Text:
    """The rows that the access's only index runs over, whatever they hold."""
    slot = _slot(nest, access, 0, access.indices[0])
    return written(nest.facts, access.tensor).then("" if slot == ":" else f"[{slot}]")


def is_diagonal(access: TensorAccess) -> bool:
    return (
        len(access.indices) > 1 and isinstance(access.indices[-1], Counter) and access.indices[-1] == access.indices[-2]
    )


def _diagonal(nest: Nest, access: TensorAccess, axes: list[Axis]) -> Batched:
    """Writes `m[i, i]` or `m[b, i, i]` as a diagonal of the whole tensor."""
    known, name = nest.rank(access.tensor), written(nest.facts, access.tensor)
    if known not in (None, len(axes)):
        raise Refusal("the diagonal is one of blocks")
    nest.assumed += [f"`{name}` has {len(axes)} dimensions"] if known is None else []
    slots = [_slot(nest, access, position, index) for position, index in enumerate(access.indices)]
    if ":" in slots[-2:]:
        slots[-2:] = ()  # The diagonal ends with the shorter side.
    while slots and slots[-1] == ":":
        slots.pop()
    text = name.then(f"[{', '.join(slots)}]" if slots else "").then(
        ".diagonal()" if len(axes) == 2 else ".diagonal(dim1=-2, dim2=-1)"
    )
    return Batched(text, tuple(axes[:-1]), dtypes_of(nest.facts, access.tensor), base=access.tensor)


def counted(nest: Nest, counter: Counter, as_index: bool = False) -> Batched:
    """The counter's values, as a tensor."""
    start, stop, step = counter.bounds
    like = written(nest.facts, nest.anchor)
    # What Python computed from the counter was a float64.
    is_double = not as_index and "float64" in dtypes_of(nest.facts, nest.anchor)
    dtype = f"dtype={like.then('.dtype')}" if is_double else None
    bounds = [start, stop, step] if step > 1 else [stop] if start.spelled.value == 0 else [start, stop]
    text = called(nest.torch("arange"), *bounds, dtype, f"device={like.then('.device')}")
    nest.may_raise |= start.proved.value != 0 or stop.proved.constant < 0  # `arange` cannot count down.
    return Batched(text, (counter.axis,), frozenset({"float64" if is_double else "int64"}), is_python=True)


def dtypes_of(facts: Facts, tensor: cst.BaseExpression) -> frozenset[str]:
    names = {dtypes.DEFAULT: "float32", dtypes.MASK: "bool"}
    return frozenset(names.get(dtype, dtype) for dtype in visible_dtypes(facts, tensor) if dtype is not None)


def check_places(nest: Nest) -> None:
    if Place.HOST in nest.places and len(nest.places) > 1:
        raise Refusal("only a 0-dim tensor on the host may meet one on the device")


def _is_fixed(index: AxisIndex) -> bool:
    return isinstance(index, Quantity)


def _slot(nest: Nest, access: TensorAccess, position: int, index: AxisIndex) -> str:
    if not isinstance(index, Counter):
        return index.code if isinstance(index, Slice) else str(index)
    start, stop, step = index.bounds
    if start.proved.constant < 0:
        raise Refusal("the first index may count from the end")
    check_not_negative(nest, start, index.axis)
    spare = (size(nest.facts, access.tensor, position) - stop.proved).value
    is_guarded = any(condition.is_python for condition in nest.conditions)
    if is_guarded and (spare is None or spare < 0):
        raise Refusal("the slice may be shorter than the loop")
    lower = "" if start.proved.value == 0 else str(start)
    if spare is not None and (spare <= 0 or stop.spelled.constant == -spare):
        upper = f"-{spare}" if spare > 0 else ""
    else:
        check_not_negative(nest, stop, index.axis)
        upper = str(stop)
    bounds = [lower, upper, str(step)] if step > 1 else [lower, upper]
    return " ".join(" : ".join(bounds).split()) if " " in lower + upper else ":".join(bounds)


def _dims(nest: Nest, access: TensorAccess, kept: Sequence[Dim | None]) -> tuple[Dim, ...]:
    """Labels a result's dimensions. In `kept`, None is a slice that each iteration took."""
    known, taken = nest.rank(access.tensor), len(access.indices)
    if known is None:
        if None in kept:
            raise Refusal("the rank is not known")
        return (*filter(None, kept), Rest(shape_source(nest.facts, access.tensor), taken))
    if known < taken:
        raise Refusal("there are more indices than dimensions")
    if nest.facts.value(access.tensor).rank is None and rank(nest.facts, access.tensor) is not None:
        nest.assumed.append("other callers pass tensors of the same rank")
    kept = [*kept, *[None] * (known - taken)]
    own = iter(range(-kept.count(None), 0))
    dims = tuple(next(own) if dim is None else dim for dim in kept)
    if nest.of_scalars and None in kept:
        raise Refusal("an iteration works on more than single elements")
    return dims


def _as_scalars(nest: Nest, access: TensorAccess, term: Batched) -> Batched:
    """A column of shape (n, 1) gives single elements too."""
    if len(access.indices) > 1:
        nest.assumed.append(f"`{written(nest.facts, access.tensor)}` has {len(access.indices)} dimensions")
        return replace(term, dims=term.dims[:-1])
    return replace(term.then(".flatten()" if term.axes else ".squeeze()", term.dims[:-1]), base=term.base)


def _gathered(nest: Nest, access: TensorAccess) -> Batched:
    if nest.conditions:
        raise Refusal("the condition may keep an index in range")
    indices = []
    for index in access.indices:
        if isinstance(index, Slice):
            raise Refusal("a slice beside a gather moves the dimensions")
        if isinstance(index, Counter):
            index = counted(nest, index, as_index=True)
        elif isinstance(index, Quantity):
            index = Batched(Text(str(index)), is_python=True)
        elif index.own_dims or not index.axes or not index.dtypes <= {"int64", "int32", dtypes.INTEGRAL}:
            raise Refusal("the index is not one integer")
        elif not index.dtypes:
            nest.assumed.append("the indices are integers")
        indices.append(replace(index, dtypes=frozenset()))
    together = elementwise(indices, lambda texts: texts[0])
    slots = ", ".join(str(aligned(index, together.dims)) for index in indices)
    text = written(nest.facts, access.tensor).then(f"[{slots}]")
    return Batched(text, _dims(nest, access, list(together.dims)), dtypes_of(nest.facts, access.tensor))
