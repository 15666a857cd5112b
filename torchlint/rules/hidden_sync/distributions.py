"""Where `torch.distributions` waits: to validate, to draw normal samples, and to factor a covariance."""

from __future__ import annotations

from torchlint.knowledge.advice import RSAMPLE, SCALE_TRIL
from torchlint.knowledge.switches import Switch
from torchlint.project import questions
from torchlint.rules.hidden_sync.waits import Wait, is_error_caught
from torchlint.semantic.effects.places import may_be_on_device
from torchlint.semantic.facts import Facts
from torchlint.semantic.heat.project import ask, class_made, has_switch, is_always_compiled
from torchlint.semantic.model.calls import Call
from torchlint.values import Kind, Role

NESTING = ("Multinomial", "StudentT", "OneHotCategorical", "Relaxed")
"""How the names start of those that make other distributions, which validate whatever they are told."""
_BROADCASTING = ("Normal", "LogNormal", "Uniform", "Laplace", "Cauchy", "Gamma", "Beta")
"""They make a tensor of a number, on the device of their other parameter."""
UPLOADS_NUMBER = Wait(
    "to upload a Python number",
    "Pass `other.new_full((), number)` for the number, where `other` is the parameter that is a tensor",
)
_SWITCH_OFF = "Call `Distribution.set_default_validate_args(False)`: the argument does not reach those inside it"


def distribution_wait(facts: Facts, call: Call) -> Wait | None:
    if call.name == "sample" and call.receiver is not None:
        drawn = facts.value(call.receiver)
        is_normal = drawn.kind is Kind.DISTRIBUTION and drawn.const in ("Normal", "LogNormal")
        if is_normal and may_be_on_device(facts, call.node, drawn) and not is_always_compiled(facts, call.node):
            return Wait("to check that the scale is not negative", RSAMPLE)
        return None
    if call.name in ("log_prob", "cdf") and facts.value(call.receiver).role is Role.VALIDATES:
        waits = _is_on_device(facts, call) and _validates(facts, call) and not is_error_caught(facts, call.node)
        nests = facts.value(call.receiver).text.startswith(NESTING)
        advice = _SWITCH_OFF if nests else "Make the distribution with `validate_args=False`"
        return Wait("to validate its argument", advice) if waits else None
    is_torchs = call.qualified.startswith("torch.distributions.") and call.name[:1].isupper()
    subclass = class_made(facts, call)
    is_made = is_torchs and facts.value(call.node).kind is Kind.DISTRIBUTION
    if not any(facts.value(given.value).tensor_like for given in call.node.args):
        return None
    if not (is_made if subclass is None else ask(facts, questions.is_checking_distribution, subclass)):
        return None
    if not _is_on_device(facts, call) or is_error_caught(facts, call.node):
        return None
    if call.name == "MultivariateNormal" and "scale_tril" not in call.keywords and not call.unpacks_keywords:
        return Wait("to factor its matrix", SCALE_TRIL)
    if not _validates(facts, call):
        return _uploads_number(facts, call) if is_torchs else None
    advice = "Pass `validate_args=False`" if is_torchs else "Have it pass `validate_args=False` to what it builds on"
    if is_torchs and call.name.startswith(NESTING):
        advice = _SWITCH_OFF
    return Wait("to validate its arguments, as each `log_prob` of it will", advice)


def _uploads_number(facts: Facts, call: Call) -> Wait | None:
    given = [*call.args[:2], *(value for name, value in call.keywords.items() if name != "validate_args")]
    waits = call.name in _BROADCASTING and any(facts.value(each).kind is Kind.NUMBER for each in given)
    return UPLOADS_NUMBER if waits and not is_always_compiled(facts, call.node) else None


def _is_on_device(facts: Facts, call: Call) -> bool:
    return any(
        (value := facts.value(given.value)).tensor_like and may_be_on_device(facts, given.value, value)
        for given in call.node.args
    )


def _validates(facts: Facts, call: Call) -> bool:
    if ("validate_args" in call.keywords and not call.name.startswith(NESTING)) or call.unpacks_keywords:
        return facts.value(call.keywords.get("validate_args")).const is True
    return not has_switch(facts, Switch.SKIPS_VALIDATION) and not is_always_compiled(facts, call.node)
