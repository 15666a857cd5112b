"""TL408: a product with a diagonal matrix becomes a scaling of rows or columns."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.text import binary, replace, written
from torchlint.fixing.proofs.layout import Layout, layout_needed
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.rules.costly_algebra import is_vector, ranks
from torchlint.semantic.facts import Facts
from torchlint.syntax.nodes import last_name


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    """Under autocast a product gives half precision, and a multiplication does not."""
    call = facts.call(node)
    sides = [node.left, node.right] if type(node) is cst.BinaryOperation else call.operands if call else []
    is_product = (
        call.op in ("matmul", "mm", "bmm") if call else type(getattr(node, "operator", None)) is cst.MatrixMultiply
    )
    if not isinstance(node, cst.BaseExpression) or not is_product or mentions(facts, Topic.AUTOCAST):
        return None
    diagonals = [_diagonal(facts, side) for side in sides]
    if len(sides) != 2 or diagonals.count(None) != 1:
        return None
    is_right = diagonals[0] is None
    vector, matrix = diagonals[is_right], sides[not is_right]
    if vector is None or min(ranks(facts, matrix), default=2 if call and call.op != "matmul" else 0) < 2:
        return None
    # `diag_embed` may get a vector on one path and a batch of them on another.
    is_single = last_name(sides[is_right]) == "diag"
    index = ("" if is_single else "[..., None, :]") if is_right else ("[:, None]" if is_single else "[..., None]")
    factors = [written(facts, vector).then(index), written(facts, matrix)][:: -1 if is_right else 1]
    scaled = binary(factors[0], "*", factors[1])
    # A product is contiguous, but a multiplication takes the matrix's order.
    if layout_needed(facts, node) is not Layout.FREE:
        scaled = scaled.then(".contiguous()")
    edits = [replace(facts, node, scaled)]
    assumed = ["the values are finite", "autocast is off"]
    action = "Scale the columns" if is_right else "Scale the rows"
    return rewrite(action, edits, assumed, survives=Capture.COMPILE | Capture.SCRIPT, on=[vector, matrix])


def _diagonal(facts: Facts, side: cst.BaseExpression) -> cst.BaseExpression | None:
    call = facts.call(side)
    if call is None or len(call.operands) != 1 or call.keywords or call.unpacks_args:
        return None
    is_diagonal = call.op == "diag_embed" or (call.op == "diag" and is_vector(facts, call.operands[0]))
    return call.operands[0] if is_diagonal else None
