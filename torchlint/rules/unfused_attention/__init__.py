"""TL406: attention that stores its weights although nothing else reads them."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.criteria import (
    CONFIRMED,
    Criterion,
    Evidence,
    Ruling,
    absent,
)
from torchlint.findings import Severity
from torchlint.knowledge import dtypes, names
from torchlint.queries import query
from torchlint.rules import Rule
from torchlint.semantic.bindings.chains import makers, mentions, takers, value_of
from torchlint.semantic.bindings.sources import assigned
from torchlint.semantic.bindings.variables import reach
from torchlint.semantic.effects.pairs import used_half
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.levels import heat
from torchlint.semantic.model.calls import Call
from torchlint.syntax.nodes import int_literal, last_name, path, words
from torchlint.values import Role
from torchlint.wording import plural

_PRODUCTS = frozenset({"matmul", "bmm", "baddbmm", "einsum"})
_KEEP = frozenset({*dtypes.CAST_METHODS, "to", "type", "type_as", "view", "reshape", "contiguous"})
_SCORING = _KEEP | {"masked_fill", "masked_fill_", "mul", "mul_", "div", "div_", "add", "add_"}
_TURNS = ("transpose", "permute")
_MOST_STEPS = 24


class UnfusedAttention(Rule):
    def visit_Call(self, node: cst.Call) -> None:
        facts = self.facts
        call = facts.call(node)
        if call is None:
            return
        layer = facts.value(node.func).text if call.runs_model else ""
        if layer == "MultiheadAttention" and _drops_weights(facts, call):
            summary = "This works out the attention weights, which nothing reads, and so cannot run fused"
            advice = "Pass `need_weights=False`"
        elif (call.op == "softmax" or layer == "Softmax") and _is_attention(facts, call):
            summary = "Attention is written out here, and stores a weight for every pair of positions"
            advice = (
                "Use `scaled_dot_product_attention` on (batch, heads, length, size), with this code's factor as "
                "`scale=`, a mask that is True where to attend, and `dropout_p=0` outside training"
            )
        else:
            return
        if (hot := heat(facts, node)).is_hot:
            if any("mask" in last_name(part).lower() for part in facts.tree.under(call.site.scope.node)):
                advice += ". A query whose keys are all masked may then get other values and gradients"
            self.report(node, Severity.WARNING, summary, advice, hot)


def _drops_weights(facts: Facts, call: Call) -> bool:
    asked = call.argument(4 + (call.receiver is not None), "need_weights")
    if call.unpacks_args or call.unpacks_keywords or (asked is not None and facts.value(asked).const is not True):
        return False
    half = used_half(facts, call)
    return half is not None and half.is_values


def _is_attention(facts: Facts, call: Call) -> bool:
    scores = call.subject if call.op else next(iter(call.args), None)
    over = [call] if call.op else makers(facts, call.node.func)
    dims = {int_literal(each.argument(1 if call.op else 0, "dim")) for each in over}
    if scores is None or not dims <= {-1, 2, 3} or not may_be_on_device(facts, scores, facts.value(scores)):
        return False
    is_alone = _is_product(facts, scores, _MOST_STEPS) and _is_only_applied(facts, call.node, _MOST_STEPS)
    return is_alone and not mentions(facts, call.node, names.FUSED_ATTENTION)


@query(False)
def _is_product(facts: Facts, node: cst.BaseExpression, steps: int) -> bool:
    """Whether it is a matrix product that has at most been scaled, biased and masked."""
    if not steps:
        return False
    if type(node) is cst.Name:
        targets = [each for each in reach(facts, node).targets if type(facts.tree.parent(each)) is not cst.AugAssign]
        given = [assigned(facts, target) for target in targets]
        return bool(given) and all(each is not None and _is_product(facts, each, steps - 1) for each in given)
    if type(node) is cst.BinaryOperation:
        if type(node.operator) is cst.MatrixMultiply:
            return not _has_weight(facts, [node.left, node.right])
        is_linear = type(node.operator) in (cst.Add, cst.Subtract, cst.Multiply, cst.Divide)
        return is_linear and any(_is_product(facts, side, steps - 1) for side in (node.left, node.right))
    call = facts.call(node)
    if call is None or call.subject is None:
        return False
    if names.has_word(words(call.name), names.BIAS_WORDS) and len(call.args) == 1:
        return _is_product(facts, call.args[0], steps - 1)
    if call.name == "where":
        return any(_is_product(facts, side, steps - 1) for side in call.operands)
    if call.name in _PRODUCTS:
        return not _has_weight(facts, call.operands)
    return call.name in _SCORING and _is_product(facts, call.subject, steps - 1)


def _has_weight(facts: Facts, operands: list[cst.BaseExpression]) -> bool:
    """A product with the module's own tensor is a layer, or a router, and not one of queries and keys."""
    roots = (getattr(facts.call(each), "receiver", None) or each for each in operands)
    return any(facts.value(root).role is Role.STATE or (path(root) or "").startswith("self.") for root in roots)


@query(False)
def _is_only_applied(facts: Facts, node: cst.CSTNode, steps: int) -> bool:
    """Whether all that becomes of the weights, after dropout and casts, is one product with the values."""
    reads = takers(facts, node)
    return bool(steps and reads) and all(read is not None and _applies(facts, read, steps) for read in reads)


def _applies(facts: Facts, read: cst.CSTNode, steps: int) -> bool:
    parent = facts.tree.parent(read)
    if type(parent) is cst.BinaryOperation:
        return type(parent.operator) is cst.MatrixMultiply and (parent.left is read) != _is_turned(facts, read)
    call = (
        facts.call(facts.tree.parent(parent))
        if parent is not None and type(parent) in (cst.Arg, cst.Attribute)
        else None
    )
    if call is None:
        return False
    if call.name in _PRODUCTS:
        if call.name != "einsum":
            return (call.subject is read) != _is_turned(facts, read)
        # With one query for each sample there are no pairs.
        subscripts = facts.value(call.subject).text.partition("->")[0].split(",")
        return all(len(each.replace(" ", "")) > 2 for each in subscripts) or subscripts == [""]
    is_dropout = call.name.lower() in names.DROPOUTS or facts.value(call.node.func).text == "Dropout"
    return (is_dropout or (call.name in {*_KEEP, *_TURNS} and call.subject is read)) and _is_only_applied(
        facts, call.node, steps - 1
    )


def _is_turned(facts: Facts, weights: cst.CSTNode) -> bool:
    return last_name(value_of(facts, weights) if type(weights) is cst.Name else weights) in _TURNS


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.near(lambda counts: counts.softmaxes)
    if counts.softmaxes:
        return Ruling(CONFIRMED, f"it stored the weights {plural(counts.softmaxes, 'time')}", counts)
    return absent(counts, "it stored no weights")


CRITERION = Criterion(_judge, needs="the shapes", lowers=("softmaxes",))
