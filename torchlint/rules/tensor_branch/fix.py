"""TL103: a test that changes no result is dropped, and one that only bounds a value becomes `clamp`."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.lines import replace_statement
from torchlint.fixing.editing.text import quoted, replace, written
from torchlint.fixing.proofs.autograd import needs_no_grad
from torchlint.fixing.proofs.broadcasts import has_shape_of
from torchlint.fixing.proofs.edits import is_steady
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.numbers import constant, fits
from torchlint.fixing.proofs.tensors import exact_rank
from torchlint.fixing.recipes.list_first import list_for
from torchlint.fixing.recipes.unselecting import choose_elements, is_unshared
from torchlint.fixing.rewrite import Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.semantic.effects.copies.guards import may_guard_copy
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, only_index, path, shape_key, small_statements
from torchlint.values import Kind


class _Store(NamedTuple):
    line: str
    assumptions: tuple[str, ...] = ()
    works_on: tuple[cst.BaseExpression, ...] = ()


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    branch, call = facts.tree.parent(node), facts.call(node)
    if may_guard_copy(facts, node):
        return None
    if type(branch) is cst.If and branch.orelse is None and is_pure(facts, branch.test):
        return _drop_guard(facts, branch) or _clamp_factor(facts, branch) or list_for(facts, node)
    is_max = call is not None and call.qualified == "builtins.max"
    return _clamp_divisor(facts, call) if call is not None and is_max else list_for(facts, node)


def _drop_guard(facts: Facts, branch: cst.If) -> Rewrite | None:
    """`if mask.any():` around stores through that mask, which do nothing if it is empty."""
    mask, body = _tested_mask(facts, branch.test), small_statements(branch.body)
    if mask is None or (
        len(body) > 1 and not is_steady(facts, mask, facts.tree.order(branch), facts.tree.last(branch))
    ):
        return None
    stores = [store for statement in body if (store := _unguarded(facts, statement, mask))]
    lines = [store.line for store in stores if "\n" not in store.line]
    edit, torch = replace_statement(facts, branch, lines), spell(facts, branch, "torch")
    if edit is None or torch is None or len(lines) < len(body):
        return None
    assumed = ["the stores also work when the mask selects nothing"]
    assumed += (assumption for store in stores for assumption in store.assumptions)
    on = [mask, *(tensor for store in stores for tensor in store.works_on)]
    return rewrite("Drop the test", [*torch.imports, edit], assumed, survives=Capture.COMPILE, on=on)


def _unguarded(facts: Facts, statement: cst.CSTNode, mask: cst.BaseExpression) -> _Store | None:
    """A store through an empty mask still counts as an edit, which a backward pass that saved the tensor rejects."""
    stored = _stored_through(facts, statement, mask)
    if stored is None:
        return None
    may_edit = needs_no_grad(facts, stored)
    if type(statement) is not cst.Assign or (number := constant(facts, statement.value)) is None:
        chosen = choose_elements(facts, statement, may_edit)
        # What only the store uses would get a gradient of 0 in place of none, and the optimizer would step it.
        if chosen is None or not all(path(it) == path(stored) or needs_no_grad(facts, it) for it in chosen.works_on):
            return None
        return _Store(chosen.replacements[-1].text, chosen.assumptions, chosen.works_on)
    if may_edit:
        return _Store(facts.source.code(statement))
    if not (is_unshared(facts, stored) and has_shape_of(facts, mask, stored) and fits(number, None)):
        return None
    filled = f"{path(stored)}.masked_fill({written(facts, mask)}, {written(facts, statement.value)})"
    return _Store(f"{path(stored)} = {filled}")


def _tested_mask(facts: Facts, test: cst.BaseExpression) -> cst.BaseExpression | None:
    """`mask` of `mask.any()` and of `mask.sum() > 0`."""
    wanted = "any"
    if type(test) is cst.Comparison and len(test.comparisons) == 1:
        other = test.comparisons[0]
        if type(other.operator) not in (cst.GreaterThan, cst.NotEqual) or int_literal(other.comparator) != 0:
            return None
        test, wanted = test.left, "sum"
    call = facts.call(test)
    if call is None or call.op != wanted or len(call.operands) != 1 or call.keywords:
        return None
    return call.subject if dtypes.is_mask(facts.value(call.subject).dtype) else None


def _stored_through(facts: Facts, statement: cst.CSTNode, mask: cst.BaseExpression) -> cst.BaseExpression | None:
    """`x` of `x[mask] = ...` and `x[mask] += ...`."""
    is_single = type(statement) is cst.Assign and len(statement.targets) == 1
    target = getattr(statement.targets[0] if type(statement) is cst.Assign and is_single else statement, "target", None)
    index = only_index(target) if type(target) is cst.Subscript else None
    if type(target) is not cst.Subscript or index is None or shape_key(index) != shape_key(mask):
        return None
    return target.value if path(target.value) and is_likely_tensor(facts, target.value) else None


def _clamp_factor(facts: Facts, branch: cst.If) -> Rewrite | None:
    """`if scale < 1: x.mul_(scale)`, as clipping does."""
    test, (statement, *others) = branch.test, small_statements(branch.body)
    if type(test) is not cst.Comparison or len(test.comparisons) > 1 or others or not path(test.left):
        return None
    if type(test.comparisons[0].operator) not in (cst.LessThan, cst.LessThanEqual):
        return None
    call = facts.call(statement.value) if type(statement) is cst.Expr else None
    if call is not None and call.name == "mul_" and len(call.node.args) == 1 == len(call.args):
        scaled, factor = call.receiver, call.args[0]
    elif type(statement) is cst.AugAssign and type(statement.operator) is cst.MultiplyAssign:
        scaled, factor = statement.target, statement.value
    else:
        return None
    if constant(facts, test.comparisons[0].comparator) != 1 or path(factor) != path(test.left) or scaled is None:
        return None
    is_gradient = "grad" in (path(scaled) or "").split(".")
    if not is_likely_tensor(facts, factor) or not (is_gradient or needs_no_grad(facts, scaled)):
        return None
    if not is_gradient and not is_likely_tensor(facts, scaled):
        return None
    positions, text = facts.source.positions, facts.source.text
    (start, end), cut = positions.span(statement), positions.span(factor).end
    edit = replace_statement(facts, branch, [f"{text[start:cut]}.clamp(max=1.0){text[cut:end]}"])
    assumed = [f"{quoted(facts, factor, 'the factor')} is a tensor, and is not NaN"]
    return edit and rewrite("Clamp the factor", [edit], assumed, survives=Capture.COMPILE, on=[factor])


def _clamp_divisor(facts: Facts, call: Call) -> Rewrite | None:
    """`loss / max(count, 1)`, where it makes no difference whether the divisor is a tensor or a number."""
    division = facts.tree.parent(call.node)
    if type(division) is not cst.BinaryOperation or type(division.operator) is not cst.Divide:
        return None
    if division.right is not call.node or len(call.node.args) != 2 or len(call.args) != 2 or call.unpacks_args:
        return None
    count, least = sorted(call.args, key=lambda each: facts.value(each).kind is Kind.NUMBER)
    bound = constant(facts, least)
    if bound is None or not all(is_likely_tensor(facts, each) for each in (count, division.left)):
        return None
    if exact_rank(facts, count) != 0:
        return None  # With a dimension, it would take part in the shape and the dtype of the quotient.
    # With `min=1.0`, a count would become float32, and so would a quotient in half precision.
    clamped = written(facts, count).then(f".clamp(min={1 if bound == 1 else written(facts, least)})")
    assumed = [f"{quoted(facts, count, 'the divisor')} is not NaN", "results may round differently"]
    return rewrite("Use `clamp`", [replace(facts, call.node, clamped)], assumed, survives=Capture.COMPILE, on=[count])
