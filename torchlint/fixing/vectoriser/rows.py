"""A store into each row at a place that another tensor gives: a one-hot code, or a mask of lengths."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.names import fresh_name
from torchlint.fixing.editing.text import Text, binary, called, written
from torchlint.fixing.proofs.ancestry import ancestry
from torchlint.fixing.proofs.numbers import may_be_negative
from torchlint.fixing.vectoriser.accesses import counted, dtypes_of, rows_of
from torchlint.fixing.vectoriser.axes import Refusal
from torchlint.fixing.vectoriser.batched import Batched
from torchlint.fixing.vectoriser.bounds import affine, leading_access
from torchlint.fixing.vectoriser.dependence import Counter, TensorAccess
from torchlint.fixing.vectoriser.expressions import position
from torchlint.fixing.vectoriser.nest import Nest
from torchlint.knowledge import dtypes
from torchlint.semantic.bindings.sources import sources
from torchlint.syntax.nodes import descendants, int_literal, last_name, path
from torchlint.syntax.tree import children
from torchlint.values import Kind, Place

_GIVE_SEVERAL = ("topk", "sort", "argsort", "multinomial")


def store_in_rows(nest: Nest, target: cst.Subscript, symbol: str, value: Batched) -> bool:
    """False if the target is not of the form `x[i, places[i]]`, `x[i, :ends[i]]` or `x[i, ends[i]:]`."""
    *outer, last = (part.slice for part in target.slice)
    bounds = [part for part in children(last) if isinstance(part, cst.BaseExpression)]
    if len(bounds) != 1 or not nest.varies(bounds[0]) or affine(nest, bounds[0]) is not None:
        return False
    whole = leading_access(nest, target.value)
    given = [*whole.indices, *(affine(nest, part.value) if type(part) is cst.Index else None for part in outer)]
    if len(given) != 1 or not isinstance(row := given[0], Counter) or nest.loops != (row.axis,) or nest.conditions:
        raise Refusal("the rows are not those of one loop")
    access = TensorAccess(whole.tensor, (row,))
    nest.refer(access, is_write=True)
    rows, others = rows_of(nest, access), set(nest.places)
    places = position(nest, bounds[0])
    nest.places = others | {nest.facts.value(access.tensor).place}  # The places are moved if they may need it.
    if places.axes != [row.axis] or places.is_python or len(places.dims) > 2 or any(map(dtypes.is_mask, places.dtypes)):
        raise Refusal("the place is not one integer of each row")
    is_lowered = any(may_be_negative(nest.facts, each) for each in (bounds[0], places.base) if each is not None)
    if is_lowered or any(type(part) is cst.UnaryOperation for part in descendants(bounds[0])):
        raise Refusal("the place may count from the end")
    behind = ancestry(nest.facts, places.base) if places.base is not None and nest.rank(places.base) is None else ()
    if any(last_name(part) in _GIVE_SEVERAL for part in behind):
        raise Refusal("a row may have several places")
    if type(last) is cst.Slice:
        line = _fill_by_length(nest, access, rows, last, places, symbol, value)
    else:
        line = _scatter(nest, access, rows, places, symbol, value)
    nest.lines.append(line)
    return True


def _fill_by_length(
    nest: Nest, access: TensorAccess, rows: Text, cut: cst.Slice, ends: Batched, symbol: str, value: Batched
) -> str:
    if symbol or not value.is_number or cut.step is not None:
        raise Refusal("only a number can be stored through a mask without a wait")
    tensor = written(nest.facts, access.tensor)
    name = fresh_name(nest.facts, nest.node, "positions", nest.node)
    if name is None:
        raise Refusal("there is no place for a variable")
    nest.lines.append(f"{name} = {called(nest.torch('arange'), f'{tensor}.size(1)', f'device={tensor}.device')}")
    nest.assumed.append("no length is negative")
    mask = binary(Text(name), "<" if cut.lower is None else ">=", _column(nest, access, ends, "length"))
    return f"{rows.then(f'[{mask}]')} = {value.text}"


def _scatter(nest: Nest, access: TensorAccess, rows: Text, places: Batched, symbol: str, value: Batched) -> str:
    known = nest.rank(access.tensor)
    if known not in (None, 2) or value.own_dims:
        raise Refusal("the target is no matrix")
    nest.assumed += [f"`{written(nest.facts, access.tensor)}` has 2 dimensions"] if known is None else []
    if value.is_number and not symbol:
        if any(_marks_rows(nest, node) for node in ancestry(nest.facts, places.base or access.tensor)):
            raise Refusal("`scatter_` takes no index from the end")
        nest.assumed.append("no index is negative")
        is_matrix = places.own_dims == [-1]
        column = _on_device(nest, access, places) if is_matrix else _column(nest, access, places, "index")
        may_be_narrow = "int64" not in places.dtypes
        return rows.then(f".scatter_(1, {column.then('.long()' if may_be_narrow else '')}, {value.text})").code
    if places.own_dims:
        raise Refusal("the rank is not known")
    row = access.indices[0]
    assert isinstance(row, Counter)
    picked = f"[{counted(nest, row, as_index=True).text}, {places.text}]"
    cast = (
        ""
        if symbol or len(value.dtypes) == 1 == len(value.dtypes | dtypes_of(nest.facts, access.tensor))
        else f".to({written(nest.facts, access.tensor)}.dtype)"
    )
    return f"{written(nest.facts, access.tensor).then(picked)} {symbol}= {value.text.then(cast)}"


def _marks_rows(nest: Nest, node: cst.CSTNode) -> bool:
    """Whether it is a negative number that a tensor is made of, as a label that stands for none is."""
    parent = nest.facts.tree.parent(node)
    call = nest.facts.call(parent and nest.facts.tree.parent(parent))
    is_data = type(parent) is cst.Element or (
        call is not None and call.op in ("full", "fill_", "randint", "masked_fill", "where")
    )
    return is_data and (int_literal(node) or 0) < 0


def _column(nest: Nest, access: TensorAccess, term: Batched, what: str) -> Text:
    if not term.own_dims:
        return _on_device(nest, access, term).then("[:, None]")
    nest.assumed.append(f"there is one {what} for each row")
    return _on_device(nest, access, term).then(".reshape(-1, 1)")


def _on_device(nest: Nest, access: TensorAccess, term: Batched) -> Text:
    """As single indices, they could have been a list, or on the host."""
    facts, base = nest.facts, term.base or nest.references[-1].access.tensor
    made = (path(part) for source in sources(facts, access.tensor) for part in descendants(source))
    if facts.value(base).place is Place.DEVICE or f"{path(base)}.device" in made:
        return term.text
    device = f"{written(facts, access.tensor)}.device"
    if facts.value(base).kind is Kind.TENSOR:
        return term.text.then(f".to({device})")
    return called(nest.torch("as_tensor"), term.text, f"device={device}")
