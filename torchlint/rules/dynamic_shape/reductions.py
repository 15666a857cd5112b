"""A sum, a mean or a loss of selected elements, worked out on the whole tensor with zeros for the others."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.lines import insert_before
from torchlint.fixing.editing.names import fresh_name, stem
from torchlint.fixing.editing.text import Text, binary, called, quoted, replace, unary, written
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.tensors import visible_dtypes
from torchlint.fixing.recipes.unselecting import NotElementwise, Whole
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.semantic.bindings.flow import branch_of
from torchlint.semantic.effects.syncs import mask_index
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import only_index, path

_TITLE = "Put zeros in the other elements"
_REDUCTIONS = ("sum", "mean")
_DISTANCES = tuple(f"torch.nn.functional.{name}_loss" for name in ("l1", "mse", "smooth_l1", "huber"))
"""Losses that are 0, with a finite gradient, where both of their arguments are."""
_LONGEST_REPEATED = 24
_KEEP_ZERO = ("abs", "square", "float", "double")


def reduce_whole(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    mask, call = mask_index(facts, node), _reduction(facts, node)
    if mask is None or only_index(node) is not mask or call is None:
        return None
    is_mean = (call.op if call.op in _REDUCTIONS else facts.value(call.keywords.get("reduction")).const) != "sum"
    whole = Whole(facts, mask)
    try:
        total = _total(whole, call, _inverse(written(facts, mask)))
        if not whole.fits or (is_mean and _may_be_half(facts, whole.tensors)):
            return None
        name, edits = (written(facts, mask), []) if call.op == "sum" else _repeatable(facts, mask)
    except NotElementwise:
        return None
    total = _total(whole, call, _inverse(name)) if edits else total
    assumed = [*whole.assumed, "the mask is on the same device", "results may round differently"]
    assumed += [f"{quoted(facts, each, 'each tensor')} has the shape of the mask" for each in whole.unproved]
    if is_mean:
        total = binary(total, "/", name.then(".sum()"))
        assumed.append("the values are not float16, in which their sum could overflow")
    edits.append(replace(facts, call.node, total))
    return rewrite(_TITLE, edits, assumed, survives=Capture.COMPILE, on=whole.tensors)


def _may_be_half(facts: Facts, tensors: list[cst.BaseExpression]) -> bool:
    return mentions(facts, Topic.AUTOCAST) or any("float16" in visible_dtypes(facts, each) for each in tensors)


def sum_whole(facts: Facts, selection: Call) -> Rewrite | None:
    """`masked_select` broadcasts its mask as `masked_fill` does, so a sum needs no proof of its shape."""
    mask, call = selection.argument(1, "mask"), _reduction(facts, selection.node)
    if mask is None or call is None or call.op != "sum" or not is_pure(facts, mask):
        return None
    whole = Whole(facts, mask, by_index=False)
    try:
        total = _total(whole, call, _inverse(written(facts, mask)))
    except NotElementwise:
        return None
    edits, assumed = [replace(facts, call.node, total)], [*whole.assumed, "results may round differently"]
    return rewrite(_TITLE, edits, assumed, survives=Capture.COMPILE, on=whole.tensors)


def _reduction(facts: Facts, node: cst.BaseExpression) -> Call | None:
    """The innermost call around the selection that gives one number for all of its elements."""
    for call in filter(None, map(facts.call, facts.tree.around(node, cst.Call))):
        if call.unpacks_args or call.unpacks_keywords:
            return None
        if call.op in _REDUCTIONS:
            return call if len(call.operands) == 1 and not call.keywords else None
        if call.qualified in _DISTANCES:
            how = call.keywords.get("reduction")
            is_reduced = how is None or facts.value(how).const in _REDUCTIONS
            is_plain = len(call.args) == 2 and call.keywords.keys() <= {"reduction", "beta", "delta"}
            return call if is_reduced and is_plain else None
    return None


def _repeatable(facts: Facts, mask: cst.BaseExpression) -> tuple[Text, list[Replacement]]:
    """The mask for code that needs it more than once, and the edit that gives it a name if it is computed."""
    code, statement = written(facts, mask), facts.tree.statement(mask)
    inner = mask.expression if type(mask) is cst.UnaryOperation else mask
    if path(inner) or (type(inner) is cst.Subscript and len(code.code) <= _LONGEST_REPEATED):
        return code, []
    if branch_of(facts, mask) is not branch_of(facts, statement) or type(statement) is cst.While:
        raise NotElementwise
    compared = stem(facts, mask.left, "") if type(mask) is cst.Comparison else ""
    name = fresh_name(facts, mask, f"{compared}_mask" if compared else "mask", mask)
    edit = name and insert_before(facts, statement, [f"{name} = {code}"])
    if not name or not edit:
        raise NotElementwise
    return Text(name), [edit]


def _inverse(mask: Text) -> Text:
    is_inverted = mask.code.startswith("~") and mask.code[1:].isidentifier()
    return Text(mask.code[1:]) if is_inverted else unary("~", mask)


def _total(whole: Whole, call: Call, others: Text) -> Text:
    facts = whole.facts
    if call.op in _REDUCTIONS:
        return _zeroed(whole, call.operands[0], others).then(".sum()")
    options = (f"{name}={written(facts, given)}" for name, given in call.keywords.items() if name != "reduction")
    quote = "'" if facts.source.text.count("'") > facts.source.text.count('"') else '"'
    sides = (_zeroed(whole, side, others) for side in call.args)
    return called(facts.source.code(call.node.func), *sides, *options, f"reduction={quote}sum{quote}")


def _zeroed(whole: Whole, node: cst.BaseExpression, others: Text) -> Text:
    """The zeros go in before the ops that leave them as they are, so that those never see a NaN."""
    facts, call = whole.facts, whole.facts.call(node)
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Power and _is_power(facts, node.right):
        return binary(_zeroed(whole, node.left, others), "**", written(facts, node.right))
    if call is not None and call.subject is not None and not call.keywords:
        rest = call.operands[1:]
        if (call.op in _KEEP_ZERO and not rest) or (call.op == "pow" and len(rest) == 1 and _is_power(facts, rest[0])):
            inner, given = _zeroed(whole, call.subject, others), [written(facts, each) for each in rest]
            if call.receiver is None:
                return called(facts.source.code(call.node.func), inner, *given)
            return inner.then(called(f".{call.name}", *given).code)
    if not whole.varies(node):
        raise NotElementwise
    return whole.text(node).then(f".masked_fill({others}, 0)")


def _is_power(facts: Facts, exponent: cst.BaseExpression) -> bool:
    return (constant(facts, exponent) or 0) >= 1
