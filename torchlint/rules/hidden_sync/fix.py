"""TL106: indices and numbers that are not uploaded, and ops and distributions that skip their checks."""

from __future__ import annotations

import libcst as cst

from torchlint.fixing.editing.calls import add_arguments, rename
from torchlint.fixing.editing.imports import spell
from torchlint.fixing.editing.text import called, quoted, written
from torchlint.fixing.proofs.callers import may_error_be_caught
from torchlint.fixing.proofs.effects import is_pure
from torchlint.fixing.proofs.kinds import is_likely_tensor
from torchlint.fixing.proofs.layout import is_order_needed
from torchlint.fixing.proofs.mentions import Topic, mentions
from torchlint.fixing.proofs.numbers import constant
from torchlint.fixing.proofs.sizes import rank
from torchlint.fixing.proofs.surroundings import is_seen_elsewhere
from torchlint.fixing.proofs.tensors import exact_dtype
from torchlint.fixing.recipes.deferring import is_guarded
from torchlint.fixing.rewrite import Replacement, Rewrite, rewrite
from torchlint.knowledge import dtypes, ops
from torchlint.knowledge.captures import Capture
from torchlint.knowledge.switches import Switch
from torchlint.project.summary import GradMode
from torchlint.rules.hidden_sync.distributions import NESTING, UPLOADS_NUMBER, distribution_wait
from torchlint.rules.hidden_sync.indices import place_index
from torchlint.rules.hidden_sync.slices import use_slices
from torchlint.semantic.effects.indexing import Index, index_wait
from torchlint.semantic.facts import Facts
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.scopes import Class
from torchlint.syntax.nodes import indices, last_name, only_index
from torchlint.syntax.positions import Span
from torchlint.values import Kind

_TAKE_NO_FLAG = ("MultivariateNormal", "Wishart", *NESTING)
_RESULT_OF_UNCHECKED = {"inverse": "inverse", "linalg.inv": "inverse", "linalg.cholesky": "L", "linalg.solve": "result"}


def fix(facts: Facts, node: cst.CSTNode) -> Rewrite | None:
    if type(node) is cst.Subscript:
        return use_slices(facts, node) or _fill(facts, node) or place_index(facts, node)
    call = facts.call(node)
    if call is not None and call.op in _RESULT_OF_UNCHECKED:
        return _skip_check(facts, call)
    if call is None or call.op or (wait := distribution_wait(facts, call)) is None or wait is UPLOADS_NUMBER:
        return None
    return _draw_unchecked(facts, call) if call.name == "sample" else _skip_validation(facts, call)


def _fill(facts: Facts, node: cst.Subscript) -> Rewrite | None:
    """`x[i, j] = 1` as `fill_`, and `x[ids] = 1` as `index_fill_`."""
    wait, statement, index = index_wait(facts, node), facts.tree.statement(node), only_index(node)
    if wait is None or wait.kind is not Index.STORED_NUMBER or len(getattr(statement, "targets", ())) != 1:
        return None
    if not is_likely_tensor(facts, node.value) or not is_pure(facts, statement):
        return None
    number, assumed = written(facts, wait.node), [f"{quoted(facts, node.value, 'it')} is a tensor"]
    if constant(facts, wait.node) is None:
        assumed.append(f"{quoted(facts, wait.node, 'the value')} is a number")
    if all(facts.value(each).kind is Kind.NUMBER and facts.value(each).dtype == dtypes.INT for each in indices(node)):
        filled = written(facts, node).then(f".fill_({number})")
    elif index is not None and rank(facts, index) == 1 and exact_dtype(facts, index) == "int64":
        filled = written(facts, node.value).then(f".index_fill_(0, {written(facts, index)}, {number})")
        assumed.append("the index is on the same device")
    else:
        return None
    edit = Replacement(facts.source.positions.span(statement), filled.code)
    return rewrite("Fill it in place", [edit], assumed, "fills", on=[node.value], drops_upload=True)


def _skip_check(facts: Facts, call: Call) -> Rewrite | None:
    torch, flaw = spell(facts, call.node, "torch"), "not positive definite" if "cholesky" in call.op else "singular"
    assumption = f"no run counts on the error for a matrix that is {flaw}"
    if torch is None or call.keywords or call.unpacks_args or call.unpacks_keywords or call.subject is None:
        return None
    if len(call.operands) != 1 + (call.op == "linalg.solve") or may_error_be_caught(facts, call.node):
        return None
    if is_seen_elsewhere(facts, Switch.CATCHES_TORCH_ERRORS):
        return None  # A caller may try again with a larger diagonal.
    if call.receiver is not None and not is_likely_tensor(facts, call.receiver):
        return None
    form, field = ops.UNCHECKED_FORMS[call.op], _RESULT_OF_UNCHECKED[call.op]
    function, span = f"{torch.name}.{form}", facts.source.positions.span(call.node)
    if call.receiver is None:
        renamed = Replacement(facts.source.positions.outer_span(call.node.func), function)
        edits = [renamed, Replacement(Span(span.end, span.end), f".{field}")]
    else:
        edits = [Replacement(span, f"{called(function, written(facts, call.receiver))}.{field}")]
    return rewrite(f"Use `{form}`", [*torch.imports, *edits], [assumption], survives=Capture.COMPILE, on=[call.subject])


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
        return [call] if call.qualified.startswith("torch.distributions.") else []  # Others may not take the flag.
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
