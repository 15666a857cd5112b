"""TL403: `topk` in place of a sort that is cut short."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import drop_step, drop_trailer
from torchlint.fixing.editing.imports import is_builtin
from torchlint.fixing.editing.text import called, quoted, replace, written
from torchlint.fixing.proofs.edits import is_result_edited, is_steady
from torchlint.fixing.proofs.effects import is_pure, jumps_between
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.numbers import constant, may_be_negative, may_be_zero
from torchlint.fixing.proofs.sizes import rank, shape_source, size
from torchlint.fixing.proofs.tensors import visible_dtypes
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes
from torchlint.knowledge.captures import Capture
from torchlint.rules.full_sort import sorted_cuts
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.bindings.sources import may_be_none
from torchlint.semantic.bindings.variables import is_bound_before, is_private, owner, reach, readers
from torchlint.semantic.effects.pairs import used_half
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import descendants, int_literal, path, shape_key
from torchlint.values import Kind


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    call = facts.call(node)
    if call is None or call.subject is None or not _is_plain_sort(facts, call, call.subject):
        return None
    others = (each for each in facts.calls_in(call.site.scope) if {each.op, call.op} == {"sort", "argsort"})
    if any(each.subject is not None and shape_key(each.subject) == shape_key(call.subject) for each in others):
        return None  # One `topk` would give both the values and the indices.
    cuts = sorted_cuts(facts, call)
    if len({shape_key(cut.slice[-1]) for cut in cuts}) != 1 or not all(_takes_sorted(facts, call, cut) for cut in cuts):
        return None
    bounds = cuts[0].slice[-1].slice
    assert isinstance(bounds, cst.Slice)
    from_end = bounds.upper is None
    count = bounds.lower.expression if from_end and type(bounds.lower) is cst.UnaryOperation else bounds.upper
    if count is None or not _is_count(facts, call, count, cuts) or (from_end and may_be_zero(facts, count)):
        return None
    dim, order = int_literal(call.argument(1, "dim")), call.argument(2, "descending")
    dim = -1 if dim is None else dim
    descending = False if order is None else constant(facts, order)
    limit = _limited(facts, call.subject, count, dim)
    if limit is None or descending is None or not _is_only_cut(facts, call, cuts):
        return None
    if not facts.tree.contains(cuts[0], call.node) and _is_commented(facts, call.node):
        return None  # The variables would no longer hold what the comment says.
    if from_end and is_result_edited(facts, call.node):
        return None  # `flip` makes a copy.
    options = ["" if dim == -1 else f"dim={dim}", "" if bool(descending) != from_end else "largest=False"]
    top = written(facts, call.subject).then(called(".topk", limit, *options).code)
    edits = [replace(facts, call.node, top.then(".indices" if call.op == "argsort" else ""))]
    edits += (edit for cut in cuts for edit in _without_cut(facts, cut, f".flip({dim})" if from_end else ""))
    assumed = ["tied elements may come in another order"]
    assumed += [] if facts.value(call.subject).dtype else ["the tensor is not bool"]
    if constant(facts, count) is None:
        assumed.append(f"{quoted(facts, count, 'the count')} is a positive int")
    return rewrite("Use `topk`", edits, assumed, "topk", survives=Capture.COMPILE | Capture.SCRIPT, on=[call.subject])


def _is_commented(facts: Facts, node: cst.CSTNode) -> bool:
    line = facts.tree.enclosing(node, cst.SimpleStatementLine)
    return line is not None and line.trailing_whitespace.comment is not None


def _is_plain_sort(facts: Facts, call: Call, subject: cst.BaseExpression) -> bool:
    if call.unpacks_args or call.unpacks_keywords or not call.keywords.keys() <= {"input", "dim", "descending"}:
        return False
    if call.receiver is not None and not is_likely_tensor(facts, subject):
        return False
    families, half = set(map(dtypes.loosen, visible_dtypes(facts, subject))), used_half(facts, call)
    # Among integers ties are the rule, and `topk` would pick other positions. It rejects bool.
    keeps_indices = call.op == "argsort" or half is None or not half.is_values
    return dtypes.MASK not in families and not (keeps_indices and dtypes.INTEGRAL in families)


def _takes_sorted(facts: Facts, call: Call, cut: cst.Subscript) -> bool:
    """Whether the slice certainly cuts the dimension that was sorted: of a matrix, `[:k]` takes rows."""
    given, leading = call.argument(1, "dim"), cut.slice[:-1]
    if any(type(getattr(part.slice, "value", None)) is cst.Ellipsis for part in leading):
        return True
    return int_literal(given) == len(leading) or (
        call.subject is not None and rank(facts, call.subject) == len(leading) + 1
    )


def _is_count(facts: Facts, call: Call, count: cst.BaseExpression, cuts: list[cst.Subscript]) -> bool:
    """Whether the bound is a number of elements that is known where the sort is."""
    if may_be_negative(facts, count) or may_be_none(facts, count) or not is_pure(facts, count):
        return False
    statement = facts.tree.statement(call.node)
    if facts.tree.contains(statement, count):
        return facts.value(count).kind in (Kind.NUMBER, Kind.UNKNOWN)
    start, end = facts.tree.order(statement), max(map(facts.tree.last, cuts))
    if any(branch_of(facts, cut) is not branch_of(facts, call.node) for cut in cuts):
        return False
    names = [part for part in descendants(count) if type(part) is cst.Name]
    is_known = all(is_bound_before(facts, name, statement) for name in names) and is_steady(facts, count, start, end)
    before_cut = facts.tree.order(facts.tree.statement(cuts[0])) - 1
    return is_known and not facts.value(count).tensor_like and not jumps_between(facts, count, start, before_cut)


def _is_only_cut(facts: Facts, call: Call, cuts: list[cst.Subscript]) -> bool:
    """Whether nothing else sees the results, not even their length."""
    statement = facts.tree.statement(call.node)
    if all(facts.tree.contains(cut, call.node) for cut in cuts):
        return all(type(facts.tree.parent(cut)) not in (cst.AssignTarget, cst.AugAssign) for cut in cuts)
    if type(statement) is not cst.Assign or len(statement.targets) > 1:
        return False
    scope, cut_values = owner(facts, statement), {id(cut.value) for cut in cuts}
    for target in (part for part in descendants(statement.targets[0].target) if isinstance(part, cst.BaseExpression)):
        if isinstance(target, (cst.Tuple, cst.List)):
            continue
        if type(target) is not cst.Name or not is_private(facts, scope, target.value):
            return False
        if any(id(read) not in cut_values or len(reach(facts, read).targets) > 1 for read in readers(facts, target)):
            return False
    return True


def _limited(facts: Facts, tensor: cst.BaseExpression, count: cst.BaseExpression, dim: int) -> str | None:
    """A slice may ask for more than there is, and `topk` may not."""
    wanted, length = constant(facts, count), size(facts, tensor, dim).value
    if wanted is not None and length is not None and wanted <= length:
        return str(written(facts, count))
    parts = (part for part in facts.tree.under(tensor) if isinstance(part, cst.BaseExpression) and path(part))
    like = next((part for part in parts if shape_source(facts, part) is shape_source(facts, tensor)), None)
    if like is None or not is_builtin(facts, tensor, "min"):
        return None
    return f"min({written(facts, count)}, {written(facts, like)}.size({dim}))"


def _without_cut(facts: Facts, cut: cst.Subscript, trailer: str) -> list[Replacement]:
    if not trailer:
        return drop_step(facts, cut, cut.value)
    *others, last = drop_trailer(facts, cut, cut.value)
    return [*others, last._replace(text=trailer)]
