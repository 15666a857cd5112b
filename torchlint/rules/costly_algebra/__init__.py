"""TL408: a product or a second sort where a cheaper op gives the same result."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, Criterion, Evidence, Ruling, absent
from torchlint.findings import Severity
from torchlint.knowledge import dtypes
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import chain, makers, takers, value_of
from torchlint.semantic.bindings.consumers import consuming_call
from torchlint.semantic.bindings.sources import plain_elements, single_use, sole_binding
from torchlint.semantic.effects.changes import is_unchanged
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, int_literal, last_name, only_index
from torchlint.values import Kind
from torchlint.wording import plural

_PRODUCTS = ("matmul", "mm", "bmm", "mv", "linalg.matmul")
_INVERSES = ("inverse", "linalg.inv")
_CASTS = frozenset({*dtypes.CAST_METHODS, "to", "type", "type_as"})
_DECOMPOSITIONS = ("svd", "svd_lowrank", "pca_lowrank", "svdvals", "eig", "eigh", "eigvalsh", "symeig")

_SOLVE = "Use `torch.linalg.solve(a, b)`, with `b` in the dtype of `a` and, if both are batches, of the same rank"
_SOLVE_RIGHT = "Use `torch.linalg.solve(a, b, left=False)`, with `b` in the dtype of `a` and of the same rank"
_UNCHECKED = ". `solve_ex(...).result` also spares the sync, and does not raise if `a` is singular"
_SCALE = "Scale the rows: `v[..., :, None] * m`, or `v * m` if `m` is a vector. A `view` of it needs `.contiguous()`"
_SCALE_RIGHT = (
    "Scale the columns: `m * v[..., None, :]`, or `m * v` if `m` is a vector. A `view` of it needs `.contiguous()`"
)
_IF_VECTOR = ". Leave it if `diag` is given a matrix, of which it takes the diagonal"
_GATHER = (
    "Use `x.gather(-1, indices[..., None])[..., 0]`, if `x` has the one-hot's shape and the sum is over the classes"
)
_SCATTER = (
    "Invert the order with `torch.empty_like(order).scatter_(dim, order, positions)`, where `positions` is an "
    "`arange` along `dim`, expanded to the shape of `order`"
)


class CostlyAlgebra(Rule):
    calls = frozenset({"inverse", "inv", "diag", "diag_embed", "one_hot", "argsort", "sort"})

    def check_call(self, call: Call) -> None:
        if call.op in _INVERSES:
            self._check_inverse(call)
        elif call.op in ("diag", "diag_embed") and len(call.operands) == 1 and not call.keywords:
            self._check_diagonal(call)
        elif call.op == "one_hot":
            self._check_one_hot(call)
        elif call.op in ("argsort", "sort"):
            self._check_sort(call)

    def _check_inverse(self, call: Call) -> None:
        # Most are the 3 by 3 and 4 by 4 matrices of cameras, for which nothing is gained.
        if (found := _product_with(self.facts, call.node)) is not None:
            summary = "This inverts a matrix only to multiply by it, which is more work than solving, and less exact"
            advice = _SOLVE_RIGHT if found[1] else _SOLVE
            advice += _UNCHECKED
            self._report(found[0], Severity.INFO, summary, advice)

    def _check_diagonal(self, call: Call) -> None:
        facts = self.facts
        found = _product_with(facts, call.node)
        if found is None or (call.op == "diag" and _is_matrix(facts, call.operands[0])):
            return
        summary = f"`{call.op}` builds a square matrix that is mostly zeros, and this multiplies by all of it"
        advice, is_shown = (
            _SCALE_RIGHT if found[1] else _SCALE,
            call.op != "diag" or is_vector(facts, call.operands[0]),
        )
        if not is_shown:
            advice += _IF_VECTOR
        is_worth = is_shown and not _is_minor(facts, call.operands[0])
        self._report(found[0], Severity.WARNING if is_worth else Severity.INFO, summary, advice)

    def _check_one_hot(self, call: Call) -> None:
        facts = self.facts
        read = _only_read(facts, call.node)
        product = read and facts.tree.parent(read)
        if type(product) is not cst.BinaryOperation or type(product.operator) is not cst.Multiply:
            return
        other, summed = product.right if product.left is read else product.left, _only_read(facts, product)
        total = None if summed is None else consuming_call(facts, summed)
        if total is None or total.op != "sum" or not facts.value(other).tensor_like or _is_stretched(facts, other):
            return
        dim, rank = int_literal(total.argument(1, "dim", "axis")), facts.value(call.subject).rank
        if dim == -1 or (dim == 1 and rank in (1, None)):
            summary = "This multiplies by a one-hot tensor and sums, to pick one element of each row"
            self._report(product, Severity.INFO, summary, _GATHER)

    def _check_sort(self, call: Call) -> None:
        facts = self.facts
        first = _sort_behind(facts, call.subject)
        if first is None or _dim(first) != _dim(call) or _dim(call) is None or call.argument(2, "descending"):
            return
        is_direct = facts.tree.contains(call.node, first.node)
        summary = "This sorts the order that a sort gave, only to invert it"
        self._report(call.node, Severity.WARNING if is_direct else Severity.INFO, summary, _SCATTER)

    def _report(self, node: cst.CSTNode, severity: Severity, summary: str, advice: str) -> None:
        if may_be_on_device(self.facts, node, self.facts.value(node)) and (hot := heat(self.facts, node)).is_hot:
            self.report(node, severity, summary, advice, hot)


def _only_read(facts: Facts, node: cst.CSTNode) -> cst.CSTNode | None:
    """The one place that takes the node's value, past variables and casts."""
    reads = takers(facts, node)
    read = reads[0] if len(reads) == 1 else None
    if read is None or (read is not node and not (type(read) is cst.Name and single_use(facts, read))):
        return None
    cast = consuming_call(facts, read)
    return _only_read(facts, cast.node) if cast is not None and cast.op in _CASTS else read


def _product_with(facts: Facts, matrix: cst.CSTNode) -> tuple[cst.CSTNode, bool] | None:
    """The product that is the only use of the matrix, and whether the matrix is its right side."""
    read = _only_read(facts, matrix)
    parent = read and facts.tree.parent(read)
    if type(parent) is cst.BinaryOperation and type(parent.operator) is cst.MatrixMultiply:
        return parent, parent.right is read
    call = facts.call(facts.tree.parent(parent)) if parent and type(parent) in (cst.Arg, cst.Attribute) else None
    if call is not None and call.op in _PRODUCTS and len(call.operands) == 2 and not call.keywords:
        return call.node, call.operands[1] is read
    return None


def _is_matrix(facts: Facts, node: cst.BaseExpression) -> bool:
    """`diag` of a matrix takes its diagonal."""
    shown = value_of(facts, node) or node
    made = facts.call(shown)
    is_product = type(getattr(shown, "operator", None)) is cst.MatrixMultiply or (made and made.op in _PRODUCTS)
    return bool(is_product) or any(rank > 1 for rank in ranks(facts, node))


def is_vector(facts: Facts, node: cst.BaseExpression) -> bool:
    return ranks(facts, node) == {1}


def ranks(facts: Facts, node: cst.BaseExpression) -> set[int]:
    """Those that are known, of the tensor or of what it was made as."""
    made = (maker.args[0] if maker.name == "Parameter" and maker.args else maker.node for maker in makers(facts, node))
    return {rank for each in (node, *made) if (rank := facts.value(each).rank) is not None}


def _is_minor(facts: Facts, diagonal: cst.BaseExpression) -> bool:
    """Whether it is written out, and so is short, or its function decomposes a matrix, which costs far more."""
    is_written_out = any(plain_elements(step) for step in chain(facts, diagonal))
    return is_written_out or any(call.name in _DECOMPOSITIONS for call in facts.calls_in(facts.site(diagonal).scope))


def _is_stretched(facts: Facts, node: cst.BaseExpression) -> bool:
    """Whether it is given a dimension of size 1, to be broadcast over the one-hot tensor."""
    shown = value_of(facts, node) or node
    has_new_axis = type(shown) is cst.Subscript and any(last_name(part) == "None" for part in descendants(shown))
    return has_new_axis or last_name(shown) == "unsqueeze"


def _sort_behind(facts: Facts, order: cst.BaseExpression | None) -> Call | None:
    """The sort of which the node holds the indices, whole and unchanged."""
    if type(order) is cst.Name:
        target = sole_binding(facts, order)
        statement = target and facts.tree.statement(target)
        pair = plain_elements(statement.targets[0].target) if type(statement) is cst.Assign else None
        if type(statement) is cst.Assign and pair is not None and pair[1:] == [target]:
            is_same = is_unchanged(facts, order, facts.tree.last(statement) + 1, facts.tree.order(order))
            return _sort(facts, statement.value, "sort") if is_same else None
        return _sort_behind(facts, value_of(facts, order))
    if type(order) is cst.Attribute and order.attr.value == "indices":
        return _sort(facts, order.value, "sort")
    if type(order) is cst.Subscript and int_literal(only_index(order)) == 1:
        return _sort(facts, order.value, "sort")
    return _sort(facts, order, "argsort")


def _sort(facts: Facts, node: cst.BaseExpression | None, op: str) -> Call | None:
    call = facts.call(node)
    return call if call is not None and call.op == op and facts.value(call.subject).kind is not Kind.ARRAY else None


def _dim(sort: Call) -> int | None:
    given = sort.argument(1, "dim", "axis")
    return -1 if given is None else int_literal(given)


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive
    if counts.detours:
        what = "multiplied by an inverse, a diagonal or a one-hot tensor, or sorted an order,"
        return Ruling(CONFIRMED, f"it {what} {plural(counts.detours, 'time')}", counts)
    return absent(counts, "it took no inverse, diagonal, one-hot tensor or order")


CRITERION = Criterion(_judge, (Probe.RESULTS,), needs="the op that made its operand", lowers=("detours",))
