"""TL106: indices that are made on the device or uploaded once, and distributions that do not validate."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, rename
from torchlint.fixing.proofs.layout import is_order_needed
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.recipes.deferring import is_guarded
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge.captures import Capture
from torchlint.project.summary import GradMode
from torchlint.rules.hidden_sync.distributions import NESTING, UPLOADS_NUMBER, distribution_wait
from torchlint.rules.hidden_sync.indices import place_index
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import last_name
from torchlint.syntax.positions import Span
from torchlint.values import Kind

_TAKE_NO_FLAG = ("MultivariateNormal", "Wishart", *NESTING)


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if type(node) is cst.Subscript:
        return place_index(facts, node)
    call = facts.call(node)
    if call is None or call.op or (wait := distribution_wait(facts, call)) is None or wait is UPLOADS_NUMBER:
        return None
    return _draw_unchecked(facts, call) if call.name == "sample" else _skip_validation(facts, call)


def _draw_unchecked(facts: Facts, call: Call) -> Rewrite | None:
    if is_order_needed(facts, call.node):
        return None
    edits, end = rename(facts, call.node, "rsample") or [], facts.source.positions.span(call.node).end
    edits += [] if call.site.grad_mode is GradMode.OFF else [Replacement(Span(end, end), ".detach()")]
    assumed = ["the scale is not negative", "the numbers may round differently"]
    return rewrite("Use `rsample`", edits, assumed, survives=Capture.ANY)


def _skip_validation(facts: Facts, call: Call) -> Rewrite | None:
    validators = _validators(facts, call)
    if not validators or not all(_takes_flag(facts, each) for each in validators):
        return None
    if is_guarded(facts, call.node) or mentions(facts, Topic.CAUGHT_VALUE_ERROR):
        return None
    edits = [edit for each in validators for edit in add_arguments(facts, each.node, ["validate_args=False"])]
    assumed = ["no run counts on an error for NaN, or for a value outside the support"]
    return rewrite("Pass `validate_args=False`", edits, assumed, survives=Capture.ANY)


def _validators(facts: Facts, call: Call) -> list[Call]:
    """The call itself or, for a subclass whose constructor lacks the flag, the constructors that that one calls."""
    cls = facts.value(call.node.func).const
    if not isinstance(cls, Class):
        return [call]
    if len(cls.base_names) > 1 or any(name.startswith(_TAKE_NO_FLAG) for name in cls.lineage()):
        return []
    constructor = cls.method("__init__")
    if constructor is None or any(each.name.value == "validate_args" for each in constructor.parameters()):
        return [call]
    inner = [
        each
        for each in facts.calls_in(constructor)
        if each.name == "__init__" or facts.value(each.node).kind is Kind.DISTRIBUTION
    ]
    return [] if any(each.callees for each in inner) else inner


def _takes_flag(facts: Facts, call: Call) -> bool:
    """Whether the flag is not given already, by its name or by its position, and reaches all that validates."""
    if call.unpacks_args or call.unpacks_keywords or "validate_args" in call.keywords:
        return False
    if call.name.startswith(NESTING) or (call.name == "MultivariateNormal" and "scale_tril" not in call.keywords):
        return False
    is_last_a_flag = (
        len(call.args) > 1
        and not facts.value(call.args[-1]).tensor_like
        and (last_name(call.args[-1]) in ("True", "False", "None") or "valid" in last_name(call.args[-1]))
    )
    return not is_last_a_flag and len(call.args) < 3
